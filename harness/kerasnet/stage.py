"""The stage that Keras plugins derive from."""

import os
import sys
from abc import abstractmethod
from importlib import import_module
from pathlib import Path
from typing import Any

import keras
import numpy as np

from harness.kerasnet.model import (
    ENDS_IN_SOFTMAX,
    FILE,
    ON_TORCH,
    KerasModel,
    ends_in_softmax,
    overridden,
    to_input,
    without_gradients,
)
from harness.plugin import Array, Job, Settings, Setup
from harness.plugin.contract import ContractError
from harness.plugin.network import Network, overrides

if ON_TORCH:
    # Keras imports TensorFlow, if it can, merely to seed it: seconds, and half a gigabyte.
    sys.modules.setdefault("tensorflow", None)  # type: ignore[arg-type]

_ONE_HOT_LOSSES = (keras.losses.CategoricalCrossentropy, keras.losses.CategoricalFocalCrossentropy)


class KerasNetwork(Network):
    trainer = "keras"
    backend = keras.backend.backend()
    feature_layer = ""
    """The layer whose output later stages get; by default the network's own output."""

    @abstractmethod
    def build(self, setup: Setup) -> keras.Model:
        """A model from images (n, size, size, channels), from -1 to 1, to logits or a softmax."""

    @abstractmethod
    def optimizer(self, settings: Settings) -> keras.Optimizer: ...

    def loss(self, labels: Any, outputs: Any) -> Any:
        """In Keras's order. A Keras loss serves as well; by default it is cross-entropy."""
        return keras.losses.sparse_categorical_crossentropy(labels, outputs, from_logits=True)

    @property
    def uses_gpu(self) -> bool:
        if self.backend != "tensorflow":
            return True
        tensorflow = import_module("tensorflow")
        are_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") == ""  # So the build must tell.
        has_gpu = tensorflow.test.is_built_with_cuda() and are_hidden
        return bool(has_gpu or tensorflow.config.list_physical_devices("GPU"))

    def learner(self, job: Job) -> "KerasLearner":
        self.job = job
        return KerasLearner(self, job)

    def load(self, folder: Path, setup: Setup) -> KerasModel:
        network = self.untrained(setup)
        network.load_weights(folder / FILE)
        return KerasModel(network, setup, (folder / ENDS_IN_SOFTMAX).exists(), self.feature_layer)

    def untrained(self, setup: Setup, precision: str = "float32") -> keras.Model:
        keras.backend.clear_session(free_memory=False)
        keras.utils.set_random_seed(setup.seed)
        keras.config.set_dtype_policy("mixed_bfloat16" if precision == "bfloat16" else "float32")
        return self.build(setup)


class KerasLearner:
    def __init__(self, stage: KerasNetwork, job: Job) -> None:
        self.stage, self.job = stage, job
        network = stage.untrained(job, job.precision)
        if network.compiled:
            raise ContractError(
                "`build` compiles its model, whose optimiser and loss would not be used. "
                "Give the stage an `optimizer` and a `loss` instead"
            )
        if network.output_shape != (None, job.classes):
            raise ContractError(
                f"the network returns the shape {network.output_shape}, not "
                f"(None, {job.classes}). Give its last layer `setup.classes` outputs"
            )
        self.model = KerasModel(network, job, ends_in_softmax(network))
        self.network, optimizer = self.model.runner, stage.optimizer(job.settings)
        self.initial_rate = float(keras.ops.convert_to_numpy(optimizer.learning_rate))
        loss = keras.losses.SparseCategoricalCrossentropy(
            not self.model.ends_in_softmax, dtype="float32"
        )
        self.labels: Array = job.train.labels
        if overrides(stage, KerasNetwork, "loss"):
            loss = stage.loss
            if type(loss) in _ONE_HOT_LOSSES:
                self.labels = np.eye(job.classes, dtype=np.float32)[self.labels]
        self.network.compile(optimizer, loss, auto_scale_loss=False)
        self.kept: list[Array] = []

    def set_rate(self, rate: float) -> None:
        self.network.optimizer.learning_rate = self.initial_rate * rate

    def step(self, rows: Array) -> None:
        self.network.train_on_batch(self._inputs(rows), self.labels[rows])

    def refresh_batch_norm(self, batches: Array) -> None:
        layers = _all_layers(self.network)
        norms = [layer for layer in layers if isinstance(layer, keras.layers.BatchNormalization)]
        dropouts = [layer for layer in layers if isinstance(layer, keras.layers.Dropout)]
        for index, rows in enumerate(batches if norms else []):
            averaging = overridden(norms, "momentum", index / (index + 1))
            with averaging, overridden(dropouts, "rate", 0), without_gradients():
                self.network(self._inputs(rows), training=True)

    def validate(self) -> Array:
        return self.model.predict(self.job.val.inputs)

    def end_epoch(self, loss: float, is_best: bool) -> None:
        if is_best:
            self.kept = self.network.get_weights()

    def finish(self) -> KerasModel:
        """A float32 copy without the optimiser, so that a saved model is the same anywhere."""
        network = self.stage.untrained(self.job)
        network.set_weights(self.kept or self.network.get_weights())
        return KerasModel(network, self.job, self.model.ends_in_softmax, self.stage.feature_layer)

    def _inputs(self, rows: Array) -> Array:
        images = self.job.train.inputs[rows]
        if self.job.augmentation:
            from harness.torchnet.augment import augment_at_random

            images = augment_at_random(images, self.job, "cpu").numpy()
        return to_input(images, self.network)


def _all_layers(layer: keras.Layer) -> list[keras.Layer]:
    return [layer, *(each for inner in getattr(layer, "layers", []) for each in _all_layers(inner))]
