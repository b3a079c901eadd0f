"""Thresholds, predictive values and subgroups, on files as other people write them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn import metrics as reference

import harness
from harness.common.categories import categories, years
from harness.scoring.assessment import Questions, assess
from harness.scoring.scores import score
from tests.helpers import predictions


def theirs(path, seed, count=400, signal=2, prefix="t"):
    rng, labels = np.random.default_rng(seed), np.arange(count) % 2
    frame = pd.DataFrame({"Image": [f"{prefix}{n}.png" for n in range(count)], "y_true": labels})
    frame["p_1"] = expit(signal * (labels - 0.5) + rng.normal(size=count))
    frame["Gender"] = np.resize(["F", "female", "M", " Male ", "", "f", "m"], count)
    frame["Patient Age"] = 10 + np.arange(count) // 2 % 80
    frame.to_csv(path, index=False, sep=";", decimal=",")
    return frame


def test_the_threshold_comes_from_validation_images_alone(cli):
    test, held = theirs("test.csv", 0), theirs("val.csv", 1, 200, prefix="v")
    line = "score test.csv --specificity 90% --validation val.csv --prevalence 0.02"
    point = cli.json(line)["operating_point"]
    threshold = np.sort(held.p_1[held.y_true == 0])[89]
    sensitivity, alarms = ((test.p_1[test.y_true == c] > threshold).mean() for c in (1, 0))
    assert point["thresholds"] == pytest.approx([threshold])
    assert (point["sensitivity"], point["specificity"]) == pytest.approx((sensitivity, 1 - alarms))
    found, cleared = 0.02 * sensitivity, 0.98 * (1 - alarms)
    assert point["ppv"] == pytest.approx(found / (found + 0.98 * alarms))
    assert point["npv"] == pytest.approx(cleared / (cleared + 0.02 * (1 - sensitivity)))
    assert all(low < point[name] < high for name, (low, high) in point["intervals"].items())
    assert "PPV and NPV are for a prevalence of 2%." in cli(line).stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"specificity": 0.9}, "--validation FILE"),
        ({"specificity": 0.9, "validation": "test.csv"}, "is a test image"),
        ({"validation": "test.csv"}, "only with --specificity"),
        ({"prevalence": 1}, "a share such as"),
        ({"prevalence": "most"}, "a share such as"),
        ({"prevalence": 0.1, "positive": "flu"}, "Unknown class 'flu'"),
        ({"by": "ward"}, "Unknown column 'ward'.*Gender, Patient Age"),
    ],
)
def test_a_question_that_cannot_be_answered_says_why(cli, options, cause):
    theirs("test.csv", 0)
    with pytest.raises(harness.InputError, match=cause):
        harness.score("test.csv", **options)


def test_predictive_values_cover_the_truth_with_clustered_patients():
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        groups = np.repeat(np.arange(200), 1 + rng.poisson(0.7, 200))
        labels = (groups < 60).astype(int)
        shares_fate = rng.random(len(groups)) < 0.9
        luck = np.where(shares_fate, rng.random(200)[groups], rng.random(len(groups)))
        answers = np.where(luck < np.where(labels, 0.8, 0.9), labels, 1 - labels)
        questions = Questions(prevalence=0.1, positive="c1")
        found = assess(predictions(labels, answers, groups), questions).operating_point.intervals
        truths = {"sensitivity": 0.8, "specificity": 0.9, "ppv": 8 / 17, "npv": 81 / 83}
        covered.append([found[name][0] <= true <= found[name][1] for name, true in truths.items()])
    print("coverage", coverage := np.mean(covered, axis=0))
    assert ((coverage >= 0.93) & (coverage <= 0.98)).all()


@given(st.integers(2, 4), st.integers(0, 2**32))
def test_the_brier_score_is_scikit_learns(classes, seed):
    labels = np.arange(30) % classes
    values = np.random.default_rng(seed).dirichlet(np.ones(classes), 30)
    ours = score(predictions(labels, values.argmax(1), probabilities=values))
    assert ours.overall["brier"] == pytest.approx(reference.brier_score_loss(labels, values))


def test_subgroups_join_spellings_and_lose_no_image(cli):
    frame = theirs("test.csv", 0)
    printed = cli("score test.csv --by sex --json")
    assert "not used: Patient Age." in printed.stderr
    parts = harness.score("test.csv", by="sex").subgroups
    assert list(parts) == ["female", "male", "not given"]
    women = frame[frame.Gender.str.lower().str.startswith("f")]
    assert parts["female"].overall.support == len(women)
    assert parts["female"].overall["auc"] == pytest.approx(
        reference.roc_auc_score(women.y_true, women.p_1)
    )
    by_age = cli.json("score test.csv --by age --prevalence 5%")["subgroups"]
    assert list(by_age)[:2] == ["under 18", "18 to under 40"]
    assert sum(part["n_test"] for part in by_age.values()) == len(frame)
    assert all("auc" in part["intervals"] and part["operating_point"] for part in by_age.values())
    assert "80 or more" in cli("score test.csv --by age --prevalence 5%").stdout


def test_two_files_are_two_fitted_models_in_every_subgroup(cli):
    good, poor = theirs("good.csv", 0, signal=3), theirs("poor.csv", 1, signal=0.5)
    poor[["Image", "y_true", "p_1"]][::-1].to_csv("poor.csv", index=False)
    found = harness.compare("good.csv", "poor.csv", metric="auc", by="gender")
    assert found.scores == pytest.approx(
        [reference.roc_auc_score(f.y_true, f.p_1) for f in (good, poor)]
    )
    assert sum(part.n_test for part in found.subgroups.values()) == 400
    printed = " ".join(cli("compare good.csv poor.csv --metric auc --by sex").stdout.split())
    assert "these two fitted models differ" in printed
    assert "5 folds with 1 seed would probably settle" in printed
    assert "methods differ" not in printed


def test_files_with_the_same_folds_are_about_methods_and_with_others_are_not(cli):
    for name, signal, shift in (("good", 3, 0), ("poor", 0.5, 0), ("other", 0.5, 7)):
        frame = theirs(f"{name}.csv", signal > 1, signal=signal)
        frame.assign(Fold=(frame.index + shift) // 80 % 5 + 1).to_csv(f"{name}.csv")
    assert harness.compare("good.csv", "poor.csv").difference.verdict == "the methods differ"
    printed = cli("compare good.csv other.csv")
    assert "fitted models differ" in " ".join(printed.stdout.split())
    assert "do not name the same folds" in printed.stderr


@pytest.mark.parametrize(
    ("text", "age"), [("058Y", 58), ("45,5", 45.5), ("90+", 90), ("6 months", 0.5), ("old", None)]
)
def test_ages_are_read_as_people_write_them(text, age):
    assert years(text) == age


@given(
    st.sampled_from(["age", "sex", "ward", "weight"]),
    st.lists(st.text(max_size=4) | st.floats().map(str) | st.integers(-5, 200).map(str)),
)
def test_every_value_falls_in_just_one_category(heading, values):
    places = categories(heading, values).values()
    assert sorted(place for own in places for place in own) == list(range(len(values)))
    assert all(places)
