"""What a worker measures with: its device, its clock, and its line to the progress bar."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.execution.devices import cpu_description

DEVICE = os.environ.get("HARNESS_WORKER_DEVICE", "cpu")
DEVICE_NAME = os.environ.get("HARNESS_WORKER_DEVICE_NAME", "cpu")
report_images: Callable[[int], None] = lambda count: None  # noqa: E731 - the worker replaces it
left_with_parent = 0
"""Bytes of library code that a forked worker would hold if it had made its own imports."""


@dataclass
class Stopwatch:
    seconds: float = 0.0


@contextmanager
def timed() -> Iterator[Stopwatch]:
    """Wall time, with the work that is queued on a GPU finished at both ends."""
    watch, torch = Stopwatch(), sys.modules.get("torch")
    if torch and DEVICE == "cuda":
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda.synchronize()
        start.record()
        yield watch
        end.record()
        end.synchronize()
        watch.seconds = start.elapsed_time(end) / 1000
        return
    synchronise = torch.mps.synchronize if torch and DEVICE == "mps" else lambda: None
    synchronise()
    began = time.perf_counter()
    yield watch
    synchronise()
    watch.seconds = time.perf_counter() - began


def device_name(uses_gpu: bool) -> str:
    return DEVICE_NAME if uses_gpu else cpu_description()


def peak_memory() -> int:
    """This process's highest resident memory so far, in bytes."""
    if sys.platform == "linux":  # getrusage would include the parent's peak.
        return memory_status("VmHWM") + left_with_parent
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def memory_status(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) * 1024


def peak_gpu_memory() -> int:
    torch = sys.modules.get("torch")
    return torch.cuda.max_memory_allocated() if torch and DEVICE == "cuda" else 0
