"""A run adds: it loses no result, and touches no file of anybody else's."""

import resource
import shutil

import pytest

import harness
from tests.helpers import ROOT, write_classes, write_textures


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_new_model_is_scored_on_the_external_sets_of_the_old_one(cli, patches):
    cli.plugin("mine")
    write_textures(cli.folder / "other", 5)
    (old,) = harness.run("mine", patches, budget="smoke", external=["other"]).rows
    cli.plugin("mine", in_predict="probabilities = probabilities[:, ::-1]")
    (new,) = harness.run("mine", patches, budget="smoke", precision="float32").rows
    assert new["external"]["other"]["n_test"] == 15
    assert new["external"]["other"]["confusion"] != old["external"]["other"]["confusion"]
    assert new["command"].endswith("--external ./other")


def test_external_predictions_that_cannot_be_made_again_are_kept_until_they_can(cli, patches):
    cli.plugin("mine")
    other = write_textures(cli.folder / "other", 5)
    harness.run("mine", patches, budget="smoke", external=["other"])
    before = set(files_in(cli.folder / "results").values())
    other.rename("away")
    cli.plugin("mine", in_fit="pass")
    assert (
        "other cannot be scored again"
        in cli(f"run --method mine --dataset {patches} --budget smoke").stderr
    )
    assert before < set(files_in(cli.folder / "results").values())
    assert [row["external"] for row in harness.leaderboard()] == [{}]
    assert harness.verify().problems == []
    (cli.folder / "away").rename(other)
    (row,) = harness.run("mine", patches, budget="smoke", refit=True).rows
    assert list(row["external"]) == ["other"]


def test_an_absent_external_set_stays_with_the_model_that_scored_it(cli, patches):
    write_textures(cli.folder / "one", 5), write_textures(cli.folder / "two", 6)
    harness.run("majority", patches, external=["one"])
    shutil.rmtree("one")
    (row,) = harness.run("majority", patches, external=["two"]).rows
    assert {name: each["n_test"] for name, each in row["external"].items()} == {
        "one": 15,
        "two": 18,
    }


def test_the_readmes_command_in_a_checkout_keeps_the_published_external_scores(real_data, cli):
    shutil.copytree(ROOT / "results", "results")
    (row,) = harness.run("majority", "covidx", precision="float32").rows
    assert set(row["external"]) == {"radiography", "hannover"}
    assert not harness.verify().problems


def test_the_users_own_files_are_left_alone(cli, patches):
    cli.plugin("broken", in_fit="raise ValueError")
    (row,) = harness.run("thumbnail", patches, budget="smoke", out="first").rows
    table = row["predictions"].rpartition("/")[0]
    picture = f"{table.replace('results', 'pictures')}/thumbnail-convergence.png"
    own = {
        cli.write(name, text): text
        for name, text in {
            "leaderboard.md": "# Leaderboard\n\nMy cxr-harness notes",
            "report.html": "<title>mine</title>",
            "results/exp1/metrics.json": "{}",
            "results/exp1/run/metrics.json": '{"format": "coco"}',
            f"{table}/notes.json": "[1]",
            f"{table}/thumbnail.on-notes.csv": "a,b",
            f"{table.replace('results', 'logs')}/broken.failed.log": "mine",
            picture: "mine",
            "demo-duplicates.png": "mine",
            "plot.svg": "<svg/>",
        }.items()
    }
    printed = cli(f"run --method thumbnail,broken --dataset {patches} --budget smoke", code=1)
    assert "leaderboard is in leaderboard-harness.md" in printed.stderr
    assert "thumbnail" in (cli.folder / "leaderboard-harness.md").read_text()
    assert not harness.verify().problems
    assert harness.report().name == harness.report().name == "report-harness.html"
    assert harness.trials("thumbnail")[1][0].name == "thumbnail-convergence-harness.png"
    assert "demo-duplicates-harness.png" in cli("data check demo").stderr
    for line in ("leaderboard --plot plot.svg", "data duplicates demo --sheet plot.svg"):
        assert "the harness did not write it" in cli(line, code=2).stderr
    assert {path: path.read_text() for path in own} == own


@pytest.mark.parametrize("suffix", ["png", "svg", "pdf"])
def test_our_own_pictures_are_drawn_again_in_place(tmp_path, suffix):
    from harness.views.figures import panels, save_figure

    contents = set()
    for heading in ("one", "two"):
        save_figure(panels(1, 1, 2, 2, heading)[0], tmp_path / f"plot.{suffix}")
        contents.add((tmp_path / f"plot.{suffix}").read_bytes())
    assert len(contents) == 2


def test_a_file_where_a_result_would_go_is_named_and_kept(cli, patches):
    (row,) = harness.run("majority", patches, out="first").rows
    own = cli.write(row["predictions"], "my,own")
    (row,) = harness.run("majority", patches).rows
    assert "majority.csv is in the way" in row["error"]
    assert own.read_text() == "my,own"


def test_a_full_disk_during_a_second_run_leaves_the_first_result_whole(cli):
    """There is room for the new predictions, but not for their record."""
    line = f"run --method mine --dataset {write_classes(cli.folder / 'set', 10)} --budget smoke"
    for out, code in (("spare", "probabilities = probabilities[:, ::-1]"), (".", "")):
        cli.plugin("mine", in_predict=code)
        cli(f"{line} --out {out}")
    before = files_in(cli.folder / "results")
    *predictions, record = sorted(before, key=lambda path: len(before[path]))
    room = (len(before[predictions[-1]]) + len(before[record])) // 2
    assert str(record).endswith("mine.json")
    cli.plugin("mine", in_predict="probabilities = probabilities[:, ::-1]")
    printed = cli(
        line, code=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    )
    assert "mine.json: File too large" in printed.stderr
    assert files_in(cli.folder / "results") == before
    cli("verify")
