"""A run's plan and progress, on standard error."""

from collections.abc import Sequence

from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as Bar

from harness.cli.output import say
from harness.engine.plan import Plan
from harness.engine.progress import Progress
from harness.errors import counted
from harness.views.leaderboard import title
from harness.views.text import Grid, duration
from harness.worker.requests import StageSpec


class TerminalProgress(Progress):
    """A bar on a terminal; elsewhere each line of news carries the time remaining."""

    def __init__(self) -> None:
        super().__init__()
        console = Console(stderr=True)
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.fields[left]}"),
        )
        self._bar = Bar(*columns, console=console, transient=True, disable=not console.is_terminal)
        self._task = self._bar.add_task("", total=1, left="")

    def say(self, message: str) -> None:
        left = self._left_text() if self._bar.disable else ""
        say(f"{message}  [{left}]" if left else message)

    def show_plan(self, pending: Sequence[Plan], stored: Sequence[Plan]) -> None:
        plans = [*pending, *stored]
        for table in {plan.table.seed: plan.table for plan in plans}.values():
            own = [plan for plan in plans if plan.table is table]
            rows = [
                [plan.result.label, f"{plan.size} px", _work(plan, any(plan is p for p in stored))]
                for plan in own
            ]
            conditions = own[0].conditions
            intro = f"On {' and '.join(conditions.hardware)}, in {conditions.precision}."
            if table.split:
                parts = own[0].split.folds[0].parts().items()
                intro = f"Images: {', '.join(f'{len(r):,} {part}' for part, r in parts)}. {intro}"
            grid = Grid(
                f"Plan: {title(table)}", ["Method", "Input", "Work"], rows, intro, left=[0, 2]
            )
            say(grid.as_text() + "\n")
        if pending and not self._bar.disable:
            self._bar.start()

    def show_activity(self, activity: str) -> None:
        self._bar.update(
            self._task, description=activity, completed=self.share_done, left=self._left_text()
        )

    def close(self) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def _left_text(self) -> str:
        if (seconds := self.seconds_left) is None:
            return ""
        return (
            f"{self.share_done:.0%}, about {duration(max(seconds, 10))} left" if seconds else "100%"
        )


def _work(plan: Plan, is_stored: bool) -> str:
    if is_stored:
        return "none: the result is stored"
    stages = [_stage_work(plan, stage) for stage in plan.spec.stages]
    folds = len(plan.split.folds)
    return "; ".join(stages) + f" (in each of {folds} folds)" * (folds > 1)


def _stage_work(plan: Plan, stage: StageSpec) -> str:
    given = plan.allowance(stage)
    if stage.in_epochs:
        fit = f"{counted(given.epochs, 'epoch')} of {given.images_per_epoch:,} images"
        work = f"{given.trials} trials of {given.trial_epochs}, then {fit}" if given.trials else fit
    else:
        work = f"{given.trials} trials" if given.trials else "one fit"
    return f"{stage.name}: {work}" if len(plan.spec.stages) > 1 else work
