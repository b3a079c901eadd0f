"""One worker process, seen from outside. Whatever kills it costs only the task in hand."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.common.errors import InputError, MethodError, TimedOutError
from harness.execution.devices import cpu_description, describe_device
from harness.execution.forking import RETIRED, may_fork
from harness.execution.task import Call, Reply, Task
from harness.storage.folders import PACKAGE

OnImages = Callable[[int], None]
"""Told of each batch that a task trains on."""

_COMMAND = (sys.executable, "-P", "-X", "faulthandler", "-m", "harness.execution.worker")
_LOG_TAIL = 20_000
WORKER_DEFAULTS = {
    "TF_CPP_MIN_LOG_LEVEL": "2",
    # NumPy and SciPy each bring an OpenBLAS, whose idle threads otherwise spin against each other.
    "OPENBLAS_THREAD_TIMEOUT": "12",
    # A thread that spins for long at a barrier starves its partner when another program is busy.
    "GOMP_SPINCOUNT": "3000",
    # With huge pages, a step spends less time translating the addresses of its activations.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    # CUDA's convolutions otherwise keep 10 of float32's 23 bits, and a CPU would answer otherwise.
    "NVIDIA_TF32_OVERRIDE": "0",
}
_THREAD_COUNTS = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LOKY_MAX_CPU_COUNT"),
    *("OPENCV_FOR_THREADS_NUM", "TF_NUM_INTRAOP_THREADS"),
)


def keras_backend() -> str:
    return os.environ.get("KERAS_BACKEND") or "torch"


@dataclass(frozen=True)
class Share:
    """What a worker gets of the machine."""

    device: str
    threads: int = 0
    """0 for all of them."""
    neighbours: int = 0
    """The other workers on its device."""

    @property
    def description(self) -> str:
        if self.device == "cpu":
            return cpu_description(self.threads)
        shared = f", shared by {self.neighbours + 1} fits" if self.neighbours else ""
        return describe_device(self.device) + shared


@dataclass(frozen=True)
class _Launch:
    """All that a worker starts with."""

    environment: dict[str, str]
    folder: Path | None
    preloads: tuple[str, ...]

    @classmethod
    def of(cls, share: Share, call: Call[Any]) -> "_Launch":
        return cls(
            _environment(share, call.backend) | {"HARNESS_CACHE": str(call.cache)},
            call.folder if call.folder.is_dir() else None,
            call.preloads if may_fork(on_gpu=share.device != "cpu") else (),
        )


class WorkerProcess:
    def __init__(self, share: Share, call: Call[Any]) -> None:
        self.owner, self._share, self._launch = call.owner, share, _Launch.of(share, call)
        self._remedy = "; fewer --workers need less" if share.neighbours else ""
        self._timed_out, self._log_start = False, 0
        self._worker_serves: str | None = None
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the process
        self._process = subprocess.Popen(
            [*_COMMAND, *self._launch.preloads],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=self._launch.environment,
            cwd=self._launch.folder,
            # Ctrl-C reaches the coordinator alone, which ends the group. In a session of its own,
            # Linux would schedule it far worse beside a busy program.
            process_group=0,
        )

    def can_fork_for(self, call: Call[Any]) -> bool:
        """Whether another owner can have a fresh worker from here, with no imports to wait for."""
        return bool(self._launch.preloads) and self._launch == _Launch.of(self._share, call)

    def run[R](self, call: Call[R], on_images: OnImages | None) -> Reply[R]:
        timer = threading.Timer(call.timeout or 0, self._time_out)
        if call.timeout is not None:
            timer.start()
        try:
            self._await_own_worker()
            self._send(call.task)
            while (answer := self._receive())[0] == "images":
                if on_images:
                    on_images(answer[1])
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            cause = self._cause_of_death()
            raise (TimedOutError if self._timed_out else MethodError)(
                cause, self._output()
            ) from None
        finally:
            timer.cancel()
        kind, payload = answer
        if kind == "ready":  # The plugin exited with the very code that asks for a fresh worker.
            raise MethodError(f"its process exited with code {RETIRED}", self._output())
        if kind == "refused":
            raise InputError(payload)
        if kind == "failed":
            remedy = self._remedy if "out of memory" in payload else ""
            raise MethodError(payload + remedy, self._output())
        return payload

    def kill(self) -> None:
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        with self._log, suppress(BrokenPipeError), self._process:
            pass

    def _await_own_worker(self) -> None:
        if self._worker_serves == self.owner:
            return
        if self._worker_serves is not None:
            self._log_start = self._log_size()
            self._send(None)  # It retires.
        self._receive()  # Until the new one is ready, the old one could take the task.
        self._worker_serves = self.owner

    def _send(self, task: Task[Any] | None) -> None:
        assert self._process.stdin
        self._process.stdin.write(pickle.dumps(task))
        self._process.stdin.flush()

    def _receive(self) -> tuple[str, Any]:
        assert self._process.stdout
        return pickle.load(self._process.stdout)

    def _time_out(self) -> None:
        self._timed_out = True
        self.kill()

    def _cause_of_death(self) -> str:
        code = self._process.wait()
        if code == -signal.SIGKILL:
            return f"killed (SIGKILL), most likely for running out of memory{self._remedy}"
        if code < 0:
            return f"crashed: {signal.strsignal(-code)} ({signal.Signals(-code).name})"
        return f"its process exited with code {code}"

    def _output(self) -> str:
        start = max(self._log_start, self._log_size() - _LOG_TAIL)
        return os.pread(self._log.fileno(), _LOG_TAIL, start).decode(errors="replace")

    def _log_size(self) -> int:
        return os.fstat(self._log.fileno()).st_size


def _environment(share: Share, backend: str) -> dict[str, str]:
    """A worker sees its one GPU as the only one, so that every library uses it."""
    kind, _, index = share.device.partition(":")
    visible = index
    if index and (listed := os.environ.get("CUDA_VISIBLE_DEVICES")):
        visible = listed.split(",")[int(index)]
    environment = {**WORKER_DEFAULTS, **os.environ}
    if (PACKAGE.parent / "pyproject.toml").is_file():  # A checkout need not be installed.
        paths = [environment.get("PYTHONPATH"), str(PACKAGE.parent)]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    if share.threads:
        environment |= dict.fromkeys(_THREAD_COUNTS, str(share.threads))
    return environment | {
        "HARNESS_WORKER_DEVICE": kind,
        "HARNESS_WORKER_DEVICE_NAME": share.description,
        "CUDA_VISIBLE_DEVICES": visible,
        "KERAS_BACKEND": backend,
        "KERAS_TORCH_DEVICE": kind,
        "PYTHONHASHSEED": "0",
    }
