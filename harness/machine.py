"""The hardware at hand, found without importing torch where that is possible."""

import os
import platform
import re
import shutil
import sys
from functools import cache
from pathlib import Path

from harness.errors import InputError


def cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@cache
def _cpu_info() -> dict[str, str]:
    if sys.platform != "linux":
        return {}
    first_core = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    return dict(re.findall(r"(?m)^(.+?)\s*: (.*)$", first_core))


def cpu_name() -> str:
    return _cpu_info().get("model name") or platform.machine()


def cpu_has_bfloat16() -> bool:
    return not {"avx512_bf16", "amx_bf16"}.isdisjoint(_cpu_info().get("flags", "").split())


def resolve_device(requested: str) -> str:
    """`cpu`, `mps` or `cuda:N`, checked to exist."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", requested):
        raise InputError(f"--device takes auto, cpu, cuda, cuda:N or mps, not '{requested}'.")
    may_have_gpu = sys.platform == "darwin" or shutil.which("nvidia-smi")
    if requested == "cpu" or (requested == "auto" and not may_have_gpu):
        return "cpu"
    import torch

    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    device = {"auto": present[0], "cuda": "cuda:0"}.get(requested, requested)
    if device not in present:
        raise InputError(f"There is no device '{requested}' here. Present: {', '.join(present)}.")
    return device


def describe_device(device: str) -> str:
    if device.startswith("cuda"):
        import torch

        return torch.cuda.get_device_name(device)
    if device == "mps":
        return f"Apple MPS ({cpu_name()})"
    threads = os.environ.get("OMP_NUM_THREADS") or cpu_count()
    return f"{cpu_name()}, {threads} threads"


def resolve_precision(requested: str, device: str) -> str:
    """The type that networks compute in: bfloat16 where the hardware has it."""
    if requested not in ("auto", "float32", "bfloat16"):
        raise InputError(f"--precision takes auto, float32 or bfloat16, not '{requested}'.")
    if requested != "auto":
        return requested
    if device.startswith("cuda"):
        import torch

        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = device == "cpu" and cpu_has_bfloat16()
    return "bfloat16" if native else "float32"


def peak_memory() -> int:
    """This process's highest resident memory so far, in bytes."""
    if sys.platform == "linux":  # getrusage would include the parent's peak.
        status = Path("/proc/self/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
