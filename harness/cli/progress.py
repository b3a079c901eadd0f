"""A run's progress, on standard error."""

from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as Bar

from harness.cli.output import say
from harness.execution.progress import Progress
from harness.views.text import duration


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

    def show_activity(self, activity: str) -> None:
        if not self._bar.disable:
            self._bar.start()
        self._bar.update(
            self._task, description=activity, completed=self.share_done, left=self._left_text()
        )

    def close(self) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def _left_text(self) -> str:
        if (seconds := self.seconds_left) is None:
            return ""
        if not seconds:
            return "100%"
        return f"{min(self.share_done, 0.99):.0%}, about {duration(max(seconds, 10))} left"
