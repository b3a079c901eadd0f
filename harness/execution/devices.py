"""The hardware at hand, found without importing torch."""

import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

import msgspec

from harness.common.errors import InputError, counted
from harness.common.threads import cpu_count

_PROBE_SECONDS = 300
_WORKER_MEMORY = 7 * 10**9
"""Twice the peak of the hungriest built-in method at the quick budget."""
_MEMORY_LIMITS = [
    Path("/sys/fs/cgroup", name) for name in ("memory.max", "memory/memory.limit_in_bytes")
]
"""A container's, under either version of control groups."""


class Gpu(msgspec.Struct, frozen=True):
    name: str = ""
    bfloat16: bool = False
    problem: str = ""


@cache
def _cpu_info() -> dict[str, str]:
    if sys.platform != "linux":
        return {}
    first_core = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    return dict(re.findall(r"(?m)^(.+?)\s*: (.*)$", first_core))


def cpu_name() -> str:
    return _cpu_info().get("model name") or platform.machine()


def cpu_threads() -> int:
    """How many a run may use, for all its workers together."""
    given = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return int(given) if given.isdecimal() and int(given) else cpu_count()


def cpu_description(threads: int = 0) -> str:
    return f"{cpu_name()}, {counted(threads or cpu_threads(), 'thread')}"


def threads_in(description: str) -> int | None:
    """Of a device that is described so; None for a GPU."""
    found = re.search(r"(\d+) threads?$", description)
    return int(found[1]) if found else None


def cpu_workers(most: int) -> int:
    """The most that fit in memory, and share the cores with at most a tenth left idle."""
    threads = cpu_threads()
    allowed = range(2, min(most, threads, cpu_count(), _memory() // _WORKER_MEMORY) + 1)
    return max((count for count in allowed if threads % count <= threads / 10), default=1)


def _memory() -> int:
    limits = [path.read_text().strip() for path in _MEMORY_LIMITS if path.is_file()]
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([installed, *(int(limit) for limit in limits if limit.isdecimal())])


def cpu_has_bfloat16() -> bool:
    return not {"avx512_bf16", "amx_bf16"}.isdisjoint(_cpu_info().get("flags", "").split())


def find_devices(requested: str, say: Callable[[str], None] = lambda message: None) -> list[str]:
    """The devices to use, each `cpu`, `mps` or `cuda:N`. `auto` and `cuda` take all that work."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", requested):
        raise InputError(f"--device takes auto, cpu, cuda, cuda:N or mps, not '{requested}'.")
    may_have_gpu = sys.platform == "darwin" or shutil.which("nvidia-smi")
    if requested == "cpu" or (requested == "auto" and not may_have_gpu):
        return ["cpu"]
    found = _gpus()
    wanted = {n: gpu for n, gpu in found.items() if requested in ("auto", n, n.partition(":")[0])}
    working = [name for name, gpu in wanted.items() if not gpu.problem]
    problems = [
        f"{name} cannot compute: {gpu.problem}" for name, gpu in wanted.items() if gpu.problem
    ]
    if not working and requested != "auto":
        present = ", ".join([*(name for name, gpu in found.items() if not gpu.problem), "cpu"])
        raise InputError(
            " ".join(
                [f"There is no working device '{requested}' here. Present: {present}.", *problems]
            )
        )
    for problem in problems:
        say(f"{problem} It is not used.")
    return working or ["cpu"]


def describe_device(device: str) -> str:
    return cpu_description() if device == "cpu" else _gpus()[device].name


def has_bfloat16(device: str) -> bool:
    return cpu_has_bfloat16() if device == "cpu" else _gpus()[device].bfloat16


def _gpus() -> dict[str, Gpu]:
    return _probe(os.environ.get("CUDA_VISIBLE_DEVICES"), os.environ.get("PYTHONPATH"))


@cache
def _probe(*environment: str | None) -> dict[str, Gpu]:
    """In a process of its own: a bad driver can crash it, and it leaves no memory on a GPU."""
    script = Path(__file__).with_name("gpu_probe.py")
    try:
        done = subprocess.run(
            [sys.executable, "-P", script], capture_output=True, timeout=_PROBE_SECONDS
        )
        return msgspec.json.decode(done.stdout.splitlines()[-1], type=dict[str, Gpu])
    except (subprocess.TimeoutExpired, IndexError, msgspec.DecodeError):
        device = "mps" if sys.platform == "darwin" else "cuda:0"
        return {device: Gpu(problem="PyTorch crashed or hung when it tried.")}
