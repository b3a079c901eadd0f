import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import rankdata
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.svm import SVC

from harness.heads import DISTANCES, Discriminant, KernelSVM, Neighbours
from harness.heads.calibration import fit_inverse_temperature, log_probabilities
from harness.heads.reuse import reusing


def data(classes):
    features, labels = make_classification(
        300, 24, n_informative=10, n_redundant=0, n_classes=classes, random_state=0
    )
    return features[:200].astype(np.float32), labels[:200], features[200:].astype(np.float32)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    ("kernel", "theirs", "degree"),
    [
        ("linear", "linear", 1),
        ("polynomial", "poly", 2),
        ("polynomial", "poly", 3),
        ("gaussian", "rbf", 1),
    ],
)
def test_svm_gives_scikit_learns_decision_values(kernel, theirs, degree, classes):
    train, labels, test = data(classes)
    weights = 1 + labels / 2
    ours = KernelSVM(kernel, scale=8, box=2, degree=degree).fit(train, labels, weights)
    plain = SVC(
        kernel=theirs, C=2, gamma=1, coef0=1, degree=degree, decision_function_shape="ovo"
    ).fit(train / 8, labels, weights)
    np.testing.assert_allclose(
        ours.decision_function(test), plain.decision_function(test / 8), atol=5e-3
    )


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("box", [0.05, 50])
@pytest.mark.parametrize("scale", [0.01, 1.2, 1.5])
def test_svm_with_isolated_rows_gives_scikit_learns_decision_values(scale, box, classes):
    """At these scales all rows but the copies are isolated, or only some are."""
    train, labels, _ = data(classes)
    train[:10] = train[10:20]
    weights, near = 1 + np.arange(200) % 2, train + np.float32(scale / 10)
    ours = KernelSVM("gaussian", scale, box).fit(train, labels, weights)
    plain = SVC(C=box, gamma=scale**-2, decision_function_shape="ovo")
    expected = plain.fit(train.astype(float), labels, weights).decision_function(near)
    np.testing.assert_allclose(ours.decision_function(near), expected, atol=5e-3)
    assert 0 < ours._isolated(train, train.astype(float) @ train.T).sum() <= 180


@pytest.mark.parametrize("distance", ["cityblock", "chebyshev"])
def test_equally_near_neighbours_are_taken_in_their_order(distance):
    train, labels = np.zeros((300, 2)), np.arange(300) >= 3
    votes = Neighbours(4, distance).fit(train, labels).decision_function(np.ones((1, 2)))
    assert votes.tolist() == [[0.75, 0.25]]


@pytest.mark.parametrize("distance", DISTANCES)
def test_neighbours_vote_as_scipys_distances_say(distance):
    train, labels, test = data(3)
    if distance == "spearman":
        apart = cdist(rankdata(test, axis=1), rankdata(train, axis=1), "correlation")
    else:
        fitted = {
            "seuclidean": {"V": train.var(0)},
            "mahalanobis": {"VI": np.linalg.inv(np.cov(train.T))},
        }
        apart = cdist(test, train, distance, **fitted.get(distance, {}))
    untied = np.diff(np.sort(apart, axis=1)[:, 4:6]).ravel() > 1e-5
    expected = np.eye(3)[labels[apart.argsort(axis=1)[:, :5]]].mean(axis=1)
    assert untied.sum() > 70
    np.testing.assert_allclose(
        Neighbours(5, distance).fit(train, labels).decision_function(test)[untied], expected[untied]
    )


def test_discriminant_is_scikit_learns():
    train, labels, test = data(3)
    expected = LinearDiscriminantAnalysis().fit(train, labels).predict_proba(test)
    np.testing.assert_allclose(
        np.exp(Discriminant().fit(train, labels).decision_function(test)), expected, atol=0.01
    )


def test_reuse_between_trials_changes_no_answer():
    train, labels, test = data(3)
    heads = [
        KernelSVM(scale=3),
        KernelSVM("linear"),
        Neighbours(3, "cosine"),
        Neighbours(9, "cosine"),
        Neighbours(3),
    ]

    def answers():
        return [
            head.fit(rows, labels).decision_function(test)
            for rows in (train, train[::-1])
            for head in heads
        ]

    with reusing({}):
        reused = answers()
    np.testing.assert_equal(reused, answers())


def test_calibration_recovers_a_temperature_and_stays_short_of_certainty():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(6000, 3))
    labels = (softmax(2 * scores, axis=1).cumsum(1) < rng.random((6000, 1))).sum(1)
    assert fit_inverse_temperature(scores, labels, 3, pairwise=False) == pytest.approx(2, rel=0.07)
    separable = np.eye(2)[[0, 0, 0, 1, 1, 1]]
    sharpness = fit_inverse_temperature(separable, separable.argmax(1), 2, pairwise=False)
    assert np.exp(
        log_probabilities(separable, sharpness, 2, pairwise=False)
    ).max() == pytest.approx(0.8, abs=0.01)


def test_saving_an_estimator_does_not_load_torch():
    """Its memory and its device would then be recorded as torch's."""
    code = "import sys, harness.heads.skops_io; assert 'torch' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
