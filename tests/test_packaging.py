"""The wheel, used from outside the checkout, and the files that earlier releases stored."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

import harness
from harness.experiment.saved_model import MODEL_FORMAT
from harness.results import store
from harness.results.records import FORMAT
from tests.helpers import ROOT, read_csv

SAMPLES = ROOT / "tests" / "formats"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder],
        cwd=ROOT,
        check=True,
    )
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def test_the_wheel_installs_one_package(installed):
    assert {path.name.partition("-")[0] for path in installed.iterdir()} == {
        "harness",
        "cxr_harness",
    }


def test_the_checkout_does_not_shadow_another_datasets_package(tmp_path):
    (tmp_path / "datasets").mkdir()
    (tmp_path / "datasets" / "__init__.py").write_text("THEIRS = True")
    code = "import datasets; assert datasets.THEIRS"
    assert (
        subprocess.run(
            [sys.executable, "-c", code], cwd=ROOT, env=os.environ | {"PYTHONPATH": str(tmp_path)}
        ).returncode
        == 0
    )


def test_the_wheel_runs_audits_and_shows_its_published_scores_apart(installed, cli):
    env = {"PYTHONPATH": installed}
    cli("new mine --template sklearn", env=env)
    cli("run --method mine,majority --dataset demo --budget smoke", env=env)
    assert {row["method"] for row in cli.json("leaderboard", env=env)} == {"mine", "majority"}
    shipped = [row for row in cli.json("leaderboard --with-published", env=env) if row["published"]]
    assert all(row["predictions"].startswith(str(installed)) for row in shipped)
    assert len(shipped) == harness.verify(ROOT).rows
    assert "(published with cxr-harness)" in (cli.folder / "leaderboard.md").read_text()
    assert "Recall on hannover" in cli("audit fusion", env=env).stdout


def test_published_scores_are_ranked_with_ours_on_the_same_data_split_and_budget(real_data, cli):
    (published,) = [
        row
        for row in harness.leaderboard(with_published=True)
        if (row["method"], row["dataset"], row["classes"]) == ("majority", "covidx", 3)
    ]
    if published["notes"] != harness.run("majority", "covidx").rows[0]["notes"]:
        pytest.skip("this copy of covidx is not the one behind the published results")
    table = cli("run --method majority --dataset covidx").stdout
    assert "fusion (shipped)" in table
    assert table.count("majority") == 1
    assert cli.rows()["majority"]["rank"] == published["rank"] > 1


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_result_of_each_format_opens_whole(cli, version):
    shutil.copytree(SAMPLES / f"results-{version}", "results")
    (row,) = harness.leaderboard()
    lines = read_csv((cli.folder / row["predictions"]).read_text())
    assert row["accuracy"] == sum(line["label"] == line["predicted"] for line in lines) / len(lines)
    assert row["external"]
    assert len(harness.trials("thumbnail")[0][0].trials) == 4
    assert not harness.verify().problems


@pytest.mark.parametrize("version", range(1, MODEL_FORMAT + 1))
@pytest.mark.parametrize("method", ["thumbnail", "sqnet", "bayesian-cnn"])
def test_a_stored_model_of_each_format_gives_its_stored_probabilities(version, method):
    folder = SAMPLES / f"models-{version}"
    (expected,) = read_csv((folder / f"{method}.csv").read_text())
    (row,) = harness.predict(folder / method, [folder / "phantom.png"])
    assert row["p_normal"] == pytest.approx(float(expected["p_normal"]), rel=1e-3)


def test_a_later_format_is_refused_with_the_remedy(tmp_path):
    (tmp_path / "new.json").write_text(f'{{"format": {FORMAT + 1}}}')
    with pytest.raises(store.DamagedError, match="upgrade cxr-harness"):
        store.load(tmp_path / "new.json")
