"""The papers' own protocols."""

from collections import Counter

import numpy as np
import pytest

import harness
from harness.data.split import label_dataset
from harness.experiment.planner import describe_all, split_for
from harness.plugin.discovery import select
from harness.protocols import PAPER
from harness.results import store
from tests.helpers import read_csv


@pytest.fixture(scope="module")
def split_of():
    def split_of(method, protocol="paper", dataset="demo"):
        experiment = harness.Experiment.of(method, dataset, protocol=protocol)
        data = label_dataset(harness.get_data(dataset))
        return split_for(data, experiment, describe_all(select(method), "torch")[method])

    return split_of


def sizes(fold):
    return [len(rows) for rows in fold.parts().values()]


def test_bayes_squeezenet_augments_covidx_before_it_splits(real_data, split_of):
    split = split_of("bayes-squeezenet", dataset="covidx")
    (fold,), data = split.folds, split.data
    assert np.bincount(data.labels[np.r_[fold.train, fold.val, fold.test]]).tolist() == [1536] * 3
    assert sizes(fold) == pytest.approx([3687, 462, 459], abs=3)
    is_covid = data.labels[fold.test] == data.classes.index("COVID-19")
    assert set(np.array(PAPER.leaks(data, fold))[is_covid]) == {"copy"}
    assert not fold.combinations["test"][~is_covid].any()
    items = [
        item
        for part, rows in fold.parts().items()
        for item in zip(rows, fold.combinations[part], strict=True)
    ]
    assert len(set(items)) == len(items)


@pytest.mark.parametrize(
    "method", ["bayes-squeezenet", "bayesian-cnn", "covidnet-knn", "fusion", "sqnet"]
)
def test_the_grouped_control_has_the_same_sizes_and_no_leak(split_of, method):
    leaky, grouped = split_of(method), split_of(method, "paper-grouped")
    for one, other in zip(leaky.folds, grouped.folds, strict=True):
        assert sizes(other) == pytest.approx(sizes(one), rel=0.02, abs=5)
        assert any(PAPER.leaks(leaky.data, one))
        assert not any(PAPER.leaks(grouped.data, other))


def test_each_paper_has_its_own_ratios_and_repeats(split_of):
    def test_shares(method):
        return [len(fold.test) / sum(sizes(fold)) for fold in split_of(method).folds]

    assert test_shares("bayesian-cnn") == pytest.approx([0.3, 0.2, 0.1], abs=0.01)
    assert test_shares("covidnet") == pytest.approx([0.2] * 5, abs=0.01)
    assert len({tuple(fold.test) for fold in split_of("covidnet").folds}) == 5
    assert sizes(split_of("fusion").folds[0]) == [8100, 900, 9000]
    tested = Counter(
        item
        for f in split_of("sqnet").folds
        for item in zip(f.test, f.combinations["test"], strict=True)
    )
    assert set(tested.values()) == {1}
    assert len(tested) == pytest.approx(3 * 1807 / 2, abs=10)


def test_the_bayesian_cnns_protocol_removes_duplicates(split_of):
    split = split_of("bayesian-cnn")
    used = set(np.concatenate([*split.folds[0].parts().values()]))
    assert not any(pair.a in used and pair.b in used for pair in split.data.duplicates)


@pytest.mark.parametrize(
    ("headline", "choose"), [("mean", np.mean), ("first", lambda each: each[0]), ("best", max)]
)
def test_repeats_share_one_search_and_make_one_unranked_row(cli, headline, choose):
    cli.plugin(
        "mine",
        declared=(
            f", paper=PaperProtocol(repeats=(Repeat((0.7, 0.1, 0.2)),) * 3, headline='{headline}')"
        ),
    )
    (row,) = harness.run("mine", "demo", protocol="paper", budget="smoke").rows
    assert row["accuracy"] == pytest.approx(choose(row["fold_accuracies"]))
    assert len(set(row["fold_accuracies"])) > 1
    assert row["rank"] is None
    assert row["leaks"]["patient"] > 0
    (stored,) = harness.api.leaderboard.read_results(cli.folder).rows()
    assert [len(stage.trials) for stage in stored.stages] == [2, 0, 0]
    assert len({stage.settings["rate"] for stage in stored.stages}) == 1


