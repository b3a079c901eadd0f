"""The one path that fits a fold: search and fit each stage in turn, then test the last."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from harness.common.errors import MethodError, TimedOutError
from harness.data.split import Indices
from harness.execution.task_runner import TaskRunner
from harness.experiment.fold_progress import FINAL_FIT, FoldProgress
from harness.experiment.records import FoldRecord, StageRecord, Trial
from harness.experiment.saved_model import SavedModel, SavedStage
from harness.experiment.search import Candidate, search, search_grid, winner
from harness.experiment.stage_budget import capped
from harness.experiment.stage_inputs import StageInputs
from harness.experiment.tasks.describe import StageDescription
from harness.experiment.tasks.fit import MODEL, OUTPUTS, FitStage, RunTrial, Training
from harness.experiment.tasks.inputs import Images
from harness.experiment.tasks.predict import TimeInference
from harness.experiment.training_plan import TrainingPlan
from harness.plugin import Array
from harness.plugin.space import defaults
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


@dataclass(frozen=True)
class Selection:
    """The settings of a final fit, and the trials that chose them."""

    settings: Candidate
    trials: Sequence[Trial] = ()
    size: int = 0
    """Of the trials' images, if they were smaller."""


class _TooSmallError(Exception):
    """A network that runs at its budget's size may not have been written for a smaller one."""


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
        plan, (training, feature_seconds) = self.plan, self._training(stage)
        epochs, settings = plan.budget(stage, self.number).epochs, selection.settings
        key = digest(training.key, settings, epochs)
        task = FitStage(plan.plugin, key, training, settings, epochs, plan.keeps_outputs)
        done = self.tasks.run(task, self.progress.counter(stage, FINAL_FIT))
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
        grid = search_grid(self.plan.space(stage, self.number))
        if grid and self.plan.paper.pick_head_on_test and stage is self.last:
            return self._pick_on_test(stage, grid)
        if (size := self.plan.trial_size(stage)) < self.plan.size:
            try:
                return self._search(stage, size)
            except _TooSmallError:
                self.progress.say_enlarged(stage, size)
        return self._search(stage)

    def _search(self, stage: StageDescription, size: int = 0) -> Selection:
        """With `size`, the trials see smaller images than the final fit."""
        plan, seed, batch = self.plan, self.saved.seed, self.plan.experiment.trial_batch
        space, budget = plan.space(stage, self.number), plan.budget(stage, self.number)
        if not budget.trials:
            return Selection(defaults(space))
        (training, _), entries, failures = self._training(stage, size), [], []

        def evaluate(index: int, settings: Candidate, limits: tuple[float, ...]) -> Trial:
            key = digest(training.key, settings, budget.trial_epochs, limits)
            task = RunTrial(plan.plugin, key, training, settings, budget.trial_epochs, limits)
            try:
                done = self.tasks.run(task, self.progress.counter(stage, index))
            except TimedOutError:
                raise
            except MethodError as error:  # It is not cached, so a later run tries it again.
                if size:
                    raise _TooSmallError from error
                failures.append(error)
                self.progress.finish(stage, index, trial := Trial.failed(settings, str(error)))
                return trial
            self.progress.finish(stage, index, None if done.was_cached else done.value)
            entries.append(done.entry)
            return done.value

        prune_epochs = budget.trial_epochs if plan.experiment.counts().prunes else 0
        trials = search(space, budget.trials, seed, evaluate, batch, prune_epochs)
        self.failed_trials += failures
        if not any(trial.losses for trial in trials):  # A lost search is tried again, not replayed.
            for entry in entries:
                entry.forget()
            if size or failures:
                raise _TooSmallError if size else failures[0]
        return Selection(winner(trials).settings, trials, size)

    def _training(self, stage: StageDescription, size: int = 0) -> tuple[Training, float]:
        """What a stage is trained on, and the seconds that its features took."""
        plan, budget, labels = self.plan, self.plan.budget(stage, self.number), self.data.labels
        train = self.images("train", capped(labels[self.fold.train], budget.rows))
        val, setup = self.images("val"), plan.setup(stage, self.number)
        if size:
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

    def _pick_on_test(self, stage: StageDescription, grid: Sequence[Candidate]) -> Selection:
        """A paper's own step. The harness does the picking: no plugin sees a test label."""
        trials, failures = [], []
        for index, settings in enumerate(grid):
            try:
                trials.append(self._try_on_test(stage, settings))
            except TimedOutError:
                raise
            except MethodError as error:
                failures.append(error)
                trials.append(Trial.failed(settings, str(error)))
            self.progress.finish(stage, index, trials[-1])
        self.failed_trials += failures
        if failures and not any(trial.losses for trial in trials):
            raise failures[0]
        return Selection(
            max(trials, key=lambda t: (bool(t.losses), t.test_accuracy)).settings, trials
        )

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
