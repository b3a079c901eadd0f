"""Telling of one fold's progress."""

import math
from collections.abc import Hashable

from harness.execution.process import OnImages
from harness.execution.progress import Progress
from harness.experiment.forecast import Forecast
from harness.experiment.records import Fit, Trial
from harness.experiment.tasks.describe import StageDescription
from harness.experiment.training_plan import TrainingPlan

FINAL_FIT = -1
"""In place of a trial's index."""


class FoldProgress:
    """Without a forecast, it only tells the news."""

    def __init__(
        self, plan: TrainingPlan, fold: int, progress: Progress, forecast: Forecast | None = None
    ) -> None:
        self.plan, self.fold, self.progress = plan, fold, progress
        self._rest = plan.fold_work(fold)
        self._expected: dict[Hashable, float] = {self._rest: forecast.rest} if forecast else {}
        for name, seconds in forecast.stages.items() if forecast else ():
            for trial, each in [*enumerate(seconds.trials), (FINAL_FIT, seconds.fit)]:
                self._expected[self._task(name, trial)] = each
        for task, each in self._expected.items():
            progress.expect(task, each)

    def counter(self, stage: StageDescription, trial: int, epochs: int) -> OnImages:
        task, activity = self._task(stage.name, trial), self._activity(stage, trial)
        budget = self.plan.budget(stage, self.fold)
        per_image = self._expected.get(task, 0) / (epochs * budget.images_per_epoch)
        self.progress.show_activity(activity)
        return lambda images: self.progress.advance(task, images * per_image, activity)

    def finish(self, stage: StageDescription, trial: int, outcome: Trial | Fit | None) -> None:
        """`outcome` is None where it came from the cache."""
        task, activity = self._task(stage.name, trial), self._activity(stage, trial)
        if outcome:  # Heads, and a cluster's tasks, do not report as they go.
            self.progress.advance(task, math.inf, activity)
            self.progress.advance(self._rest, math.inf, activity)
        self.progress.drop(task)
        if isinstance(outcome, Trial) and outcome.error:
            self.progress.say(f"{activity} failed: {outcome.error}")
        elif outcome and stage.in_epochs:
            stopped = isinstance(outcome, Trial) and outcome.status == "pruned"
            news = f"validation loss {min(outcome.losses):.3f}" if outcome.losses else "diverged"
            self.progress.say(f"{activity}: {news}{', stopped early' if stopped else ''}")

    def say_enlarged(self, stage: StageDescription, size: int) -> None:
        self.progress.say(
            f"{self._subject(stage)}: a trial failed at {size} px, so the search starts again at "
            f"{self.plan.size} px."
        )

    def close(self) -> None:
        for task in self._expected:
            self.progress.drop(task)

    def _task(self, stage: str, trial: int) -> Hashable:
        return self.plan.stage_work(stage, self.fold), trial

    def _subject(self, stage: StageDescription) -> str:
        words = [self.plan.subject or self.plan.experiment.label]
        if len(self.plan.split.folds) > 1:
            words.append(f"fold {self.fold + 1}")
        if len(self.plan.method.stages) > 1:
            words.append(stage.name)
        return " ".join(words)

    def _activity(self, stage: StageDescription, trial: int) -> str:
        trials = self.plan.budget(stage, self.fold).trials
        step = f"trial {trial + 1}/{trials}" if trial < trials else f"finalist {trial - trials + 1}"
        return f"{self._subject(stage)} {'fit' if trial == FINAL_FIT else step}"
