"""The right result answers."""

import re
import shlex
import shutil

import pytest

import harness
from harness.storage.versions import TRAINERS
from tests.helpers import read_csv, write_classes, write_textures

NAMES = ("COVID-19", "normal")


def swap(folder):
    first, second, spare = (folder / name for name in (*NAMES, "spare"))
    first.rename(spare), second.rename(first), spare.rename(second)


def run(method, dataset, **options):
    return harness.run(method, dataset, **{"budget": "smoke"} | options).rows


def answer(image, **which):
    return harness.predict("mine", [image], harness.Which(**which))[0]["predicted"]


def choices(error):
    return [shlex.split(line) for line in re.findall(r"(?m)^  (.*?)  \(", error)]


@pytest.fixture
def mine(cli):
    cli.plugin("mine")
    return write_classes(cli.folder / "set", 20, NAMES)


def test_after_the_data_is_mended_the_newest_run_answers(cli, mine):
    image = shutil.copy(mine / "normal" / "1-0.png", "image.png")
    for right in ("COVID-19", "normal", "COVID-19", "normal"):  # The last two runs are stored.
        swap(mine)
        run("mine", "set")
        assert answer(image) == right
        assert len(harness.leaderboard()) == 1
    assert harness.predict(harness.save_model("mine", "kept"), [image])[0]["predicted"] == "normal"
    assert harness.verify() == harness.api.leaderboard.Verification(2, [])


def test_a_run_on_earlier_data_is_titled_so_and_loses_to_any_on_the_present_data(cli, mine):
    image = shutil.copy(mine / "normal" / "1-0.png", "image.png")
    swap(mine)
    run("mine,majority", "set")
    run("mine", "set", budget="quick")
    swap(mine)
    run("mine", "set")
    assert answer(image) == "normal"
    titles = re.findall(r"(?m)^- \[(set.*)\]", (cli.folder / "leaderboard.md").read_text())
    assert len(set(titles)) == len(titles) == 3
    assert ["earlier data" in title for title in titles] == [False, True, True]
    error = cli("compare mine majority", code=2).stderr
    cli(error.partition("To make one: harness ")[2])
    assert "earlier" not in cli("compare mine majority").stdout


@pytest.mark.parametrize("epochs", [1, 3, 4, 5])
def test_the_plain_run_answers_and_an_option_picks_a_changed_one(cli, mine, epochs):
    run("mine,majority", "set")
    run("mine,majority", "set", settings={"epochs": epochs})
    assert harness.compare("mine", "majority").table.endswith("smoke budget, 2 classes")
    assert f"with epochs={epochs}" in cli(f"compare mine majority --set epochs={epochs}").stdout


def test_a_setting_picks_for_the_side_that_has_it(cli, mine):
    for options in ({}, {"settings": {"rate": 0.2}}, {"published": True}):
        run("mine,majority", "set", **options)
    assert cli.json("compare mine majority")["names"] == ["mine", "majority"]
    assert cli.json("compare majority mine --set rate=0.2")["names"][1] == "mine (rate=0.2)"
    assert cli.json("compare mine majority --published")["names"][0] == "mine (published)"
    assert "mine (rate=0.2)" in cli("compare mine majority --set rate=0.3", code=2).stderr


@pytest.mark.parametrize(
    "variants",
    [
        [{"seed": 1}, {"seed": 2}],
        [{"folds": 2}, {"folds": 3}],
        [{"settings": {"epochs": 3}}, {"settings": {"epochs": 3, "trials": 3}}],
        [{"settings": {"rate": 0.2}}, {"published": True}],
    ],
)
def test_an_ambiguous_lookup_lists_the_option_that_picks_each(cli, mine, variants):
    for options in variants:
        run("mine", "set", **options)
    image = mine / "normal" / "1-0.png"
    listed = choices(cli(f"predict mine {image}", code=2).stderr)
    picked = {cli(f"predict mine {image} {shlex.join(words)}").stderr for words in listed}
    assert len(listed) == len(picked) == 2