PICKER = """
from sklearn.neighbors import KNeighborsClassifier
from harness.heads import Estimator
from harness.plugin import *

class Head(Estimator):
    space = {"k": Choice([41, 1, 9])}
    def build(self, setup):
        return KNeighborsClassifier(setup.settings["k"])

flips = Augmentation(mirror=(False, True), brightness=(0, 5))
filled = {"per_class": 200, "repeat_variants": True}
on_test, small = PaperProtocol(pick_head_on_test=True, **filled), Input(16, min_size=16)
picked = Method(small, Head(), name="picked", augmentation=flips, paper=on_test)
folded = Method(small, Head(), name="folded", paper=PaperProtocol(head_folds=5))
"""


def test_only_a_papers_protocol_picks_on_test_data(cli):
    cli.write("methods/picker.py", PICKER)
    rows = {
        row["method"]: row for row in harness.run("picked,folded", "demo", protocol="paper").rows
    }
    harness.run("picked", "demo")
    (on_test,), _ = harness.trials("picked", harness.Which(protocol="paper"))
    (on_validation,), _ = harness.trials("picked", harness.Which(protocol="strict"))
    assert rows["picked"]["accuracy"] == pytest.approx(
        max(t.test_accuracy for t in on_test.trials), abs=1e-6
    )
    assert [trial.test_accuracy for trial in on_validation.trials] == [None] * 3
    assert (
        on_validation.settings == min(on_validation.trials, key=lambda trial: trial.loss).settings
    )
    lines = read_csv((cli.folder / rows["picked"]["predictions"]).read_text())
    assert {line["path"] for line in lines} < {row["path"] for row in harness.split("demo")}
    assert sum(line["leak"] == "copy" for line in lines) == rows["picked"]["leaks"]["copy"] > 0
    assert rows["folded"]["balanced_accuracy"] > 0.6


def test_ablations_share_what_they_do_not_change(demo_run, cli):
    line = (
        "run --method covidnet-svm-default,fusion-no-selection,bayes-squeezenet-raw --dataset "
        "demo --budget smoke"
    )
    trained = {
        text.split()[0] for text in cli(line).stderr.splitlines() if "validation loss" in text
    }
    assert trained == {"bayes-squeezenet-raw"}
    rows = cli.rows()
    assert rows["covidnet-svm-default"]["settings"]["defaultsvm"] == {"scale": 1, "box": 1}
    assert rows["fusion-no-selection"]["settings"]["heads"]["features"] == "all"


def test_nothing_is_chosen_on_test_data_under_paper_grouped(cli, patches):
    steps = "repeats=(Repeat((0.6, 0.2, 0.2)),) * 2, pick_head_on_test=True, headline='best'"
    path = cli.plugin("mine", declared=f", paper=PaperProtocol({steps})")
    path.write_text(
        path.read_text().replace("LogUniform(1e-3, 1, default=0.05)", "Choice([0.05, 0.1])")
    )
    found = {}
    for protocol in ("paper", "paper-grouped"):
        (row,) = harness.run("mine", patches, protocol=protocol, budget="smoke").rows
        result = store.load((cli.folder / row["predictions"]).with_suffix(".json")).result
        trials = [fold.stages[0].trials for fold in result.folds]
        saw_test = any(trial.test_accuracy is not None for each in trials for trial in each)
        found[protocol] = (list(map(len, trials)), saw_test, result.headline)
    assert found == {"paper": ([2, 0], True, "best"), "paper-grouped": ([2, 2], False, "mean")}
