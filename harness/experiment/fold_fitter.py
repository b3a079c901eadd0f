"""The one path that fits a fold: search and fit each stage in turn, then test the last."""

from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.common.errors import MethodError, TimedOutError
from harness.data.split import Indices
from harness.execution.progress import Progress
from harness.execution.task_runner import Done, TaskRunner
from harness.experiment.fold_progress import FINAL_FIT, FoldProgress
from harness.experiment.records import FoldRecord, StageRecord, Trial
from harness.experiment.saved_model import SavedModel, SavedStage
from harness.experiment.search import Candidate, search, search_grid, winner
from harness.experiment.stage_budget import capped
from harness.experiment.tasks.describe import StageDescription
from harness.experiment.tasks.fit import MODEL, OUTPUTS, FitStage, RunTrial, Training
from harness.experiment.tasks.inputs import Images, Inputs
from harness.experiment.tasks.predict import TimeInference, WriteOutputs
from harness.experiment.training_plan import TrainingPlan
from harness.experiment.view import View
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


class FoldFitter:
    """Every task that it runs is cached, so to resume is to run it again."""

    def __init__(
        self, plan: TrainingPlan, number: int, tasks: TaskRunner, progress: Progress
    ) -> None:
        self.plan, self.number, self.tasks = plan, number, tasks
        self.progress = FoldProgress(plan, number, progress)
        self.data, self.fold = plan.split.data, plan.split.folds[number]
        self.last, classes = plan.method.stages[-1], self.data.classes
        self.records: dict[str, StageRecord] = {}
        self.failed_trials: list[MethodError] = []
        seed, plain = plan.seed(number), plan.experiment.plain
        self.saved = SavedModel(plan.plugin.name, classes, plan.size, seed, {}, plain=plain)

    def run(self, earlier_folds: Sequence[Future[FittedFold]] = ()) -> FittedFold:
        with closing(self.progress):
            for earlier in filter(Future.done, earlier_folds):
                earlier.result()  # Once a fold has failed, the others do not start.
            for index, stage in enumerate(self.plan.method.stages):
                if self.plan.searches_in(self.number):
                    self.fit(stage, *self.choose_settings(stage))
                else:
                    self.fit(stage, earlier_folds[0].result().record.stages[index].settings)
        key, val = digest([each.checksum for each in self.records.values()]), self.images("val")
        timing = self.tasks.run(TimeInference(self.plan.plugin, key, self.saved, val)).value
        sizes = {part: len(rows) for part, rows in self.fold.parts().items()}
        record = FoldRecord(stages=list(self.records.values()), timing=timing, sizes=sizes)
        others = self.plan.views[1:] if self.number == 0 else []
        external = [self.predict(self._images_of(each, each.data.rows, None)) for each in others]
        answers = (self.predict(val), self.predict(self.images("test")), external)
        return FittedFold(record, *answers, self.tasks.opened_files, self.failed_trials)

    def choose_settings(self, stage: StageDescription) -> tuple[Candidate, list[Trial]]:
        plan, seed, batch = self.plan, self.saved.seed, self.plan.experiment.trial_batch
        space, budget = plan.space(stage, self.number), plan.budget(stage, self.number)
        grid = search_grid(space) if plan.paper.pick_head_on_test and stage is self.last else None
        (training, _), entries, failures = self._training(stage), [], []

        def evaluate(index: int, settings: Candidate, limits: tuple[float, ...] = ()) -> Trial:
            key = digest(training.key, settings, budget.trial_epochs, limits)
            task = RunTrial(plan.plugin, key, training, settings, budget.trial_epochs, limits)
            try:
                if grid:
                    return self._try_on_test(stage, index, settings)
                done = self.tasks.run(task, self.progress.counter(stage, index))
            except TimedOutError:
                raise
            except MethodError as error:  # It is not cached, so a later run tries it again.
                failures.append(error)
                self.progress.finish(stage, index, trial := Trial.failed(settings, str(error)))
                return trial
            self.progress.finish(stage, index, None if done.was_cached else done.value)
            entries.append(done.entry)
            return done.value

        prune_epochs = budget.trial_epochs if plan.experiment.counts().prunes else 0
        if grid:
            trials = [evaluate(index, settings) for index, settings in enumerate(grid)]
        else:
            trials = search(space, budget.trials, seed, evaluate, batch, prune_epochs)
        self.failed_trials += failures
        if not any(trial.losses for trial in trials):  # A lost search is tried again, not replayed.
            for entry in entries:
                entry.forget()
            if failures:
                raise failures[0]
        if grid:
            return max(trials, key=lambda t: (bool(t.losses), t.test_accuracy)).settings, trials
        return winner(trials).settings if trials else defaults(space), trials

    def fit(
        self, stage: StageDescription, settings: Candidate, trials: Sequence[Trial] = ()
    ) -> None:
        plan, (training, feature_seconds) = self.plan, self._training(stage)
        epochs = plan.budget(stage, self.number).epochs
        key = digest(training.key, settings, epochs)
        task = FitStage(plan.plugin, key, training, settings, epochs, plan.keeps_outputs)
        done = self.tasks.run(task, self.progress.counter(stage, FINAL_FIT))
        self.progress.finish(stage, FINAL_FIT, None if done.was_cached else done.value)
        self.saved.stages[stage.name] = SavedStage(str(done.entry.folder / MODEL), settings)
        self.records[stage.name] = StageRecord(
            name=stage.name,
            reads_pixels=not stage.upstream,
            settings=settings,
            trials=list(trials),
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
        return self._images_of(self.plan.views[0], rows[places], combinations)

    def outputs(self, stage: StageDescription, images: Images) -> Done[float]:
        """A stage's features, or the last one's probabilities, in OUTPUTS; and their seconds."""
        inputs, inputs_key, _ = self._inputs(stage, images)
        kind = (stage is self.last, self.saved.plain)
        key = digest(self.records[stage.name].checksum, inputs_key, kind)
        return self.tasks.run(WriteOutputs(self.plan.plugin, key, self.saved, stage.name, inputs))

    def predict(self, images: Images, stage: StageDescription | None = None) -> Array:
        return np.load(self.outputs(stage or self.last, images).entry.folder / OUTPUTS)

    def _images_of(self, view: View, rows: Indices, drawn: Indices | None) -> Images:
        file, method = view.file, self.plan.method
        augmented = None if drawn is None else (drawn.tolist(), method.augmentation)
        key = digest(file.parent.name, method.input_id, rows.tolist(), augmented)
        return Images(key, file, rows, drawn)

    def _inputs(self, stage: StageDescription, images: Images) -> tuple[Inputs, str, float]:
        """What a stage reads, its key, and the seconds that upstream stages took to give it."""
        outputs = [self.outputs(upstream, images) for upstream in stage.upstream]
        files = tuple(done.entry.folder / OUTPUTS for done in outputs)
        key = digest(images.key, [done.checksum for done in outputs])
        return files or images, key, round(sum(done.value for done in outputs), 4)

    def _training(self, stage: StageDescription) -> tuple[Training, float]:
        """What a stage is trained on, and the seconds that its features took."""
        plan, budget, labels = self.plan, self.plan.budget(stage, self.number), self.data.labels
        train = self.images("train", capped(labels[self.fold.train], budget.rows))
        train_inputs, train_key, seconds = self._inputs(stage, train)
        val_inputs, val_key, _ = self._inputs(stage, self.images("val"))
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
            setup=plan.setup(stage, self.number),
            **options,
        ), seconds

    def _try_on_test(self, stage: StageDescription, index: int, settings: Candidate) -> Trial:
        """A paper's own step. The harness does the picking: no plugin sees a test label."""
        self.fit(stage, settings)
        self.progress.finish(stage, index, None)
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
