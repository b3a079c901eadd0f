"""Running one method's tasks: each from the cache, or else on a worker, within a time limit."""

import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.common.errors import TimedOutError
from harness.execution.pool import Pool
from harness.execution.process import OnImages
from harness.execution.task import CachedTask, Call, Reply
from harness.storage.cache import CacheEntry
from harness.storage.digests import digest
from harness.storage.folders import cache_dir
from harness.storage.opened_files import OpenedFiles, merged, present_digests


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
class Done[R]:
    value: R
    entry: CacheEntry
    checksum: str
    """Stands for this very outcome in the keys of the tasks that use it."""
    was_cached: bool


@dataclass
class TaskRunner:
    pool: Pool
    owner: str
    backend: str
    deadline: Deadline = field(default_factory=Deadline)
    cache: Path = field(default_factory=cache_dir)
    opened_files: OpenedFiles = field(default_factory=dict)
    """By all its tasks so far."""
    preloads: tuple[str, ...] = ()

    def run[R](self, task: CachedTask[R], on_images: OnImages | None = None) -> Done[R]:
        """Which files a plugin opens is known only afterwards, so an entry lists them.

        If one has changed since, the entry stays for those who used it, and leads to another key.
        """
        entry = CacheEntry(task.cache_kind, task.key, self.cache)
        while True:
            with entry.filling() as is_empty:
                if is_empty:
                    task = replace(task, folder=entry.folder)
                    timeout = self.deadline.remaining()
                    call = Call(task, self.owner, self.backend, timeout, preloads=self.preloads)
                    try:
                        entry.write(self.pool.run(call, on_images))
                    except TimedOutError as error:
                        message = f"timed out after {self.deadline.seconds:g} s"
                        raise TimedOutError(message, error.trace) from None
            reply: Reply[R] = entry.read(Reply[task.returns])  # type: ignore[name-defined]
            if is_empty or (present := present_digests(reply.opened_files)) == reply.opened_files:
                self.opened_files.update(merged(self.opened_files, reply.opened_files))
                return Done(reply.value, entry, entry.checksum, not is_empty)
            entry = replace(entry, key=digest(entry.key, present))
