"""Decoding, duplicates and whole commands."""

import itertools
import os
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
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


def copies_by_keypoints(folders):
    """The usual recipe for changed copies, as a careful script would run it on all cores."""
    import cv2
    import faiss

    cv2.setNumThreads(1)
    paths = [
        p for folder in folders for p in Path(folder).rglob("*") if p.suffix.lower() in SUFFIXES
    ]

    def describe(path):
        image = cv2.resize(cv2.imread(str(path), 0), (224, 224), interpolation=cv2.INTER_AREA)
        sift = cv2.SIFT.create(200, contrastThreshold=0.01)
        found, vectors = sift.detectAndCompute(cv2.createCLAHE().apply(image), None)
        return (
            image,
            np.float32([k.pt for k in found]),
            np.sqrt(vectors / vectors.sum(1, keepdims=True)),
        )

    def detail(image):
        return np.subtract(*(cv2.GaussianBlur(np.float32(image), (0, 0), s) for s in (1.5, 6)))

    def is_copy(one, other):
        matches = cv2.BFMatcher(crossCheck=True).match(one[2], other[2])
        here, there = one[1][[m.queryIdx for m in matches]], other[1][[m.trainIdx for m in matches]]
        affine, fits = (
            cv2.estimateAffine2D(here, there, maxIters=300) if len(here) > 6 else (None, 0)
        )
        if affine is None or fits.sum() < 7:
            return False
        shared = cv2.warpAffine(np.ones_like(one[0]), affine, (224, 224)) > 0
        moved = cv2.warpAffine(detail(one[0]), affine, (224, 224))
        return (
            shared.mean() > 0.2 and np.corrcoef(moved[shared], detail(other[0])[shared])[0, 1] > 0.9
        )

    def run():
        images = list(map_in_threads(describe, paths))
        vectors = np.concatenate([image[2] for image in images])
        owners = np.repeat(np.arange(len(images)), [len(image[2]) for image in images])
        index = faiss.index_factory(128, f"PCAR64,IVF{int(len(vectors) ** 0.5)},PQ32x4fs")
        index.train(vectors[:: 1 + len(vectors) // 50_000])
        index.add(vectors)
        faiss.extract_index_ivf(index).nprobe = 4
        hits = np.split(owners[index.search(vectors, 2)[1]], np.flatnonzero(np.diff(owners)) + 1)
        votes = (Counter(own[own != row].tolist()).most_common(3) for row, own in enumerate(hits))
        pairs = [(row, other) for row, best in enumerate(votes) for other, _ in best]
        checked = map_in_threads(lambda pair: is_copy(*(images[row] for row in pair)), pairs)
        return len(
            {row for pair, found in zip(pairs, checked, strict=True) if found for row in pair}
        )

    return run


def command(line, warm=True):
    words = [sys.executable, *shlex.split(line)]

    def run():
        subprocess.run(words, check=True, capture_output=True)

    if warm:
        run()
    return run


def many_results(count, tables, warm):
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
    return command("-m harness leaderboard", warm)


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
