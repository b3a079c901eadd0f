"""What earlier releases stored opens whole. The release of its format wrote each sample."""

import json
import shutil
import tarfile
import tomllib

import numpy as np
import pytest

import harness
from harness.api.model_worker import plugin_of
from harness.api.models import read_images, read_saved_model
from harness.experiment.saved_model import MODEL_FORMAT
from harness.experiment.tasks.predict import Predict
from harness.heads import Estimator
from harness.plugin.discovery import select
from harness.results import store
from harness.results.records import FORMAT
from tests.formats.skeletons import flesh_out
from tests.helpers import ALL, ROOT, read_csv, write_chests

SAMPLES = ROOT / "tests" / "formats"
PHANTOM = SAMPLES / "models-1" / "phantom.png"
SKELETONS = json.loads((SAMPLES / "skeletons-1.json").read_text())
"""Each method's probabilities for the phantom, as format 1's release gave them."""


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_result_of_each_format_opens_whole(cli, version):
    shutil.copytree(SAMPLES / f"results-{version}", "results")
    before = {path: path.read_bytes() for path in cli.folder.glob("results/*/*/*")}
    (row,) = harness.leaderboard()
    lines = read_csv((cli.folder / row["predictions"]).read_text())
    assert row["accuracy"] == sum(line["label"] == line["predicted"] for line in lines) / len(lines)
    assert row["external"]["patches"]["n_test"] > 0
    assert row["command"].startswith("harness run --method thumbnail --dataset demo --budget smoke")
    assert len(harness.trials("thumbnail")[0][0].trials) == 4
    assert not harness.verify().problems
    assert before == {path: path.read_bytes() for path in cli.folder.glob("results/*/*/*")}


def test_format_1_gives_back_every_command_and_label_that_it_stored():
    records = [*SAMPLES.glob("options-1/*/*/*.json"), *SAMPLES.glob("results-1/*/*/*.json")]
    assert len(records) > 4
    for path in records:
        old, stored = json.loads(path.read_text()), store.load(path)
        experiment = stored.result.experiment
        words = [word for word in old["command"].split() if word != "--published" or old["variant"]]
        assert sorted(experiment.command.split()) == sorted(words)
        assert (experiment.method, experiment.variant) == (old["method"], old["variant"])
        assert store.result_path(ROOT, stored.result).parts[-3:] == path.parts[-3:]


@pytest.mark.parametrize(
    "sample",
    sorted(SAMPLES.glob("models-*/*/model.json")),
    ids=lambda path: "/".join(path.parts[-3:-1]),
)
def test_a_stored_model_of_each_format_gives_its_stored_probabilities(cli, sample):
    folder = sample.parent
    if (folder / "plugin").is_dir():
        shutil.copytree(folder / "plugin", "methods")
    (expected,) = read_csv(folder.with_suffix(".csv").read_text())
    (row,) = harness.predict(folder, [PHANTOM])
    assert row["p_normal"] == pytest.approx(float(expected["p_normal"]), rel=1e-3)


def test_a_stored_model_of_attributes_gives_its_stored_probabilities(cli):
    with tarfile.open(SAMPLES / "models-3" / "attributes.tar.xz") as archive:
        archive.extractall(cli.folder, filter="data")
    harness.evaluate(
        "attributes", write_chests(cli.folder / "new", 4, "lesion", seed=1), predictions="p.csv"
    )
    now, stored = (
        [float(line["p_normal"]) for line in read_csv(path.read_text())]
        for path in (cli.folder / "p.csv", SAMPLES / "models-3" / "attributes.csv")
    )
    assert now == pytest.approx(stored, abs=2e-6)


def test_classifiers_that_an_older_scikit_learn_saved_keep_their_answers(tmp_path):
    """Version 1.9 fitted and saved each, and gave its probabilities for these pixels."""

    class Saved(Estimator):
        build, trusted = None, ("sklearn.calibration._TemperatureScaling",)

    with tarfile.open(SAMPLES / "classifiers-1.9.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    pixels = np.random.RandomState(0).randint(0, 256, (30, 2, 2)).astype(np.uint8)
    folders = list(tmp_path.glob("*/*"))
    assert len(folders) == 28
    for folder in folders:
        now = Saved().load(folder, None).predict(pixels)
        assert now == pytest.approx(np.load(folder / "probabilities.npy"), abs=1e-6), folder.name


def test_every_format_and_released_method_has_a_sample():
    assert all((SAMPLES / f"models-{n}").is_dir() for n in range(1, MODEL_FORMAT + 1))
    sampled = {*SKELETONS, *(path.stem for path in SAMPLES.glob("models-*/*.csv"))}
    assert sampled >= {*ALL, "reference"}


@pytest.mark.parametrize("method", SKELETONS)
def test_a_format_1_model_of_each_built_in_method_keeps_its_answers(tmp_path, method):
    """It is rebuilt from today's plugin, and records neither its layers nor its normalisation."""
    with tarfile.open(SAMPLES / "skeletons-1.tar.xz") as archive:
        name = method.replace(":", "--")
        archive.extractall(
            tmp_path, [m for m in archive if m.name.split("/")[0] == name], filter="data"
        )
    flesh_out(folder := tmp_path / name)
    saved = read_saved_model(folder)
    (answer,) = Predict(plugin_of(saved, folder), saved, read_images([PHANTOM], saved.size)).run()
    shutil.rmtree(folder)
    assert answer == pytest.approx(SKELETONS[method], rel=3e-4)


def test_the_released_digests_are_those_of_the_built_in_plugins():
    """If one differs, make sure that its samples above still pass, and then change its line."""
    listed = {
        each["name"].replace("NAME", "x") for each in harness.list_methods() if not each["problem"]
    }
    present = {plugin.path.stem: plugin.code_digest for plugin in select(sorted(listed))}
    released = tomllib.loads((ROOT / "methods" / "released.toml").read_text())
    assert released == {name: present.get(name) for name in released}


def test_a_later_format_is_refused_with_the_remedy_and_never_replaced(cli, patches):
    (row,) = harness.run("majority", patches).rows
    path = (cli.folder / row["predictions"]).with_suffix(".json")
    path.write_text(later := path.read_text().replace(f'"format": {FORMAT}', '"format": 99'))
    assert "upgrade cxr-harness" in cli("leaderboard", code=1).stderr
    assert "upgrade cxr-harness" in cli(f"run --method majority --dataset {patches}", code=2).stderr
    assert path.read_text() == later
