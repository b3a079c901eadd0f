"""The one path that fits a fold: search and fit each stage in turn, then test the last."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from harness.common.errors import MethodError
from harness.data.split import Indices
from harness.execution.task_runner import TaskRunner
from harness.experiment.fold_progress import FINAL_FIT, FoldProgress
from harness.experiment.records import FoldRecord, StageRecord, Trial
from harness.experiment.saved_model import SavedModel, SavedStage
from harness.experiment.search import Candidate, search_grid
from harness.experiment.stage_budget import capped
from harness.experiment.stage_inputs import StageInputs
from harness.experiment.stage_search import Selection, StageSearch
from harness.experiment.tasks.describe import StageDescription
from harness.experiment.tasks.fit import MODEL, OUTPUTS, FitStage, Training
from harness.experiment.tasks.inputs import Images
from harness.experiment.tasks.predict import TimeInference
from harness.experiment.training_plan import TrainingPlan
from harness.plugin import Array
from harness.storage.digests import digest
from harness.storage.opened_files import OpenedFiles


@dataclass(frozen=True)
class FittedFold:
    record: FoldRecord
    val: Array
    """Probabilities, as are `test` and `external`, which only the first fold has."""
    test: Array
    external: list[Array]
    opened_files: OpenedFiles
    failed_trials: list[MethodError]


class FoldFitter:
    """Every task that it runs is cached, so to resume is to run it again."""

    def __init__(
        self, plan: TrainingPlan, number: int, tasks: TaskRunner, progress: FoldProgress
    ) -> None:
        self.plan, self.number, self.tasks, self.progress = plan, number, tasks, progress
        self.data, self.fold = plan.split.data, plan.split.folds[number]
        self.last, classes = plan.method.stages[-1], self.data.classes
        self.records: dict[str, StageRecord] = {}
        self.failed_trials: list[MethodError] = []
        seed, plain = plan.seed(number), plan.experiment.plain
        self.saved = SavedModel(plan.plugin.name, classes, plan.size, seed, {}, plain=plain)

    @property
    def inputs(self) -> StageInputs:
        return StageInputs(self.plan, self.tasks, self.saved, self.records)

    def run(self, first_fold: FoldRecord | None = None) -> FittedFold:
        """`first_fold` is for a fold that takes its settings from it."""
        for index, stage in enumerate(self.plan.method.stages):
            if first_fold:
                self.fit(stage, Selection(first_fold.stages[index].settings))
            else:
                self.search_and_fit(stage)
        key, val = digest([each.checksum for each in self.records.values()]), self.images("val")
        timing = self.tasks.run(TimeInference(self.plan.plugin, key, self.saved, val)).value
        sizes = {part: len(rows) for part, rows in self.fold.parts().items()}
        record = FoldRecord(stages=list(self.records.values()), timing=timing, sizes=sizes)
        others = self.plan.views[1:] if self.number == 0 else []
        external = [self.predict(self.inputs.images(each, each.data.rows)) for each in others]
        answers = (self.predict(val), self.predict(self.images("test")), external)
        return FittedFold(record, *answers, self.tasks.opened_files, self.failed_trials)

    def search_and_fit(self, stage: StageDescription) -> None:
        self.fit(stage, self._select(stage))

    def fit(self, stage: StageDescription, selection: Selection) -> None:
        plan, (training, feature_seconds) = self.plan, self._training(stage, self.plan.size)
        epochs, settings = plan.budget(stage, self.number).epochs, selection.settings
        key = digest(training.key, settings, epochs)
        task = FitStage(plan.plugin, key, training, settings, epochs, plan.keeps_outputs)
        done = self.tasks.run(task, self.progress.counter(stage, FINAL_FIT, epochs))
        self.progress.finish(stage, FINAL_FIT, None if done.was_cached else done.value)
        self.saved.stages[stage.name] = SavedStage(str(done.entry.folder / MODEL), settings)
        self.records[stage.name] = StageRecord(
            name=stage.name,
            reads_pixels=not stage.upstream,
            settings=settings,
            trials=list(selection.trials),
            trial_resolution=selection.size,
            fit=done.value,
            feature_seconds=feature_seconds,
            model=done.entry.key,
            checksum=done.checksum,
            weights=plan.weight_digests.get(stage.name, ""),
            backend=stage.backend,
        )

    def images(self, part: str, places: Indices | slice = slice(None)) -> Images:
        rows, drawn = self.fold.parts()[part], self.fold.combinations.get(part)
        combinations = None if drawn is None else drawn[places]
        return self.inputs.images(self.plan.views[0], rows[places], combinations)

    def predict(self, images: Images, stage: StageDescription | None = None) -> Array:
        return np.load(self.inputs.outputs(stage or self.last, images).entry.folder / OUTPUTS)

    def _select(self, stage: StageDescription) -> Selection:
        search = StageSearch(self.plan, self.number, stage, self.tasks, self.progress)
        grid = search_grid(self.plan.space(stage, self.number))
        if grid and self.plan.paper.pick_head_on_test and stage is self.last:
            selection = search.on_test(grid, partial(self._try_on_test, stage))
        else:
            selection = search.on_validation(lambda size: self._training(stage, size)[0])
        self.failed_trials += search.failures
        return selection

    def _training(self, stage: StageDescription, size: int) -> tuple[Training, float]:
        """What a stage is trained on, and the seconds that its features took."""
        plan, budget, labels = self.plan, self.plan.budget(stage, self.number), self.data.labels
        train = self.images("train", capped(labels[self.fold.train], budget.rows))
        val, setup = self.images("val"), plan.setup(stage, self.number)
        if size < plan.size:
            train, val, setup = train.shrunk(size), val.shrunk(size), replace(setup, size=size)
        train_inputs, train_key, seconds = self.inputs.of(stage, train)
        val_inputs, val_key, _ = self.inputs.of(stage, val)
        train_labels, val_labels = labels[train.rows], labels[self.fold.val]
        options: dict[str, Any] = {
            "images_per_epoch": budget.images_per_epoch,
            "prepares_batches": plan.experiment.rules.prepares_batches,
            "gives_probabilities": stage is self.last or stage.in_epochs,
            "must_read": plan.must_read(stage),
            "cross_validation": 0 if stage.in_epochs else plan.paper.head_folds,
        }
        parts = (train_key, train_labels.tolist(), val_key, val_labels.tolist())
        return Training(
            stage=stage.name,
            key=digest(plan.stage_keys[stage.name], self.saved.seed, parts, options),
            train=(train_inputs, train_labels),
            val=(val_inputs, val_labels),
            setup=setup,
            **options,
        ), seconds

    def _try_on_test(self, stage: StageDescription, settings: Candidate) -> Trial:
        self.fit(stage, Selection(settings))
        right = self.predict(self.images("test")).argmax(1) == self.data.labels[self.fold.test]
        fit = self.records[stage.name].fit
        return Trial(
            settings=settings,
            status="complete",
            losses=fit.losses,
            seconds=fit.seconds,
            peak_memory=fit.peak_memory,
            test_accuracy=round(float(right.mean()), 6),
        )
