"""Us beside each peer. Ratios are printed at the end; no time is asserted."""

import os
import shutil
from collections import defaultdict
from importlib.util import find_spec
from itertools import cycle, islice

import numpy as np
import pytest

import harness
from harness.execution.devices import find_devices, has_bfloat16
from harness.execution.process import WORKER_DEFAULTS
from harness.storage.versions import versions
from tests.benchmarks.conftest import FACTS, MEASURED
from tests.benchmarks.networks import NETWORKS
from tests.benchmarks.searches import fitted

FOUND = find_devices(os.environ.get("GPU_CHECK_DEVICE", "auto"))[0]
DEVICE = FOUND.partition(":")[0]
PRECISIONS = ["float32", "bfloat16"] if has_bfloat16(FOUND) else ["float32"]
EPOCH_IMAGES = {"CovidNet": 128, "EfficientNet-B0": 96, "MobileNetV2": 96, "SQNet": 288}
NEEDS = {
    "CovidNet": ("sklearn", "xxhash"),
    "Bayesian CNN": ("scipy", "h5py", "rich", "ml_dtypes"),
    **dict.fromkeys(("EfficientNet-B0", "MobileNetV2"), ("sklearn", "xxhash", "timm", "cv2")),
}
"""What a machine with only torch and the GPU bundle may lack."""
OF_SMALLEST = ("SQNet", "Bayesian CNN")
SIDES = {"ours": True, "peer": False}
RESULTS = defaultdict(dict)


@pytest.fixture(scope="session")
def class_folders(real_data, tmp_path_factory):
    """Makes a folder of covidx images, as even as they allow, with a small official test part."""
    dataset, by_class = harness.get_data("covidx"), defaultdict(list)
    for sample in dataset.samples:
        by_class[sample.label.replace("bacterial", "viral")].append(sample.path)
    turns = sorted(
        (turn, label, path) for label, paths in by_class.items() for turn, path in enumerate(paths)
    )

    def make(count):
        folder = tmp_path_factory.mktemp("images")
        for number, (_, label, path) in enumerate(islice(cycle(turns), count + 3)):
            target = folder / ("test" if number < 3 else "train") / label / f"{number}.jpg"
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(dataset.root / path, target)
        return folder

    return make


@pytest.fixture
def where(network, class_folders, smallest):
    if smallest and network not in OF_SMALLEST:
        pytest.skip("the smallest size takes one network of each library")
    if lacking := [name for name in NEEDS.get(network, ()) if not find_spec(name)]:
        pytest.skip(f"needs {', '.join(lacking)}")
    count = 36 if smallest else EPOCH_IMAGES.get(network, 256) * (16 if DEVICE == "cuda" else 1)
    folder = str(class_folders(count) / "train")
    RESULTS["images"][network] = count
    return {
        "network": network,
        "folder": folder,
        "device": DEVICE,
        "size": 32 if smallest else None,
    }


def backend(is_ours):
    return {
        "KERAS_BACKEND": "torch"
        if is_ours or not versions("tensorflow", "tensorflow-cpu")
        else "tensorflow"
    }


def require_tensorflow(network):
    if network == "Bayesian CNN" and backend(False) == backend(True):
        pytest.skip("its scripts need TensorFlow")


@pytest.mark.parametrize("side", [*PRECISIONS, "plain", "eager"])
@pytest.mark.parametrize("network", NETWORKS)
def test_training_epoch(measure, where, network, side):
    if side in PRECISIONS:
        measure("epoch", network, f"ours, {side}", "networks.our_epoch", precision=side, **where)
    else:
        require_tensorflow(network)
        measure(
            "epoch",
            network,
            f"{side} script",
            "networks.script_epoch",
            env=backend(False),
            tuned=side == "eager",
            **where,
        )


@pytest.mark.parametrize(
    ("network", "settings"), [*((name, {}) for name in NETWORKS), ("Bayesian CNN", {"depth": 2})]
)
def test_gain_of_each_speed_up(measure, where, network, settings):
    """At the Bayesian CNN's own depth of 1, every batch norm is in a pooled block."""
    where |= {"device": "cpu", "size": where["size"] or 128, "settings": settings}
    case = f"{network} {settings or ''}".strip()
    for precision, gains in measure("speed-ups", case, "all", "speedups.gains", 1, **where).items():
        listed = ", ".join(f"{name} {gain:.2f}x" for name, gain in gains.items())
        FACTS.append(f"{case} at {where['size']} px, {precision}: {listed}")
        assert min(gains.values()) > 0


def test_share_of_the_matrix_peak(measure, class_folders):
    folder = str(class_folders(6) / "train")
    operations, peaks = measure(
        "matrix products", "", "all", "networks.peaks", 1, folder=folder, device=DEVICE
    )
    FACTS.append(
        "Peak: " + ", ".join(f"{rate / 1e9:.0f} GFLOP/s in {name}" for name, rate in peaks.items())
    )
    for network, images in RESULTS["images"].items():
        for name, peak in peaks.items():
            if seconds := MEASURED.get(("epoch", network), {}).get(f"ours, {name}"):
                share = operations[network] * images / seconds / peak
                FACTS.append(
                    f"{network}, {name}: {images / seconds:.0f} images/s, {share:.0%} of the peak"
                )
    assert min(operations.values()) > 1e8


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("batch", [64, 1])
@pytest.mark.parametrize("network", NETWORKS)
def test_inference(measure, where, network, batch, side, smallest):
    if smallest and batch == 1:
        pytest.skip("the smallest size takes one batch size")
    if not (ours := SIDES[side]):
        require_tensorflow(network)
    measure(
        f"inference, batch {batch}",
        network,
        side,
        "networks.inference",
        env=backend(ours),
        ours=ours,
        batch=batch,
        **where,
    )


