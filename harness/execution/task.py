"""A task: a typed value that a worker process runs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from harness.plugin.discovery import Plugin
from harness.storage.folders import cache_dir
from harness.storage.opened_files import OpenedFiles


@dataclass(frozen=True)
class Task[R](ABC):
    plugin: Plugin

    @abstractmethod
    def run(self) -> R:
        """Called in the worker."""

    def given_paths(self) -> list[Path]:
        """Files and folders outside the cache that the harness hands to the plugin."""
        return []


@dataclass(frozen=True)
class CachedTask[R](Task[R]):
    """Its value, of the type `returns`, and the files that it writes in `folder` are kept."""

    cache_kind: ClassVar[str]
    returns: ClassVar[type]
    key: str
    """A digest of all that shapes it."""
    folder: Path = field(default=Path(), kw_only=True)


@dataclass(frozen=True)
class Call[R]:
    task: Task[R]
    owner: str
    """Calls of one owner may share a process; those of different owners never do."""
    backend: str
    """Keras's."""
    timeout: float | None = None
    folder: Path = field(default_factory=Path.cwd)
    """Where the worker starts, if it can see it."""
    cache: Path = field(default_factory=cache_dir)
    preloads: tuple[str, ...] = ()
    """Modules that may be imported before the plugin is."""


@dataclass(frozen=True)
class Reply[R]:
    value: R
    opened_files: OpenedFiles
