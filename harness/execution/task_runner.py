"""Running one method's tasks: each from the cache, or else on a worker, within a time limit."""

import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Generic

from harness.common.errors import TimedOutError
from harness.execution.pool import Pool
from harness.execution.process import OnImages
from harness.execution.task import CachedTask, Call, R
from harness.storage.cache import CacheEntry
from harness.storage.folders import cache_dir


@dataclass
class Deadline:
    """A time limit that starts with the first task."""

    seconds: float | None = None
    end: float | None = None

    def remaining(self) -> float | None:
        if self.seconds is None:
            return None
        self.end = self.end or time.monotonic() + self.seconds
        return max(self.end - time.monotonic(), 0.001)


@dataclass(frozen=True)
class Done(Generic[R]):
    value: R
    entry: CacheEntry
    was_cached: bool


@dataclass
class TaskRunner:
    pool: Pool
    owner: str
    backend: str
    deadline: Deadline = field(default_factory=Deadline)
    cache: Path = field(default_factory=cache_dir)

    def run(self, task: CachedTask[R], on_images: OnImages | None = None) -> Done[R]:
        entry = CacheEntry(task.cache_kind, task.key, self.cache)
        with entry.filling() as is_empty:
            if is_empty:
                task = replace(task, folder=entry.folder)
                call = Call(task, self.owner, self.backend, self.deadline.remaining())
                try:
                    entry.write(self.pool.run(call, on_images))
                except TimedOutError as error:
                    message = f"timed out after {self.deadline.seconds:g} s"
                    raise TimedOutError(message, error.trace) from None
        return Done(entry.read(task.returns), entry, not is_empty)
