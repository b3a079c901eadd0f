"""Noting, in a worker, each file that a plugin reads and each module that it imports by name."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from harness.plugin.loader import called_by_plugin, carried
from harness.storage.cache import KINDS
from harness.storage.code import is_installed
from harness.storage.folders import cache_dir
from harness.storage.opened_files import CHANGED, OpenedFiles, present_digest, stamp

NATIVE_READERS = {
    "safetensors": "safe_open",
    "cv2": "imread",
    "h5py": "File.__init__",
    "torch.export": "load",
    "torch.jit": "load",
    "torchvision.io.image": "read_file",
}
"""By module: functions that open a file outside Python, where no audit event tells of it."""
_READING_EVENTS = {"open", "os.listdir", "os.scandir", "sqlite3.connect"}
_FINDING_MODULES = ("importlib._bootstrap", "_frozen_importlib", "importlib.metadata", "pkgutil")
_WRITING_FLAGS = os.O_WRONLY | os.O_TRUNC | os.O_EXCL


class FileWatcher(MetaPathFinder):
    """What one task read may shape the next, so a process reports all that it has read so far."""

    def __init__(self) -> None:
        self._home, self._known_modules = Path.cwd(), set(sys.modules)
        self._stamps: dict[str, object] = {}
        self._digests: OpenedFiles = {}
        self._ignored = {"/proc", "/sys", "/dev", "/etc", *(str(cache_dir() / k) for k in KINDS)}
        self._task_began: int | None = None
        is_installed(__file__)  # Its first call lists folders, which the hook must not hear.
        sys.addaudithook(self._on_event)
        sys.meta_path.insert(0, self)

    def begin(self, ours: Iterable[Path]) -> None:
        """`ours` are files and folders that the harness hands to the task, and keeps track of."""
        self._ignored |= {str(path.absolute()) for path in ours}
        self._task_began = time.time_ns()

    def end(self) -> OpenedFiles:
        for name in sys.modules.keys() - self._known_modules - carried.keys():
            file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
            if isinstance(file, str) and Path(file).is_absolute():
                self._note(file)
        self._task_began, self._known_modules = None, set(sys.modules)
        for path, first in self._stamps.items():
            if path not in self._digests:
                self._digests[path] = (
                    present_digest(Path(path)) if stamp(path) == first else CHANGED
                )
        return {os.path.relpath(path, self._home): each for path, each in self._digests.items()}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Wraps a native reader as soon as its module has run, before anything can import it."""
        spec = PathFinder.find_spec(name, path) if name in NATIVE_READERS else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_wrap(module: ModuleType) -> None:
            execute(module)
            inner, _, function = NATIVE_READERS[name].rpartition(".")
            holder = getattr(module, inner, module)
            if reader := getattr(holder, function, None):
                setattr(holder, function, self._wrapped(reader))

        spec.loader.exec_module = execute_and_wrap  # type: ignore[method-assign]
        return spec

    def _wrapped(self, reader: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(reader, updated=())
        def read(*arguments: Any, **keywords: Any) -> Any:
            for each in (*arguments, *keywords.values()):
                if isinstance(each, str | os.PathLike) and _is_file(each):
                    self._on_event("open", (each, "r", os.O_RDONLY))
            return reader(*arguments, **keywords)

        return read

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _READING_EVENTS or self._task_began is None:
            return
        if not isinstance(arguments[0], str | bytes | os.PathLike):
            return
        path = os.path.abspath(os.fsdecode(arguments[0]))  # noqa: PTH100 - it must drop ".."
        if event == "open" and arguments[2] & _WRITING_FLAGS:
            if self._stamps.get(path, ()) is None:  # The plugin makes what it found missing.
                del self._stamps[path]
            return
        if is_installed(path) or _is_library_housekeeping(caller := sys._getframe(1)):
            return
        # Libraries also list folders and look for files that are absent, for reasons of their own.
        is_bare_descriptor = event == "open" and arguments[1] is None
        if _is_file(path) or (not is_bare_descriptor and called_by_plugin(caller)):
            self._note(path)

    def _note(self, path: str) -> None:
        if self._task_began is None or is_installed(path):
            return
        if f"{path}/".startswith(tuple(f"{each}/" for each in self._ignored)):
            return
        now = stamp(path)
        if path in self._stamps:
            if now != self._stamps[path]:
                self._digests[path] = CHANGED
        elif now is None or (now[2] < self._task_began and _can_be_read_twice(path)):
            self._stamps[path] = now  # Anything newer than the task is the plugin's own scratch.


def _is_file(path: str | os.PathLike[str]) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 - Path raises on overlong names


def _can_be_read_twice(path: str) -> bool:
    return _is_file(path) or Path(path).is_dir()


def _is_library_housekeeping(frame: FrameType | None) -> bool:
    """Whether Python is finding modules, or a library is reading its own settings on import."""
    while frame:
        module = str(frame.f_globals.get("__name__"))
        if module.startswith(_FINDING_MODULES):
            return True
        if frame.f_code.co_name == "<module>":
            return module not in (*carried, "__main__") and is_installed(frame.f_code.co_filename)
        frame = frame.f_back
    return False
