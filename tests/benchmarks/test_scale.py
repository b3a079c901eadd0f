"""Time and private memory on generated sets of the usual size and of ten times that."""

import subprocess
import time
from contextlib import suppress

import psutil
import pytest

from harness.data.cards import Phantoms
from harness.data.phantoms import write_phantoms
from tests.benchmarks.conftest import FACTS

COMMANDS = (
    "data check set",
    "data split set",
    "run --method bayes-squeezenet,thumbnail --dataset set --budget smoke",
)


def private_bytes(process):
    """Of the process and its workers: what is resident, less what is mapped from files."""
    total = 0
    with suppress(psutil.Error):
        for each in (process, *process.children(recursive=True)):
            memory = each.memory_info()
            total += memory.rss - getattr(memory, "shared", 0)
    return total


def time_and_memory(cli, line, output=subprocess.DEVNULL):
    began, peak = time.perf_counter(), 0
    with cli.start(line, stdout=output, stderr=None) as process:
        watched = psutil.Process(process.pid)
        while process.poll() is None:
            peak = max(peak, private_bytes(watched))
            time.sleep(0.05)
    assert process.returncode == 0
    return time.perf_counter() - began, peak


@pytest.mark.parametrize("images", [6000, 60_000])
def test_private_memory_stays_under_3_gb(cli, real_weights, smallest, images):
    if smallest and images > 6000:
        pytest.skip("the smallest size takes one set")
    (cli.folder / "set").mkdir()
    patients = dict.fromkeys(("COVID-19", "normal", "viral"), 20 if smallest else images // 6)
    write_phantoms(cli.folder / "set", Phantoms(patients=patients, size=64, seed=1))
    for line in COMMANDS:
        seconds, peak = time_and_memory(cli, line)
        FACTS.append(f"{images:,} images, {line}: {seconds:.1f} s, {peak / 1e9:.2f} GB")
        assert 0 < peak < 3e9
