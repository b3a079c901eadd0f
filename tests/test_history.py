"""After any sequence of runs, edits, failures and kills, each lookup gives the newest result."""

import random
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pytest

import harness
from harness.results.lookup import find_row
from harness.results.tables import read_results
from tests.helpers import write_classes, write_textures
from tests.test_keeping import files_in
from tests.test_lookup import NAMES, swap

STEPS = 22
PLUGIN = """
import os
import numpy as np
from harness.plugin import *
from _helper import CODE

class Constant(Model):
    def __init__(self, p):
        self.p = p
    def predict(self, inputs):
        return np.tile([self.p, 1 - self.p], (len(inputs), 1))
    def save(self, folder):
        (folder / "p").write_text(str(self.p))

class Stamp(Stage):
    "Its answer spells out the code, the file and the setting that fitted it."
    space = {"digit": Integer(1, 9, default=1)}
    def fit(self, job):
        assert not os.path.exists("broken")
        return Constant(float(f"0.{CODE}{open('start').read()}{job.settings['digit']}"))
    def load(self, folder, setup):
        return Constant(float((folder / "p").read_text()))

method = Method(Input(8, min_size=8), Stamp())
"""
DYING = """
import os, sys
import harness

left = int(sys.argv[1])

def die(event, arguments):
    global left
    is_change = event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir")
    is_change |= event == "open" and "w" in str(arguments[1])
    if is_change and "results/" in str(arguments[0]):
        if (left := left - 1) < 0:
            os.kill(os.getpid(), 9)

sys.addaudithook(die)
harness.run(**eval(sys.argv[2]))
"""
"""A run that is killed just before its nth change to results/."""


@dataclass(frozen=True)
class Asked:
    site: str
    digit: int
    seed: int

    def stored(self, results):
        """What its lookup gives: the stamp, whether the data was swapped, and the external sets."""
        which = harness.Which(f"{self.site}/data", seed=self.seed, settings={"digit": self.digit})
        try:
            row = find_row(results, "mine", which)
        except harness.InputError:
            return None, []
        predictions = row.predictions
        is_swapped = predictions.paths[0].split("/")[1][0] == "1"
        facts = (f"{predictions.probabilities[0, 0]:.3f}", is_swapped, set(row.external))
        return facts, sorted(row.stored.path.parent.glob(f"{row.stored.path.stem}.*"))


@dataclass
class World:
    cli: object
    code: int = 1
    start: int = 1
    swapped: set = field(default_factory=set)
    expected: dict = field(default_factory=dict)

    def edit(self, kind, rng):
        if kind == "data":
            swap(self.cli.folder / (site := rng.choice("ab")) / "data")
            self.swapped ^= {site}
        elif kind in ("code", "start"):
            setattr(self, kind, getattr(self, kind) % 3 + 1)
        self.cli.write("methods/_helper.py", f"CODE = {self.code}  # {rng.random()}")
        self.cli.write("start", str(self.start))

    def run(self, asked, kind, rng):
        external = {"other"} if rng.random() < 0.3 else set()
        options = {"method": "mine", "dataset": f"{asked.site}/data", "seed": asked.seed}
        options |= {"settings": {"digit": asked.digit}, "external": [*external]}
        old = self.expected.get(asked)
        stamp = f"0.{self.code}{self.start}{asked.digit}"
        new = (stamp, asked.site in self.swapped, external | (old[2] if old else set()))
        if kind == "kill":
            line = [sys.executable, "-c", DYING, str(rng.randrange(12)), repr(options)]
            ended = subprocess.run(line, capture_output=True).returncode == 0
            allowed = [new] if ended else [old, new]
        else:
            broken = self.cli.write("broken" if kind == "fail" else "sound", "")
            failed = harness.run(**options).failed
            broken.unlink()
            assert kind == "fail" or not failed
            allowed = [old] if failed else [new]
        self.expected[asked], _ = asked.stored(results := read_results(Path()))
        assert self.expected[asked] in allowed
        return results


@pytest.mark.parametrize("seed", range(2))
def test_each_lookup_gives_the_newest_result_and_nothing_else_changes(cli, seed):
    rng, world = random.Random(seed), World(cli)
    cli.write("methods/mine.py", PLUGIN), write_textures(cli.folder / "other", 2)
    write_classes(cli.folder / "a/data", 10, NAMES), write_classes(cli.folder / "b/data", 11, NAMES)
    theirs = [cli.write(n, "mine") for n in ("leaderboard.md", "results/data/x/metrics.json")]
    experiments = [Asked("a", 1, 0), Asked("b", 1, 0), Asked("a", 2, 0), Asked("a", 1, 1)]
    world.edit("comment", rng)
    results = read_results(Path())
    for _ in range(STEPS):
        if rng.random() < 0.7:
            world.edit(rng.choice(["data", "data", "code", "start", "comment"]), rng)
        asked, before = rng.choice(experiments), files_in(cli.folder / "results")
        others = {each: each.stored(results) for each in experiments if each != asked}
        results = world.run(asked, rng.choice(["run", "run", "fail", "kill"]), rng)
        for each, (facts, files) in others.items():
            assert each.stored(results) == (facts, files)
            assert facts == world.expected.get(each)
            assert all(file.read_bytes() == before[file.absolute()] for file in files)
        assert [path.read_text() for path in theirs] == ["mine", "mine"]
        assert not results.damaged
    harness.leaderboard()
    assert not harness.verify().problems
