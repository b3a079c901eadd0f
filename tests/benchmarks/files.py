"""Decoding, duplicates and whole commands."""

import itertools
import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from PIL import Image

import harness
from harness.common.threads import cpu_count, map_in_threads
from harness.data.images import SUFFIXES, decode
from harness.results import store


def decoding(ours, folder, size=224):
    paths = [path for path in sorted(Path(folder).iterdir()) if path.suffix.lower() in SUFFIXES]

    def plain(path):
        return np.asarray(
            Image.open(path).convert("L").resize((size, size), Image.Resampling.BILINEAR)
        )

    def run():
        if ours:
            return len(list(map_in_threads(lambda path: decode(path.read_bytes(), size), paths)))
        with ThreadPoolExecutor(cpu_count()) as pool:
            return len(list(pool.map(plain, paths)))

    return run


def duplicates(ours, folders):
    """Every pair within and between the folders, from nothing."""
    from cleanvision import Imagelab

    paths = [
        str(p)
        for folder in folders
        for p in Path(folder).rglob("*")
        if p.suffix.lower() in SUFFIXES
    ]

    def run():
        if not ours:
            lab = Imagelab(filepaths=paths, verbose=False)
            lab.find_issues({"near_duplicates": {}, "exact_duplicates": {}}, verbose=False)
            return int(lab.issues.filter(like="is_").any(axis=1).sum())
        os.environ["HARNESS_CACHE"] = tempfile.mkdtemp(dir=".")
        pairs = [(first, second) for i, first in enumerate(folders) for second in folders[i:]]
        found = ((a, b, harness.duplicates(a, None if a == b else b)) for a, b in pairs)
        return len(
            {
                item
                for a, b, rows in found
                for row in rows
                for item in ((a, row["a"]), (b, row["b"]))
            }
        )

    return run


def command(line, warm=True):
    words = [sys.executable, *shlex.split(line)]

    def run():
        subprocess.run(words, check=True, capture_output=True)

    if warm:
        run()
    return run


def many_results(count, tables):
    """`harness leaderboard` over copies of one real result, each with predictions of its own."""
    harness.run("thumbnail", "covidx", budget="smoke", out="one")
    (stored,), rng = store.load_all(Path("one/results"))[0], np.random.default_rng(0)
    for index in range(count):
        predictions = stored.read(store.TEST)
        predictions.probabilities[:] = (
            rng.dirichlet(np.ones(3), len(predictions)) * 0.45 + predictions.probabilities * 0.55
        ).round(6)
        predictions.predicted[:] = predictions.probabilities.argmax(1)
        experiment = replace(
            stored.result.experiment, method=f"method-{index}", seed=index % tables
        )
        result = replace(stored.result, experiment=experiment)
        store.save(Path(), result, {store.TEST: predictions.to_csv().encode()})
    return command("-m harness leaderboard")


def jobs(cluster):
    """A search whose trials do next to nothing, so that its time is the harness's own."""
    from tests.helpers import Cli

    Cli(Path.cwd()).plugin("idle")
    address = None
    if cluster:
        from distributed import LocalCluster

        local = LocalCluster(
            n_workers=1,
            threads_per_worker=1,
            host="127.0.0.1",
            processes=False,
            protocol="tcp://",
            dashboard_address=None,
        )
        address = local.scheduler_address
    counts, seeds = (
        {"trials": 30, "trial_epochs": 1, "epochs": 1, "images_per_epoch": 16},
        itertools.count(),
    )

    def run():
        assert not harness.run(
            "idle", "covidx", seed=next(seeds), settings=counts, cluster=address
        ).failed

    run()
    return run


def call(code):
    """An API call in a process that has made it once, so that its libraries are loaded."""

    def run():
        eval(code, {"harness": harness})

    run()
    return run
