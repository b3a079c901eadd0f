"""Fresh workers without fresh imports: a process that holds only libraries forks each of them."""

import os
import select
import signal
import sys
import threading
import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from harness.common.allocator import importing
from harness.execution import instruments

RETIRED = 113
"""The exit code of a worker that makes way for the next."""


def may_fork(on_gpu: bool) -> bool:
    """Neither CUDA nor macOS's system libraries work in a forked process."""
    return sys.platform == "linux" and not on_gpu


def fork_workers(modules: Sequence[str], task_pipe: int) -> None:
    """Returns in each worker, one at a time. Their parent runs no plugin, and never returns."""
    threading.Thread(target=_end_with_coordinator, args=[task_pipe], daemon=True).start()
    with importing():
        for module in modules:
            with suppress(Exception):  # The plugin's own import will name the fault.
                import_module(module)
    library_code = instruments.memory_status("RssFile")
    while worker := _fork():
        code = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
        if code != RETIRED:
            _end_likewise(code)
        _end_leftover_processes()
    instruments.left_with_parent = library_code - instruments.memory_status("RssFile")


def _fork() -> int:
    # The only threads are idle ones, which hold no lock.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return os.fork()


def _end_with_coordinator(task_pipe: int) -> None:
    closing = select.poll()
    closing.register(task_pipe, select.POLLHUP)
    closing.poll()
    os.killpg(0, signal.SIGKILL)


def _end_leftover_processes() -> None:
    """Those that a plugin started. SIGKILL would end this one too, and SIGTERM is often caught."""
    usual = signal.signal(signal.SIGVTALRM, signal.SIG_IGN)
    os.killpg(0, signal.SIGVTALRM)
    signal.signal(signal.SIGVTALRM, usual)


def _end_likewise(code: int) -> NoReturn:
    """The coordinator learns how a worker died from how this process does."""
    if code < 0:
        with suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    os._exit(code)
