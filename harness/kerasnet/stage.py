"""The stage that Keras plugins derive from."""

import sys
from abc import abstractmethod
from pathlib import Path

import keras

from harness.kerasnet.model import (
    FILE,
    ON_TORCH,
    KerasModel,
    overridden,
    to_input,
    without_gradients,
)
from harness.plugin import Array, Job, Settings, Setup
from harness.plugin.network import Network

if ON_TORCH:
    # Keras imports TensorFlow, if it can, merely to seed it: seconds, and half a gigabyte.
    sys.modules.setdefault("tensorflow", None)  # type: ignore[arg-type]


class KerasNetwork(Network):
    trainer = "keras"
    backend = keras.backend.backend()
    feature_layer = ""
    """The layer whose output later stages get; by default the network's own output."""

    @abstractmethod
    def build(self, setup: Setup) -> keras.Model:
        """A model from images (n, size, size, channels), from -1 to 1, to logits (n, classes)."""

    @abstractmethod
    def optimizer(self, settings: Settings) -> keras.Optimizer: ...

    def learner(self, job: Job) -> "KerasLearner":
        return KerasLearner(self, job)

    def load(self, folder: Path, setup: Setup) -> KerasModel:
        network = self.untrained(setup)
        network.load_weights(folder / FILE)
        return KerasModel(network, self.feature_layer)

    def untrained(self, setup: Setup, precision: str = "float32") -> keras.Model:
        keras.backend.clear_session(free_memory=False)
        keras.utils.set_random_seed(setup.seed)
        keras.config.set_dtype_policy("mixed_bfloat16" if precision == "bfloat16" else "float32")
        network = self.build(setup)
        if ON_TORCH:
            from harness.kerasnet.on_torch import speed_up

            speed_up(network)
        return network


class KerasLearner:
    def __init__(self, stage: KerasNetwork, job: Job) -> None:
        self.stage, self.job = stage, job
        self.network = stage.untrained(job, job.precision)
        if self.network.output_shape != (None, job.classes):
            raise ValueError(
                f"the network returns the shape {self.network.output_shape}, not "
                f"(None, {job.classes}). Give its last layer `setup.classes` outputs"
            )
        optimizer = stage.optimizer(job.settings)
        self.initial_rate = float(keras.ops.convert_to_numpy(optimizer.learning_rate))
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, dtype="float32")
        self.network.compile(optimizer, loss, auto_scale_loss=False)
        self.model = KerasModel(self.network)
        self.kept: list[Array] = []

    def step(self, rows: Array, rate: float) -> None:
        self.network.optimizer.learning_rate = self.initial_rate * rate
        self.network.train_on_batch(self._inputs(rows), self.job.train.labels[rows])

    def refresh_statistics(self, batches: Array) -> None:
        layers = _all_layers(self.network)
        norms = [layer for layer in layers if isinstance(layer, keras.layers.BatchNormalization)]
        dropouts = [layer for layer in layers if isinstance(layer, keras.layers.Dropout)]
        for index, rows in enumerate(batches if norms else []):
            averaging = overridden(norms, "momentum", index / (index + 1))
            with averaging, overridden(dropouts, "rate", 0), without_gradients():
                self.network(self._inputs(rows), training=True)

    def validate(self) -> Array:
        return self.model.predict(self.job.val.inputs)

    def remember(self) -> None:
        self.kept = self.network.get_weights()

    def finish(self) -> KerasModel:
        """A float32 copy without the optimiser, so that a saved model is the same anywhere."""
        network = self.stage.untrained(self.job)
        network.set_weights(self.kept or self.network.get_weights())
        return KerasModel(network, self.stage.feature_layer)

    def _inputs(self, rows: Array) -> Array:
        images, job = self.job.train.inputs[rows], self.job
        if job.augmentation:
            from harness.torchnet.augment import augment_offline

            combinations = job.rng.integers(job.augmentation.combinations, size=len(rows))
            images = augment_offline(
                images, job.augmentation, combinations, int(job.rng.integers(2**31))
            )
        return to_input(images, self.network)


def _all_layers(layer: keras.Layer) -> list[keras.Layer]:
    return [layer, *(each for inner in getattr(layer, "layers", []) for each in _all_layers(inner))]
