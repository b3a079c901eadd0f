"""A fitted Keras network."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import keras
import numpy as np
from scipy.special import softmax

from harness.plugin import Array, Model, Setup

FILE, ENDS_IN_SOFTMAX = "model.keras", "ends-in-softmax"
ON_TORCH = keras.backend.backend() == "torch"
_PIXELS_PER_PASS = 2**20


class KerasModel(Model):
    def __init__(
        self, network: keras.Model, setup: Setup, ends_in_softmax: bool, feature_layer: str = ""
    ) -> None:
        self.network, self.ends_in_softmax, self.feature_layer = (
            network,
            ends_in_softmax,
            feature_layer,
        )
        self.runner = network
        """The network, or a quicker model of the same layers."""
        if ON_TORCH and setup.device == "cpu" and not setup.plain:
            from harness.kerasnet.speedups import sped_up

            self.runner = sped_up(network)
        self.parameters = sum(int(np.prod(weight.shape)) for weight in network.trainable_weights)
        self.up_to = cache(self._up_to)

    def predict(self, inputs: Array) -> Array:
        outputs = self.up_to("")(inputs).astype(np.float64)
        return (
            outputs / outputs.sum(1, keepdims=True) if self.ends_in_softmax else softmax(outputs, 1)
        )

    def features(self, inputs: Array) -> Array:
        return self.up_to(self.feature_layer)(inputs).reshape(len(inputs), -1)

    def heat_maps(self, images: Array, targets: Array, kind: str) -> Array | None:
        """For a head of average pooling and one dense layer, where Grad-CAM is the positive CAM."""
        layers = [
            each for each in self.network.layers if not isinstance(each, keras.layers.Dropout)
        ]
        head = [type(each) for each in layers[-2:]]
        if head != [keras.layers.GlobalAveragePooling2D, keras.layers.Dense]:
            return None
        slopes = layers[-1].get_weights()[0][:, targets]
        maps = np.einsum("nhwc,cn->nhw", self.up_to(layers[-3].name)(images), slopes)
        return maps if kind == "cam" else maps.clip(0)

    def layers(self, images: Array) -> dict[str, Array]:
        """The last layer at each resolution."""
        spatial = [each for each in self.network.layers[1:] if len(each.output.shape) == 4]
        names = {each.output.shape[1]: each.name for each in spatial}.values()
        return {name: self.up_to(name)(images).transpose(0, 3, 1, 2) for name in names}

    def save(self, folder: Path) -> None:
        self.network.save(folder / FILE)
        if self.ends_in_softmax:
            (folder / ENDS_IN_SOFTMAX).touch()

    def _up_to(self, layer: str) -> Callable[[Array], Array]:
        """A function from images to the output of the named layer, or of the network."""
        network = self.runner
        if layer:
            network = keras.Model(self.network.inputs[0], self.network.get_layer(layer).output)

        def outputs(images: Array) -> Array:
            step, done = max(1, _PIXELS_PER_PASS // images.shape[-1] ** 2), list[Array]()
            while (start := sum(map(len, done))) < len(images):
                try:
                    done.append(infer(network, to_input(images[start : start + step], network)))
                except Exception as error:  # Each backend has an error of its own.
                    if step == 1 or not re.search("out of memory|OOM", str(error)):
                        raise
                    step //= 2
            return np.concatenate(done)

        return outputs


def to_input(images: Array, network: keras.Model) -> Array:
    """Grey levels as values from -1 to 1, with as many channels as the network takes."""
    scaled = images[..., None] * np.float32(1 / 127.5) - 1
    channels = network.input_shape[-1]
    return scaled if channels == 1 else scaled.repeat(channels, axis=-1)


def infer(network: keras.Model, inputs: Array) -> Array:
    if not ON_TORCH:
        return np.asarray(network.predict_on_batch(inputs), dtype=np.float32)
    with without_gradients():
        return network(inputs, training=False).float().cpu().numpy()


def ends_in_softmax(network: keras.Model) -> bool:
    """Whether it gives probabilities for any input, where logits would hardly ever sum to 1."""
    noise = np.random.default_rng(0).uniform(-1, 1, (4, *network.input_shape[1:]))
    outputs = infer(network, noise.astype(np.float32))
    return bool((outputs >= 0).all() and np.allclose(outputs.sum(axis=1), 1, atol=0.02))


def without_gradients() -> AbstractContextManager[Any]:
    if ON_TORCH:
        import torch

        return torch.no_grad()
    return nullcontext()


@contextmanager
def overridden(layers: list[keras.Layer], attribute: str, value: object) -> Iterator[None]:
    before = [getattr(layer, attribute) for layer in layers]
    for layer in layers:
        setattr(layer, attribute, value)
    try:
        yield
    finally:
        for layer, old in zip(layers, before, strict=True):
            setattr(layer, attribute, old)
