"""Telling of one fold's progress."""

import math
from collections.abc import Hashable

from harness.execution.process import OnImages
from harness.execution.progress import Progress
from harness.experiment.records import Fit, Trial
from harness.experiment.tasks.describe import StageDescription
from harness.experiment.training_plan import TrainingPlan

FINAL_FIT = -1
"""In place of a trial's index."""


class FoldProgress:
    def __init__(self, plan: TrainingPlan, fold: int, progress: Progress) -> None:
        self.plan, self.fold, self.progress = plan, fold, progress
        self._expected = []
        for stage in plan.method.stages:
            budget, searches = plan.budget(stage, fold), plan.searches_in(fold)
            epochs = dict.fromkeys(range(budget.trials if searches else 0), budget.trial_epochs)
            for trial, count in (epochs | {FINAL_FIT: budget.epochs}).items():
                self._expected.append(self._task(stage, trial))
                progress.expect(self._expected[-1], count * self._epoch_work(stage))

    def counter(self, stage: StageDescription, trial: int) -> OnImages:
        task, activity = self._task(stage, trial), self._activity(stage, trial)
        per_image = self._epoch_work(stage) / self.plan.budget(stage, self.fold).images_per_epoch
        self.progress.show_activity(activity)
        return lambda images: self.progress.advance(task, images * per_image, activity)

    def finish(self, stage: StageDescription, trial: int, outcome: Trial | Fit | None) -> None:
        """`outcome` is None where it came from the cache."""
        task, activity = self._task(stage, trial), self._activity(stage, trial)
        stopped = isinstance(outcome, Trial) and outcome.status == "pruned"
        if outcome and not stopped:  # Heads, and a cluster's tasks, do not report as they go.
            self.progress.advance(task, math.inf, activity)
        self.progress.drop(task)
        if isinstance(outcome, Trial) and outcome.error:
            self.progress.say(f"{activity} failed: {outcome.error}")
        elif outcome and stage.in_epochs:
            news = f"validation loss {min(outcome.losses):.3f}" if outcome.losses else "diverged"
            self.progress.say(f"{activity}: {news}{', stopped early' if stopped else ''}")

    def close(self) -> None:
        for task in self._expected:
            self.progress.drop(task)

    def _epoch_work(self, stage: StageDescription) -> float:
        """A rough cost, in training images of 128 px."""
        budget = self.plan.budget(stage, self.fold)
        if stage.in_epochs:
            return budget.images_per_epoch * (self.plan.size / 128) ** 2
        return 3 * math.sqrt(budget.rows) if stage.upstream else 10

    def _task(self, stage: StageDescription, trial: int) -> Hashable:
        data = (self.plan.method.input_id, self.plan.region, self.plan.split.fingerprint, self.fold)
        return self.plan.stage_keys[stage.name], data, trial

    def _activity(self, stage: StageDescription, trial: int) -> str:
        words = [self.plan.experiment.label]
        if len(self.plan.split.folds) > 1:
            words.append(f"fold {self.fold + 1}")
        if len(self.plan.method.stages) > 1:
            words.append(stage.name)
        trials = self.plan.budget(stage, self.fold).trials
        return " ".join([*words, "fit" if trial == FINAL_FIT else f"trial {trial + 1}/{trials}"])
