"""The tasks that use saved models."""

from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np

from harness.execution import instruments
from harness.execution.task import CachedTask, Task
from harness.experiment.records import Timing
from harness.experiment.saved_model import SavedModel
from harness.experiment.tasks.fit import OUTPUTS
from harness.experiment.tasks.inputs import Images, Inputs, enhance, make_inputs
from harness.plugin import Array, Model, Setup, Stage
from harness.plugin.contract import checked_features, checked_probabilities
from harness.plugin.discovery import Plugin
from harness.plugin.loader import load_method
from harness.storage.digests import digest, file_digest

THROUGHPUT_BATCH = 64
_TIMING_SECONDS = 0.25
_CHUNK = 4096
_loaded: dict[tuple[str, bool], Model] = {}
"""By its folder, and whether it runs without the speed-ups."""


class LoadedModel:
    """A whole method, from grey images to probabilities."""

    def __init__(self, plugin: Plugin, saved: SavedModel) -> None:
        self.saved, self.method = saved, load_method(plugin)
        for key in set(_loaded) - {(stage.folder, saved.plain) for stage in saved.stages.values()}:
            del _loaded[key]

    def model(self, stage: Stage) -> Model:
        saved, of_stage = self.saved, self.saved.stages[stage.name]
        if (key := (of_stage.folder, saved.plain)) not in _loaded:
            setup = Setup(
                classes=len(saved.classes),
                size=saved.size,
                channels=self.method.input.channels,
                settings=of_stage.settings,
                seed=saved.seed,
                device=instruments.DEVICE,
                plain=saved.plain,
            )
            _loaded[key] = stage.load(Path(of_stage.folder), setup)
        return _loaded[key]

    def outputs(self, stage: Stage, inputs: Array) -> Array:
        model, classes = self.model(stage), len(self.saved.classes)
        chunks = (inputs[start : start + _CHUNK] for start in range(0, len(inputs), _CHUNK))
        if stage is not self.method.stage:
            return np.concatenate([checked_features(model.features(c), len(c)) for c in chunks])
        return np.concatenate(
            [checked_probabilities(model.predict(c), len(c), classes) for c in chunks]
        )

    def predict(self, images: Array) -> Array:
        return self.predict_enhanced(enhance(self.method, images))

    def predict_enhanced(self, images: Array) -> Array:
        outputs: dict[Stage, Array] = {}
        for stage in self.method.stages():
            inputs = stage.join([outputs[s] for s in stage.upstream]) if stage.upstream else images
            outputs[stage] = self.outputs(stage, inputs)
        return outputs[self.method.stage]


@dataclass(frozen=True)
class ModelTask[R](Task[R]):
    saved: SavedModel

    def given_paths(self) -> list[Path]:
        return [Path(stage.folder) for stage in self.saved.stages.values()]


@dataclass(frozen=True)
class Predict(ModelTask[Array]):
    images: Array

    def run(self) -> Array:
        return LoadedModel(self.plugin, self.saved).predict(self.images)


@dataclass(frozen=True)
class Preload(ModelTask[None]):
    def run(self) -> None:
        loaded = LoadedModel(self.plugin, self.saved)
        for stage in loaded.method.stages():
            loaded.model(stage)


@dataclass(frozen=True)
class WriteOutputs(CachedTask[float]):
    """Save a stage's features, or the last one's probabilities, and give the seconds taken."""

    cache_kind, returns = "outputs", float
    saved: SavedModel
    stage: str
    inputs: Inputs

    def run(self) -> float:
        loaded = LoadedModel(self.plugin, self.saved)
        stage = loaded.method.stage_named(self.stage)
        loaded.model(stage)
        inputs = make_inputs(loaded.method, stage, self.inputs)
        with instruments.timed() as watch:
            outputs = loaded.outputs(stage, inputs)
        np.save(self.folder / OUTPUTS, outputs)
        return round(watch.seconds, 4)


@dataclass(frozen=True)
class Fingerprint(CachedTask[str]):
    """A digest of a stage's saved files, and of its features of noise, for what those leave out."""

    cache_kind, returns = "outputs", str
    saved: SavedModel
    stage: str

    def run(self) -> str:
        loaded, size = LoadedModel(self.plugin, self.saved), self.saved.size
        noise = np.random.default_rng(0).integers(0, 256, (2, size, size), np.uint8)
        features = loaded.outputs(loaded.method.stage_named(self.stage), noise)
        files = sorted(Path(self.saved.stages[self.stage].folder).iterdir())
        return digest(list(map(file_digest, files)), features.tolist())


@dataclass(frozen=True)
class TimeInference(CachedTask[Timing]):
    """From decoded pixels to probabilities, after a warm-up: the median of several calls."""

    cache_kind, returns = "timings", Timing
    saved: SavedModel
    images: Images

    def run(self) -> Timing:
        loaded, rows = LoadedModel(self.plugin, self.saved), self.images.rows
        batch = np.asarray(np.load(self.images.file, "r")[np.resize(rows, THROUGHPUT_BATCH)])

        def seconds(inputs: Array, fewest: int) -> float:
            loaded.predict(inputs)
            times: list[float] = []
            while len(times) < fewest or (sum(times) < _TIMING_SECONDS and len(times) < 50):
                with instruments.timed() as watch:
                    loaded.predict(inputs)
                times.append(watch.seconds)
            return median(times)

        return Timing(
            latency_seconds=round(seconds(batch[:1], fewest=5), 7),
            images_per_second=round(len(batch) / seconds(batch, fewest=2), 1),
            device=instruments.device_name(any(s.uses_gpu for s in loaded.method.stages())),
        )
