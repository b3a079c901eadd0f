"""Whole runs from a cold cache: beside the first release, and beside a busy process."""

import json
import os
import shutil
import subprocess
import sys
import time
from statistics import fmean

import pytest

import harness
from tests.benchmarks.conftest import FACTS, MEASURED
from tests.helpers import ROOT

FIRST_RELEASE = "8ff2f8b"


@pytest.fixture
def timed(cli, real_data, real_weights, smallest):
    """Time Python with these words, in a folder of the side's own."""

    def timed(work, case, side, words, **variables):
        (folder := cli.folder / side).mkdir()
        environment = os.environ | {"HARNESS_CACHE": str(folder / "cache")} | variables
        began = time.perf_counter()
        with (folder / "log").open("w") as log:
            subprocess.run(
                [sys.executable, *words],
                cwd=folder,
                env=environment,
                check=True,
                stdout=log,
                stderr=log,
            )
        if not smallest:
            MEASURED[work, case][side] = time.perf_counter() - began
        return [json.loads(path.read_text()) for path in sorted(folder.glob("results/*/*/*.json"))]

    return timed


@pytest.mark.parametrize("seed", range(3))
def test_one_fold_of_all_methods(timed, cli, smallest, seed):
    if smallest:
        pytest.skip("the first release's code needs the whole git history")
    archive = subprocess.run(
        ["git", "archive", FIRST_RELEASE], cwd=ROOT, check=True, capture_output=True
    )
    (code := cli.folder / "code").mkdir()
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=code, check=True)
    part_of = {row["path"]: row["split"] for row in harness.split("covidx", seed=seed)}
    in_order = {each.path: part_of[each.path] for each in harness.get_data("covidx").samples}
    split = cli.write("split.json", json.dumps(in_order))
    line, case = (
        f"run --method all --dataset covidx --folds 1 --seed {seed}".split(),
        f"seed {seed}",
    )
    script = ROOT / "tests" / "benchmarks" / "first_release.py"
    for side, words, path in (
        ("ours", ["-m", "harness"], ROOT),
        (FIRST_RELEASE, ["-P", script, split], code),
    ):
        records = timed("one fold of all", case, side, [*words, *line], PYTHONPATH=str(path))
        losses = [
            min(r["folds"][0]["stages"][-1]["fit"]["losses"])
            for r in records
            if not r.get("baseline")
        ]
        FACTS.append(f"All methods, {case}, {side}: mean validation loss {fmean(losses):.3f}")
        assert len(losses) == 8


def test_make_demo_on_a_fresh_clone(cli, smallest):
    """pip's cache of downloads should be warm, or the side that comes first pays for both."""
    if smallest:
        pytest.skip("it installs torch twice")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    for side, commit in (("ours", "HEAD"), (FIRST_RELEASE, FIRST_RELEASE)):
        subprocess.run(["git", "clone", "-q", ROOT, side], check=True)
        subprocess.run(["git", "checkout", "-q", commit], cwd=side, check=True)
        own, began = {"HARNESS_CACHE": str(cli.folder / f"{side}-cache")}, time.perf_counter()
        line = ["make", "demo", f"PYTHON={sys.executable}"]
        subprocess.run(line, cwd=side, env=environment | own, check=True, capture_output=True)
        MEASURED["make demo", ""][side] = time.perf_counter() - began
        files = [p for p in (cli.folder / side / ".venv").rglob("*") if p.is_file()]
        others = [p for p in files if not {"torch", "nvidia", "triton", "cuda"} & set(p.parts)]
        whole, rest = (sum(p.stat().st_size for p in each) / 1e9 for each in (files, others))
        FACTS.append(f"make demo, {side}: {whole:.1f} GB, of which {rest:.2f} are not torch's")
        assert (cli.folder / side / ".demo" / "leaderboard.md").is_file()
        shutil.rmtree(side)


def test_a_run_beside_a_busy_process(timed, smallest):
    method = "majority" if smallest else "sqnet"
    words = f"-m harness run --method {method} --dataset demo --budget smoke".split()
    (alone,) = timed("a smoke run", method, "ours, alone", words)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            (beside,) = timed("a smoke run", method, "beside a busy process", words)
        finally:
            busy.kill()
    assert alone["files"] == beside["files"]