@pytest.mark.parametrize(
    "places",
    [("siteA/data", "siteB/data"), ("./demo", "demo"), ("a/list.csv", "b/list.csv")],
)
def test_two_sets_of_one_name_stay_two(cli, places):
    cli.plugin("mine")
    for place, count in zip(places, (15, 25), strict=True):
        folder = cli.folder / place.removesuffix("list.csv")
        if place != "demo":
            files = write_classes(folder, count, NAMES).rglob("*.png")
            lines = [f"{path.relative_to(folder)},{path.parent.name}" for path in files]
        if place.endswith(".csv"):
            cli.write(place, "\n".join(["path,label", *lines]))
        run("mine,majority", place)
    sizes = {row["n_test"] for row in harness.leaderboard()}
    assert len(sizes) == 2
    listed = choices(cli("compare mine majority", code=2).stderr)
    assert {cli.json(f"compare mine majority {shlex.join(w)}")["n_test"] for w in listed} == sizes
    titles = re.findall(r"(?m)^## (.*)", cli.pages())
    assert len(set(titles)) == len(titles) == 2


def test_a_card_in_two_data_folders_is_two_sets(cli):
    for site, count in (("a", 15), ("b", 25)):
        write_classes(cli.folder / site / "radiography", count, ("COVID", "Normal"))
        run("majority", "radiography", data_dir=site)
    listed = choices(cli("save majority kept --dataset radiography", code=2).stderr)
    assert listed == [["--dataset", "a/radiography"], ["--dataset", "b/radiography"]]
    cli("explain majority --dataset b/radiography --images 2")


def test_a_folder_that_was_never_run_does_not_get_its_namesakes_result(cli, mine):
    run("majority", write_classes(cli.folder / "other" / "set", 15, NAMES))
    assert "No result" in cli("save majority kept --dataset set", code=2).stderr


def test_a_copy_shares_its_results_until_it_is_edited_and_a_project_can_move(
    cli, mine, monkeypatch
):
    image = shutil.copy(mine / "normal" / "1-0.png", cli.folder / "image.png")
    shutil.copytree(mine, "copy/set")
    for dataset in ("set", "copy/set"):
        run("mine", dataset)
    assert len(harness.leaderboard()) == 1
    swap(cli.folder / "copy" / "set")
    run("mine", "copy/set")
    (moved := cli.folder / "moved").mkdir()
    for name in ("set", "copy", "results", "methods"):
        (cli.folder / name).rename(moved / name)
    monkeypatch.chdir(moved)
    assert (answer(image, dataset="set"), answer(image, dataset="copy/set")) == NAMES[::-1]


def test_external_sets_of_one_name_stay_apart(cli, mine):
    for site, count in (("north/data", 21), ("south/data", 23), ("east/test", 25)):
        write_classes(cli.folder / site, count, NAMES)
        (row,) = run("mine", "set", external=[site])
    sizes = {name: each["n_test"] for name, each in row["external"].items()}
    assert set(sizes) == {"north/data", "south/data", "east/test"}
    assert (
        sizes["east/test"] - sizes["south/data"] == sizes["south/data"] - sizes["north/data"] == 4
    )
    run("majority", "set", external=["north/data"])
    assert "Only for: mine." in cli.pages()
    assert not harness.verify().problems


@pytest.mark.parametrize("edited", ["own", "external"])
def test_an_edited_source_column_gives_new_figures_by_source_and_retrains_nothing(
    cli, mine, edited
):
    folders = {"own": mine, "external": write_textures(cli.folder / "other", 4)}
    for source in ("north", "south"):
        for name, folder in folders.items():
            own = source if name == edited else "west"
            lines = [
                f"{p.relative_to(folder)},{p.parent.name},{own}"
                for p in sorted(folder.rglob("*.png"))
            ]
            (folder / "manifest.csv").write_text("\n".join(["path,label,source", *lines]))
        printed = cli("run --method mine --dataset set --budget smoke --external other")
    assert "validation loss" not in printed.stderr
    (path,) = cli.folder.glob(f"results/*/*/mine{'' if edited == 'own' else '.on-other'}.csv")
    assert {line["source"] for line in read_csv(path.read_text())} == {"south"}


def test_a_row_holds_the_experiment_that_repeats_it(cli, mine):
    (row,) = run("mine", mine, seed=4, folds=2, settings={"rate": 0.3, "epochs": 3})
    assert harness.Experiment.of(**row["experiment"]).command == row["command"]
    assert harness.run(**row["experiment"]).rows == [row]
    with pytest.raises(harness.InputError, match="buget"):
        harness.run("mine", mine, buget="smoke")


def test_rows_of_different_trainer_versions_say_so(cli, mine, monkeypatch):
    run("mine,majority", "set")
    assert "earlier version" not in cli.pages()
    monkeypatch.setitem(TRAINERS, "search", TRAINERS["search"] + 1)
    run("mine", "set")
    assert re.search(r"earlier version.*: majority\.", cli("leaderboard --format markdown").stdout)
