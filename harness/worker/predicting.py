"""The jobs that use saved models."""

from pathlib import Path
from statistics import median

import numpy as np

from harness.plugin import Array, Model, Setup, Stage
from harness.registry import Plugin
from harness.results.records import Timing
from harness.worker import session
from harness.worker.contract import checked_features, checked_probabilities
from harness.worker.inputs import enhance, make_inputs
from harness.worker.loading import load_method, load_stage
from harness.worker.requests import Images, Inputs, SavedModel

THROUGHPUT_BATCH = 64
_TIMING_SECONDS = 0.25
_CHUNK = 4096
_loaded: dict[str, Model] = {}


class Fitted:
    """A saved method, loaded: from grey images to probabilities."""

    def __init__(self, plugin: Plugin, saved: SavedModel) -> None:
        self.plugin, self.saved, self.method = plugin, saved, load_method(plugin)
        for folder in set(_loaded) - {stage.folder for stage in saved.stages.values()}:
            del _loaded[folder]

    def model(self, stage: Stage) -> Model:
        saved, of_stage = self.saved, self.saved.stages[stage.name]
        if of_stage.folder not in _loaded:
            setup = Setup(
                classes=len(saved.classes),
                size=saved.size,
                channels=self.method.input.channels,
                settings=of_stage.settings,
                seed=saved.seed,
                device=session.DEVICE,
            )
            _loaded[of_stage.folder] = stage.load(Path(of_stage.folder), setup)
        return _loaded[of_stage.folder]

    def outputs(self, stage: Stage, inputs: Array, as_features: bool) -> Array:
        model, classes = self.model(stage), len(self.saved.classes)
        chunks = (inputs[start : start + _CHUNK] for start in range(0, len(inputs), _CHUNK))
        if as_features:
            return np.concatenate([checked_features(model.features(c), len(c)) for c in chunks])
        return np.concatenate(
            [checked_probabilities(model.predict(c), len(c), classes) for c in chunks]
        )

    def predict(self, images: Array) -> Array:
        return self.predict_enhanced(enhance(self.method, images))

    def predict_enhanced(self, images: Array) -> Array:
        outputs: dict[Stage, Array] = {}
        for stage in self.method.stages():
            inputs = stage.join([outputs[s] for s in stage.sources]) if stage.sources else images
            outputs[stage] = self.outputs(stage, inputs, as_features=stage is not self.method.stage)
        return outputs[self.method.stage]


def write_outputs(
    plugin: Plugin,
    saved: SavedModel,
    stage_name: str,
    inputs: Inputs,
    as_features: bool,
    path: Path,
) -> float:
    """Save one stage's features or probabilities, and return the seconds that they took."""
    fitted, stage = Fitted(plugin, saved), load_stage(plugin, stage_name)
    fitted.model(stage)
    array = make_inputs(fitted.method, stage, inputs)
    with session.timed() as watch:
        outputs = fitted.outputs(stage, array, as_features)
    np.save(path, outputs)
    return round(watch.seconds, 4)


def load(plugin: Plugin, saved: SavedModel) -> None:
    fitted = Fitted(plugin, saved)
    for stage in fitted.method.stages():
        fitted.model(stage)


def predict(plugin: Plugin, saved: SavedModel, images: Array) -> Array:
    return Fitted(plugin, saved).predict(images)


def time_inference(plugin: Plugin, saved: SavedModel, images: Images) -> Timing:
    """From decoded pixels to probabilities, after a warm-up: the median of several calls."""
    fitted = Fitted(plugin, saved)
    batch = np.asarray(
        np.load(images.file, mmap_mode="r")[np.resize(images.rows, THROUGHPUT_BATCH)]
    )

    def seconds(inputs: Array, fewest: int) -> float:
        fitted.predict(inputs)
        times: list[float] = []
        while len(times) < fewest or (sum(times) < _TIMING_SECONDS and len(times) < 50):
            with session.timed() as watch:
                fitted.predict(inputs)
            times.append(watch.seconds)
        return median(times)

    return Timing(
        latency_seconds=round(seconds(batch[:1], fewest=5), 7),
        images_per_second=round(len(batch) / seconds(batch, fewest=2), 1),
        device=session.device_name(),
    )
