"""`make gpu-check`: the GPU tests, timing checks and benchmarks, offline and with only torch."""

import argparse
import os
import subprocess
import sys
import time
import zipfile
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUNDLE = ROOT / ".gpu-bundle"
SPEED = "tests/benchmarks/test_speed.py"
PARTS = {
    "tests": ["tests/gpu/test_on_device.py"],
    "timing": ["tests/gpu/test_timing.py", "-rP"],
    "epochs": [f"{SPEED}::test_training_epoch"],
    "inference": [f"{SPEED}::test_inference"],
}


def unpack_missing_wheels():
    """Into a folder of the bundle's, and only those that this Python lacks."""
    site = BUNDLE / "site"
    for wheel in sorted((BUNDLE / "wheels").glob("*.whl")):
        if not list(metadata.Distribution.discover(name=wheel.name.partition("-")[0])):
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(site)
    return site


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--device", default="cuda", choices=["cuda", "mps", "cpu"])
    given = parser.parse_args()
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    if not (BUNDLE / "wheels").is_dir():
        parser.error(f"{BUNDLE} is missing. Run `make gpu-bundle` on a machine with a network")
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(unpack_missing_wheels())]),
        "GPU_CHECK_DEVICE": given.device,
        "HARNESS_DATA": str(BUNDLE / "data"),
        "HARNESS_WEIGHTS": str(BUNDLE),
        "HF_HUB_OFFLINE": "1",
        "NVIDIA_TF32_OVERRIDE": "0",
    }
    size = ["--smallest"] if given.device == "cpu" else []  # A rehearsal need not measure.
    failed = []
    for part in given.parts or PARTS:
        began, line = time.monotonic(), [sys.executable, "-m", "pytest", "-q", *size, *PARTS[part]]
        if subprocess.run(line, cwd=ROOT, env=environment).returncode:
            failed.append(part)
        print(f"The part '{part}' took {time.monotonic() - began:.0f} s.", flush=True)
    sys.exit(f"Failed: {', '.join(failed)}." if failed else 0)


if __name__ == "__main__":
    main()
