"""How a run tells of its progress."""

import threading
import time
from collections.abc import Hashable


class Progress:
    """Keeps count of the work done, and shows nothing. The command line's subclass draws it."""

    def __init__(self) -> None:
        self._left: dict[Hashable, float] = {}
        self._total = self._done = 0.0
        self._began = time.monotonic()
        self._lock = threading.Lock()

    def say(self, message: str) -> None:
        """One line of news."""

    def show_activity(self, activity: str) -> None:
        """Called whenever work advances."""

    def expect(self, task: Hashable, work: float) -> None:
        """A task that several methods share counts once."""
        self._total += work - self._left.get(task, 0)
        self._left[task] = work
        self._began = time.monotonic()

    def advance(self, task: Hashable, work: float, activity: str) -> None:
        with self._lock:
            work = min(work, self._left.get(task, 0))
            self._left[task] = self._left.get(task, 0) - work
            self._done += work
        self.show_activity(activity)

    def drop(self, task: Hashable) -> None:
        """What is left of a task will take no time: it was cached, pruned or has failed."""
        with self._lock:
            self._total -= self._left.pop(task, 0)

    @property
    def share_done(self) -> float:
        return self._done / self._total if self._total > 0 else 1.0

    @property
    def seconds_left(self) -> float | None:
        if self.share_done < 0.02 or not self._done:  # Start-up would dominate the estimate.
            return None
        return (time.monotonic() - self._began) * max(self._total - self._done, 0) / self._done
