"""The wheel, used from outside the checkout."""

import os
import subprocess
import sys
import tomllib
import zipfile

import pytest

import harness
from tests.helpers import ROOT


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


def test_the_command_the_citation_and_the_changelog_name_one_version(installed, cli):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert cli("--version", env={"PYTHONPATH": installed}).stdout == f"cxr-harness {version}\n"
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text()
    assert f"\n## {version}\n" in (ROOT / "CHANGELOG.md").read_text()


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
    assert "(published with cxr-harness)" in cli("leaderboard --with-published", env=env).stdout
    assert "covidx" not in (cli.folder / "leaderboard.md").read_text()
    cli("export paper --method mine", env=env)
    assert "bergstra2011" in (cli.folder / "paper" / "references.bib").read_text()
    assert "Recall on hannover" in cli("audit fusion --details", env=env).stdout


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
