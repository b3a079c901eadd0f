"""The hardware at hand, found without importing torch where that is possible."""

import os
import platform
import re
import shutil
import sys
from functools import cache
from pathlib import Path

from harness.common.errors import InputError
from harness.common.threads import cpu_count


@cache
def _cpu_info() -> dict[str, str]:
    if sys.platform != "linux":
        return {}
    first_core = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    return dict(re.findall(r"(?m)^(.+?)\s*: (.*)$", first_core))


def cpu_name() -> str:
    return _cpu_info().get("model name") or platform.machine()


def find_devices(requested: str) -> list[str]:
    """The devices to use, each `cpu`, `mps` or `cuda:N`. `auto` and `cuda` take every GPU."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", requested):
        raise InputError(f"--device takes auto, cpu, cuda, cuda:N or mps, not '{requested}'.")
    may_have_gpu = sys.platform == "darwin" or shutil.which("nvidia-smi")
    if requested == "cpu" or (requested == "auto" and not may_have_gpu):
        return ["cpu"]
    import torch

    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present = [*gpus, "mps", "cpu"] if torch.backends.mps.is_available() else [*gpus, "cpu"]
    if requested == "auto" or (requested == "cuda" and gpus):
        return gpus or present[:1]
    if requested not in present:
        raise InputError(f"There is no device '{requested}' here. Present: {', '.join(present)}.")
    return [requested]


def describe_device(device: str) -> str:
    if device.startswith("cuda"):
        import torch

        return torch.cuda.get_device_name(device)
    if device == "mps":
        return f"Apple MPS ({cpu_name()})"
    threads = os.environ.get("OMP_NUM_THREADS") or cpu_count()
    return f"{cpu_name()}, {threads} {'thread' if str(threads) == '1' else 'threads'}"


def has_bfloat16(device: str) -> bool:
    if device.startswith("cuda"):
        import torch

        return torch.cuda.get_device_capability(device) >= (8, 0)
    flags = _cpu_info().get("flags", "").split()
    return device == "cpu" and ("avx512_bf16" in flags or "amx_bf16" in flags)


def peak_memory() -> int:
    """This process's highest resident memory so far, in bytes."""
    if sys.platform == "linux":  # getrusage would include the parent's peak.
        status = Path("/proc/self/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
