"""The stages of one fold that are fitted so far, and their cached outputs."""

from pathlib import Path

import numpy as np

from harness.cache import cached_folder, cached_value
from harness.data.dataset import Dataset
from harness.data.split import Rows
from harness.engine.calling import Caller
from harness.files import digest
from harness.plugin import Array
from harness.results.records import FoldRecord, StageRecord, Timing
from harness.worker.requests import MODEL_FORMAT, Images, Inputs, SavedModel, SavedStage, StageSpec


class FittedStages:
    def __init__(self, caller: Caller) -> None:
        self.caller, self.plan = caller, caller.plan
        self.fold, self.dataset = self.plan.split.folds[caller.fold], self.plan.split.data.dataset
        self.stages = {stage.name: stage for stage in self.plan.spec.stages}
        self.last = self.plan.spec.stages[-1]
        self.records: dict[str, StageRecord] = {}
        self._saved: dict[str, SavedStage] = {}

    def add(self, record: StageRecord, folder: Path) -> None:
        self.records[record.name] = record
        self._saved[record.name] = SavedStage(str(folder), record.settings)

    def probabilities(self, dataset: Dataset, rows: Rows, variants: Rows | None = None) -> Array:
        return np.load(self._outputs(self.last, self.images(dataset, rows, variants))[0])

    def test_probabilities(self) -> Array:
        return self.probabilities(self.dataset, self.fold.test, self.fold.variants.get("test"))

    def record(self) -> FoldRecord:
        arguments = (self.plan.plugin, self._model(), self.images(self.dataset, self.fold.val))
        timing = cached_value(
            "timings",
            digest(self.records[self.last.name].model),
            Timing,
            lambda: self.caller.call("predicting.time_inference", *arguments),
        )
        sizes = {part: len(rows) for part, rows in self.fold.parts().items()}
        return FoldRecord(stages=list(self.records.values()), timing=timing, sizes=sizes)

    def images(self, dataset: Dataset, rows: Rows, variants: Rows | None = None) -> Images:
        plan, file = self.plan, dataset.pixel_file(self.plan.size)
        drawn = None if variants is None else (variants.tolist(), plan.spec.augmentation)
        key = digest(file.parent.name, plan.spec.input_id, rows.tolist(), drawn)
        return Images(key, file, rows, variants)

    def inputs(self, stage: StageSpec, images: Images) -> tuple[Inputs, float]:
        """What a stage reads, and the seconds that its sources took to give it."""
        if not stage.sources:
            return images, 0.0
        outputs = [self._outputs(self.stages[name], images) for name in stage.sources]
        return tuple(path for path, _ in outputs), round(sum(seconds for _, seconds in outputs), 4)

    def _outputs(self, stage: StageSpec, images: Images) -> tuple[Path, float]:
        """The file of a stage's features, or the last stage's probabilities, and its seconds."""
        as_features = stage is not self.last

        def build(folder: Path) -> None:
            inputs, path = self.inputs(stage, images)[0], folder / "outputs.npy"
            arguments = (self.plan.plugin, self._model(), stage.name, inputs, as_features, path)
            seconds = self.caller.call("predicting.write_outputs", *arguments)
            (folder / "seconds").write_text(str(seconds))

        key = digest(self.records[stage.name].model, images.key, as_features)
        folder = cached_folder("outputs", key, build)
        return folder / "outputs.npy", float((folder / "seconds").read_text())

    def _model(self) -> SavedModel:
        plan, split = self.plan, self.plan.split
        classes, stages = split.data.classes, dict(self._saved)
        return SavedModel(MODEL_FORMAT, plan.plugin.name, classes, plan.size, split.seed, stages)
