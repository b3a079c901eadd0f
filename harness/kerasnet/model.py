"""A fitted Keras network."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import keras
import numpy as np
from scipy.special import softmax

from harness.plugin import Array, Model

FILE = "model.keras"
ON_TORCH = keras.backend.backend() == "torch"
_PIXELS_PER_PASS = 2**20


class KerasModel(Model):
    def __init__(self, network: keras.Model, feature_layer: str = "") -> None:
        self.network, self.feature_layer = network, feature_layer
        self.parameters = sum(int(np.prod(weight.shape)) for weight in network.trainable_weights)
        self.up_to = cache(self._up_to)

    def predict(self, inputs: Array) -> Array:
        return softmax(self.up_to("")(inputs).astype(np.float64), axis=1)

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

    def _up_to(self, layer: str) -> Callable[[Array], Array]:
        """A function from images to the output of the named layer, or of the network."""
        network = self.network
        if layer:
            network = keras.Model(network.inputs[0], network.get_layer(layer).output)
        forward = inference_function(network)

        def outputs(images: Array) -> Array:
            step = max(1, _PIXELS_PER_PASS // images.shape[-1] ** 2)
            batches = (images[start : start + step] for start in range(0, len(images), step))
            return np.concatenate([forward(to_input(batch, network)) for batch in batches])

        return outputs


def to_input(images: Array, network: keras.Model) -> Array:
    """Grey levels as values from -1 to 1, with as many channels as the network takes."""
    scaled = images[..., None] * np.float32(1 / 127.5) - 1
    channels = network.input_shape[-1]
    return scaled if channels == 1 else scaled.repeat(channels, axis=-1)


def inference_function(network: keras.Model) -> Callable[[Array], Array]:
    if ON_TORCH:
        from harness.kerasnet.on_torch import inference_function

        return inference_function(network)
    return lambda inputs: np.asarray(network.predict_on_batch(inputs), dtype=np.float32)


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
