import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from harness.scoring import metrics
from harness.scoring.predictions import Predictions, rounded
from harness.scoring.scores import score
from tests.helpers import predictions


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.integers(2, 5), st.integers(0, 60), st.integers(0, 2**32))
def test_metrics_equal_scikit_learns(classes, extra, seed):
    rng = np.random.default_rng(seed)
    labels = np.r_[np.arange(classes), rng.integers(classes, size=extra)]
    weights = rng.integers(1, 6, (len(labels), classes))  # Few values, so that scores tie.
    probabilities = weights / weights.sum(1, keepdims=True)
    predicted = probabilities.argmax(1)
    ours = score(predictions(labels, predicted, probabilities=probabilities))

    precision, recall, f1, _ = reference.precision_recall_fscore_support(
        labels, predicted, zero_division=0
    )
    areas = [reference.roc_auc_score(labels == c, probabilities[:, c]) for c in range(classes)]
    specificity = [reference.recall_score(labels != c, predicted != c) for c in range(classes)]
    by_class = {
        "precision": precision,
        "recall": recall,
        "f1": f1,
        "auc": areas,
        "specificity": specificity,
    }
    for name, values in by_class.items():
        assert [each[name] for each in ours.per_class.values()] == pytest.approx(list(values))
        assert ours.overall[name] == pytest.approx(np.mean(values))
    balanced = 1 / np.bincount(labels)[labels]
    expected = {
        "accuracy": reference.accuracy_score(labels, predicted),
        "balanced_accuracy": reference.balanced_accuracy_score(labels, predicted),
        "mcc": reference.matthews_corrcoef(labels, predicted),
        "balanced_log_loss": reference.log_loss(labels, probabilities, sample_weight=balanced),
    }
    assert {name: ours.overall[name] for name in expected} == pytest.approx(expected)
    assert ours.confusion == reference.confusion_matrix(labels, predicted).tolist()


def test_the_bayes_squeezenet_matrix_gives_its_table_5():
    matrix = np.array([[153, 0, 0], [0, 150, 3], [1, 4, 148]])
    printed = {
        "precision": [99.35, 97.40, 98.01, 98.26],
        "recall": [100.00, 98.04, 96.73, 98.26],
        "specificity": [99.67, 98.69, 99.02, 99.13],
        "f1": [99.67, 97.72, 97.37, 98.25],
        "mcc": [99.51, 96.58, 96.07, 97.39],
    }
    computed = metrics.per_class(matrix)
    for name, figures in printed.items():
        assert (100 * np.r_[computed[name], computed[name].mean()]).round(2).tolist() == figures
    assert round(100 * float(metrics.overall(matrix)["accuracy"]), 2) == 98.26


def test_calibration_error_weighs_each_bins_gap():
    confidence, happened = np.array([0.95, 0.95, 0.55, 0.55]), np.array([1, 0, 1, 1])
    assert metrics.calibration_error(happened, confidence) == pytest.approx(0.45)


@given(
    st.lists(
        st.text(st.characters(exclude_categories=["Cc", "Cs"]), min_size=1),
        min_size=2,
        max_size=4,
        unique=True,
    )
)
def test_any_names_survive_the_predictions_file(names):
    count, texts = len(names), np.array(names)
    probabilities = rounded(np.random.default_rng(0).dirichlet(np.ones(count), count))
    places = np.arange(count)
    written = Predictions(
        names,
        texts.astype(object),
        places,
        places[::-1],
        texts,
        places,
        texts,
        texts,
        probabilities,
    )
    read = Predictions.from_csv(written.to_csv())
    assert (read.classes, read.paths.tolist(), read.groups.tolist()) == (names, names, names)
    assert (read.predicted == written.predicted).all()
    assert (read.probabilities == probabilities).all()


def test_images_of_one_class_claim_nothing_about_specificity(cli):
    rows = [f"{n}.png,COVID-19,{'COVID-19' if n < 15 else 'normal'}" for n in range(20)]
    cli.write("one.csv", "\n".join(["path,label,predicted", *rows]))
    found = cli.json("score one.csv")
    for each in (found, found["per_class"]["COVID-19"]):
        assert (each["intervals"]["specificity"], each["intervals"]["mcc"]) == ([0, 1], [-1, 1])
    printed = cli("score one.csv").stdout
    assert re.findall(r"(?m)^(Recall|Specificity|Precision|MCC) +(\S+)", printed) == [
        ("Recall", "75.0")
    ]
