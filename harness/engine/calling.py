"""One fold's calls to workers, under its method's time limit and with their progress told."""

import time
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.engine.allowance import work
from harness.engine.plan import Plan
from harness.engine.pool import Pool
from harness.engine.process import Call
from harness.engine.progress import Progress
from harness.errors import MethodError
from harness.worker.requests import FitRequest, StageSpec


@dataclass
class Deadline:
    """One method's time limit, which starts with its first job."""

    seconds: float | None
    end: float | None = None

    def remaining(self) -> float | None:
        if self.seconds is None:
            return None
        self.end = self.end or time.monotonic() + self.seconds
        return max(self.end - time.monotonic(), 0.001)


@dataclass(frozen=True)
class Caller:
    plan: Plan
    fold: int
    pool: Pool
    progress: Progress
    deadline: Deadline

    def expected_jobs(self) -> Iterator[tuple[Hashable, float]]:
        plan = self.plan
        for stage in plan.spec.stages:
            given = plan.allowance(stage, self.fold)
            for trial in range(0 if plan.is_papers_own and self.fold else given.trials):
                yield self._job(stage, trial), work(stage, given, plan.size, given.trial_epochs)
            yield self._job(stage, None), work(stage, given, plan.size, given.epochs)

    def done(self, stage: StageSpec, trial: int | None) -> None:
        """A trial, or with None the final fit, needs no more time."""
        self.progress.drop(self._job(stage, trial))

    def train(self, stage: StageSpec, trial: int | None, asked: FitRequest, *more: Path) -> Any:
        plan, given = self.plan, self.plan.allowance(stage, self.fold)
        job, whole = self._job(stage, trial), work(stage, given, plan.size, asked.epochs)
        activity = " ".join(
            [plan.result.label]
            + [f"fold {self.fold + 1}"] * (len(plan.split.folds) > 1)
            + [stage.name] * (len(plan.spec.stages) > 1)
            + ["fit" if trial is None else f"trial {trial + 1}/{given.trials}"]
        )

        def on_images(count: int) -> None:
            share = count / (asked.epochs * asked.images_per_epoch)
            self.progress.advance(job, whole * share, activity)

        on_images(0)
        task = "fitting.fit" if trial is None else "fitting.trial"
        outcome = self.call(task, asked, *more, on_images=on_images)
        epochs_run = len(outcome.losses) if stage.in_epochs else asked.epochs
        self.progress.reach(job, whole * (1 - epochs_run / asked.epochs), activity)
        if stage.in_epochs:
            loss = f"validation loss {min(outcome.losses):.3f}" if outcome.losses else "diverged"
            stopped = ", stopped early" * (getattr(outcome, "status", "") == "pruned")
            self.progress.say(f"{activity}: {loss}{stopped}")
        return outcome

    def call(
        self, task: str, *arguments: Any, on_images: Callable[[int], None] = lambda count: None
    ) -> Any:
        call = Call(f"{self.plan.key} {self.fold}", task, arguments, self.deadline.remaining())
        try:
            return self.pool.call(call, on_images)
        except MethodError as error:
            if str(error) == "timed out":
                message = f"timed out after {self.deadline.seconds:g} s"
                raise MethodError(message, error.trace) from None
            raise

    def _job(self, stage: StageSpec, trial: int | None) -> Hashable:
        plan = self.plan
        return (plan.code, plan.spec.input_id, stage.id, plan.split.fingerprint, self.fold, trial)
