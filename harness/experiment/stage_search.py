"""Choosing one stage's settings in one fold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from harness.common.errors import MethodError, TimedOutError
from harness.execution.task_runner import TaskRunner
from harness.experiment.fold_progress import FoldProgress
from harness.experiment.records import Trial
from harness.experiment.search import Candidate, Evaluate, finals, search, winner
from harness.experiment.tasks.describe import StageDescription
from harness.experiment.tasks.fit import RunTrial, Training
from harness.experiment.training_plan import TrainingPlan
from harness.plugin.space import defaults
from harness.storage.cache import CacheEntry
from harness.storage.digests import digest


@dataclass(frozen=True)
class Selection:
    """The settings of a final fit, and the trials that chose them."""

    settings: Candidate
    trials: Sequence[Trial] = ()
    size: int = 0
    """Of the images in the trials before the finalists, if they were smaller."""


class _TooSmallError(Exception):
    """A network that runs at its budget's size may not have been written for a smaller one."""


@dataclass
class StageSearch:
    plan: TrainingPlan
    fold: int
    stage: StageDescription
    tasks: TaskRunner
    progress: FoldProgress
    failures: list[MethodError] = field(default_factory=list)
    _entries: list[CacheEntry] = field(default_factory=list)

    def on_validation(self, training_at: Callable[[int], Training]) -> Selection:
        """`training_at` gives the stage's data at a size in pixels."""
        plan, budget = self.plan, self.plan.budget(self.stage, self.fold)
        if not budget.trials:
            return Selection(defaults(plan.space(self.stage, self.fold)))
        evaluate = self._evaluator(training_at(plan.size), budget.trial_epochs)
        if budget.finalists:
            size = plan.trial_size(self.stage)
            try:
                screened = self._screen(training_at(size), budget.screening_epochs)
            except _TooSmallError:
                self.progress.say_enlarged(self.stage, size)
            else:
                last = finals(
                    screened, budget.finalists, evaluate, self._pruned(budget.trial_epochs)
                )
                self._require_a_loss(last)
                trials = [*screened, *(replace(trial, is_finalist=True) for trial in last)]
                return Selection(winner(last).settings, trials, size)
        self._require_a_loss(trials := self._search(evaluate, budget.trial_epochs))
        return Selection(winner(trials).settings, trials)

    def on_test(self, grid: Sequence[Candidate], test: Callable[[Candidate], Trial]) -> Selection:
        """A paper's own step. The harness does the picking: no plugin sees a test label."""

        def attempt(index: int, settings: Candidate) -> Trial:
            self.progress.finish(self.stage, index, trial := test(settings))
            return trial

        trials = [self._or_failed(attempt, index, each) for index, each in enumerate(grid)]
        self._require_a_loss(trials)
        best = max(trials, key=lambda trial: (bool(trial.losses), trial.test_accuracy))
        return Selection(best.settings, trials)

    def _screen(self, small: Training, epochs: int) -> list[Trial]:
        try:
            trials = self._search(partial(self._trial, small, epochs), epochs)
        except TimedOutError:
            raise
        except MethodError as error:
            raise _TooSmallError from error
        if not any(trial.losses for trial in trials):
            raise _TooSmallError
        return trials

    def _search(self, evaluate: Evaluate, epochs: int) -> list[Trial]:
        plan, stage, fold = self.plan, self.stage, self.fold
        space, count = plan.space(stage, fold), plan.budget(stage, fold).trials
        batch = plan.experiment.trial_batch
        return search(space, count, plan.seed(fold), evaluate, batch, self._pruned(epochs))

    def _pruned(self, epochs: int) -> int:
        return epochs if self.plan.experiment.counts().prunes else 0

    def _evaluator(self, training: Training, epochs: int) -> Evaluate:
        return partial(self._or_failed, partial(self._trial, training, epochs))

    def _trial(
        self,
        training: Training,
        epochs: int,
        index: int,
        settings: Candidate,
        limits: tuple[float, ...],
    ) -> Trial:
        key = digest(training.key, settings, epochs, limits)
        task = RunTrial(self.plan.plugin, key, training, settings, epochs, limits)
        done = self.tasks.run(task, self.progress.counter(self.stage, index, epochs))
        self.progress.finish(self.stage, index, None if done.was_cached else done.value)
        self._entries.append(done.entry)
        return done.value

    def _or_failed(
        self, attempt: Callable[..., Trial], index: int, settings: Candidate, *more: object
    ) -> Trial:
        try:
            return attempt(index, settings, *more)
        except TimedOutError:
            raise
        except MethodError as error:  # It is not cached, so a later run tries it again.
            self.failures.append(error)
            self.progress.finish(self.stage, index, trial := Trial.failed(settings, str(error)))
            return trial

    def _require_a_loss(self, trials: Sequence[Trial]) -> None:
        if any(trial.losses for trial in trials):
            return
        for entry in self._entries:  # A lost search is tried again, not replayed.
            entry.forget()
        if self.failures:
            raise self.failures[0]