@pytest.mark.parametrize("side", ["ours", "ours, screened", "Optuna", "Optuna, compiled"])
@pytest.mark.parametrize("seed", range(3))
def test_search(measure, class_folders, cli, smallest, seed, side):
    is_compiled, is_screened = side.endswith("compiled"), side.endswith("screened")
    if (is_compiled and seed) or (smallest and (seed or is_compiled or is_screened)):
        pytest.skip("one seed and one variant are enough here")
    sizes = (2, 2, 2, 32, 32) if smallest else (30, 4, 8, 512, 128)
    names = ("trials", "trial_epochs", "epochs", "images_per_epoch", "resolution")
    counts, folder = (
        dict(zip(names, sizes, strict=True)),
        str(class_folders(60 if smallest else 900)),
    )
    scale = {"trial_scale": 50 if is_screened else 100}
    options = {"folder": folder, "seed": seed, "counts": counts | scale}
    is_ours = side.startswith("ours")
    function, more = ("ours", {}) if is_ours else ("with_optuna", {"compiled": is_compiled})
    winner = measure(
        "search",
        f"seed {seed}",
        side,
        f"searches.{function}",
        1,
        WORKER_DEFAULTS,
        **options,
        **more,
    )
    # One trainer fits both winners, so that only the settings differ.
    loss = min(fitted(folder, seed, counts | winner).fit.losses)
    FACTS.append(
        f"Search, seed {seed}, {side}: the winner's fit has a validation loss of {loss:.3f}"
    )
    assert 0 < loss < 20


@pytest.fixture(scope="session")
def features(tmp_path_factory):
    return tmp_path_factory.mktemp("features") / "features.npz"


def test_feature_extraction(measure, features, smallest):
    measure(
        "features for the heads",
        "",
        "all",
        "heads.extract",
        1,
        path=str(features),
        rows=90 if smallest else 4500,
        size=64,
    )
    assert np.load(features)["fused"].shape[1] == 1422


@pytest.mark.parametrize("side", SIDES)
def test_fusions_five_svms(measure, features, side):
    rounds = 3 if SIDES[side] else 1
    RESULTS["svm"][side] = measure(
        "five SVM heads", "", side, "heads.five_svms", rounds, ours=SIDES[side], path=str(features)
    )
    if len(RESULTS["svm"]) == 2:
        apart = np.abs(np.subtract(*RESULTS["svm"].values())).max()
        FACTS.append(f"The SVMs' decision values differ by at most {apart:.2g}")
        assert apart < 0.01


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("head", ["KNN", "SVM"])
def test_head_search(measure, features, smallest, head, side):
    measure(
        "head search",
        head,
        side,
        "heads.head_search",
        3 if SIDES[side] else 1,
        env=WORKER_DEFAULTS,
        ours=SIDES[side],
        path=str(features),
        head=head,
        trials=3 if smallest else 30,
    )


@pytest.mark.parametrize("side", SIDES)
def test_first_decoding(measure, real_data, side):
    assert (
        measure(
            "decoding",
            "originals",
            side,
            "files.decoding",
            15,
            ours=SIDES[side],
            folder=str(real_data / "originals"),
        )
        == 28
    )


@pytest.mark.parametrize("side", [*SIDES, "SIFT script"])
def test_duplicates(measure, real_data, smallest, side):
    folders = [
        str(real_data / name) for name in (["hannover"] if smallest else ["covidx", "radiography"])
    ]
    function, options = (
        ("duplicates", {"ours": SIDES[side]}) if side in SIDES else ("copies_by_keypoints", {})
    )
    found = measure("duplicates", "", side, f"files.{function}", 1, folders=folders, **options)
    FACTS.append(f"Duplicates, {side}: {found} images have a copy")


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("words", ["--help", "list"])
def test_start_up(measure, words, side):
    measure(
        "start-up",
        words,
        side,
        "files.command",
        7,
        line=f"-m harness {words}" if SIDES[side] else "-c 'import torch'",
    )


def test_a_fully_cached_run(measure, smallest):
    line = (
        f"-m harness run --method {'majority' if smallest else 'all'} --dataset covidx --budget "
        "smoke"
    )
    measure("cached run", "covidx", "ours", "files.command", line=line)


@pytest.mark.parametrize("first_time", [True, False])
def test_leaderboard(measure, smallest, first_time):
    case, sizes = "first time" if first_time else "again", (3, 1) if smallest else (2000, 100)
    options = {"count": sizes[0], "tables": sizes[1], "warm": not first_time}
    measure("leaderboard of 2,000 results", case, "ours", "files.many_results", 1, **options)


@pytest.mark.parametrize("where_run", ["local pool", "Dask"])
def test_overhead_of_jobs(measure, where_run):
    measure("33 idle jobs", where_run, "ours", "files.jobs", cluster=where_run == "Dask")
