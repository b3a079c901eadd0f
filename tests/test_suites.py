import shutil

import pytest

import harness
from harness.experiment.suite import load_suite
from harness.results import suites, tables
from tests.helpers import write_chests

SUITE = """
title = "Two tasks"
method = "mine"

[[controls]]
method = "border"

[[controls]]
method = "mine"
region = "no-lungs"
published = true

[[experiments]]
dataset = "one"
folds = 3
published = true

[[experiments]]
dataset = "two"
protocol = "by-source"
seed = [0, 1, 2]
published = true
"""
SMALL = """
method = "thumbnail"
[[experiments]]
dataset = "one"
budget = "smoke"
"""


def test_a_suite_ranks_across_its_experiments_and_resumes(cli):
    for seed, name in enumerate(("one", "two")):
        write_chests(cli.folder / "study" / name, 30, "lesion", seed=seed)
    cli.plugin("mine")
    cli.write("study/pair.toml", SUITE)
    printed = cli("run --suite study/pair.toml --set head_trials=2")
    assert printed.stderr.count("Estimated time") == 1
    assert "mine (published) on one fold 3 fit:" in printed.stderr
    assert "border on two seed 2: saved" in printed.stderr
    assert "mine (published) leads every other row" in " ".join(printed.stdout.split())

    outcome = harness.run(suite="study/pair.toml", settings={"head_trials": 2})
    assert len(outcome.rows) == 3 * (1 + 3)
    leader, *others = outcome.suite.standings
    rows = [row for row in outcome.rows if row["method"] == "border"]
    margins = [2 * row[row["ranked_by"]] - 1 for row in rows]
    (border,) = [each for each in others if each.row.label == "border"]
    assert border.score == pytest.approx((margins[0] + sum(margins[1:]) / 3) / 2)
    assert border.gap.interval[0] < border.score - leader.score < border.gap.interval[1] < 0
    assert "Estimated time" not in cli(outcome.suite.record.command.removeprefix("harness ")).stderr
    assert "Suite pair, quick budget: Two tasks" in (cli.folder / "leaderboard.md").read_text()
    assert not harness.verify().problems


@pytest.mark.parametrize("is_same_copy", [True, False])
def test_a_plugin_is_ranked_with_published_rows_only_on_the_same_data(
    cli, monkeypatch, is_same_copy
):
    folder = write_chests(cli.folder / "one", 15, "lesion")
    cli.write("small.toml", SMALL)
    harness.run(suite="small.toml", out="release")
    for module in (tables, suites):
        monkeypatch.setattr(module, "shipped_results_dir", lambda: cli.folder / "release/results")
    if not is_same_copy:
        shutil.copy(folder / "masks" / "0-0.png", folder / "images" / "0-0.png")
    cli.plugin("mine")
    found = harness.run("mine", suite="small.toml").suite
    page = (cli.folder / "leaderboard.md").read_text()
    assert {s.row.label for s in found.standings} == {"mine", *["thumbnail"] * is_same_copy}
    assert ("thumbnail (baseline) (shipped)" in page) == is_same_copy
    assert ("harness run --suite small.toml --method thumbnail" in page) != is_same_copy


def test_a_method_that_fails_is_listed_without_a_rank(cli):
    write_chests(cli.folder / "one", 15, "lesion")
    cli.write("small.toml", SMALL)
    cli.plugin("broken", in_fit="raise ValueError('no')")
    printed = cli("run --suite small.toml --method broken,majority", code=1)
    assert "for want of a result in every experiment: broken." in " ".join(printed.stdout.split())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("title = 'x'", "experiments"),
        ("[[experiment]]\ndataset = 'demo'", "unknown field `experiment`"),
        ("[[experiments]]\ndataset = demo", "line 2"),
        ("[[experiments]]\ndataset = 'demo'\nseeds = [1]", "experiment 1.*Did you mean 'seed'"),
        ("[[experiments]]\nfolds = 2", "experiment 1 needs a line dataset"),
        ("[[experiments]]\ndataset = 'demo'\nregion = 'heart'", "Unknown region"),
        ("[[experiments]]\ndataset = 'demo'\nseed = '0,1'", "seed"),
        ("[[experiments]]\ndataset = 'demo'\nprotocol = 'paper'", "never ranked"),
        ("[[experiments]]\ndataset = 'demo'\n" * 2, "one experiment twice"),
        ("[[experiments]]\ndataset = 'demo'\n[[experiments]]\ndataset = 'gone'", "no folder"),
    ],
)
def test_a_bad_suite_is_refused_before_anything_is_trained(cli, text, cause):
    cli.write("bad.toml", text)
    with pytest.raises(harness.InputError, match=cause):
        harness.run("majority", suite="bad.toml")
    assert not list(cli.folder.glob("results/*"))


def test_options_that_belong_to_one_experiment_cannot_go_with_a_suite(cli):
    assert "--dataset cannot go" in cli("run --suite chest --dataset demo", code=2).stderr
    assert "Did you mean 'chest'" in cli("run --suite chests", code=2).stderr
    assert "or a --suite" in cli("run --method all", code=2).stderr


def test_chest_has_three_experiments_each_with_its_controls():
    runs = list(load_suite("chest").runs("mine", {"budget": "smoke", "settings": {"l2": 1}}))
    assert [own[0]["dataset"] for own in runs] == ["covidx", "cohen", "nlm-tb"]
    for method, *controls in runs:
        assert (method["method"], method["settings"]) == ("mine", {"l2": 1})
        assert [each["region"] for each in controls] == ["whole", "whole", "no-lungs"]
        assert all(each["budget"] == "smoke" and not each["settings"] for each in controls)
