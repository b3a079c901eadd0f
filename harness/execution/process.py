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
from typing import Any

from harness.common.errors import InputError, MethodError, TimedOutError
from harness.execution.devices import cpu_description, describe_device
from harness.execution.task import Call, Reply
from harness.storage.folders import PACKAGE

OnImages = Callable[[int], None]
"""Told of each batch that a task trains on."""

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


class WorkerProcess:
    def __init__(self, share: Share, call: Call[Any]) -> None:
        self.owner = call.owner
        self._remedy = "; fewer --workers need less" if share.neighbours else ""
        self._timed_out = False
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the process
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-X", "faulthandler", "-m", "harness.execution.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=_environment(share, call.backend) | {"HARNESS_CACHE": str(call.cache)},
            cwd=call.folder if call.folder.is_dir() else None,
            # Ctrl-C reaches the coordinator alone, which ends the group. In a session of its own,
            # Linux would schedule it far worse beside a busy program.
            process_group=0,
        )

    def run[R](self, call: Call[R], on_images: OnImages | None) -> Reply[R]:
        assert self._process.stdin
        assert self._process.stdout
        timer = threading.Timer(call.timeout or 0, self._time_out)
        if call.timeout is not None:
            timer.start()
        try:
            self._process.stdin.write(pickle.dumps(call.task))
            self._process.stdin.flush()
            while (answer := pickle.load(self._process.stdout))[0] == "images":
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
        size = os.fstat(self._log.fileno()).st_size
        tail = os.pread(self._log.fileno(), _LOG_TAIL, max(0, size - _LOG_TAIL))
        return tail.decode(errors="replace")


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
