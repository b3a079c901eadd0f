import numpy as np
import pytest

from harness.scoring import paired
from harness.scoring.scores import score
from tests.helpers import predictions

PATIENTS = (9, 60, 120)
"""Of each class. The rare one has about 15 images, as in COVIDx's test part."""
REPEATS = 400


def patients(rng, counts=PATIENTS):
    sizes = 1 + rng.poisson(0.7, sum(counts))
    groups = np.repeat(np.arange(len(sizes)), sizes)
    return np.repeat(np.arange(3), counts)[groups], groups


def answers(rng, labels, groups, recalls, clustering):
    """Each image shares its patient's fate with the chance `clustering`."""
    shared = rng.random(groups.max() + 1)[groups]
    luck = np.where(rng.random(len(labels)) < clustering, shared, rng.random(len(labels)))
    wrong = (labels + rng.integers(1, 3, len(labels))) % 3
    return predictions(
        labels, np.where(luck < np.array(recalls)[labels], labels, wrong), groups, classes=3
    )


def coverage(counts, recalls, clustering):
    rng, covered = np.random.default_rng(1), []
    for _ in range(REPEATS):
        scores = score(answers(rng, *patients(rng, counts), recalls, clustering))
        truths = (
            (scores.overall.intervals["balanced_accuracy"], np.mean(recalls)),
            (scores.overall.intervals["accuracy"], np.average(recalls, weights=counts)),
            (scores.per_class["c0"].intervals["recall"], recalls[0]),
        )
        covered.append([low <= truth <= high for (low, high), truth in truths])
    print("coverage", np.mean(covered, axis=0))
    return np.mean(covered, axis=0)


@pytest.mark.parametrize("clustering", [0.3, 0.9])
@pytest.mark.parametrize("recalls", [(0.7, 0.9, 0.9), (0.93, 0.95, 0.97), (0.99, 0.99, 0.99)])
def test_intervals_cover_at_least_92_percent(recalls, clustering):
    assert coverage(PATIENTS, recalls, clustering).min() >= 0.92


@pytest.mark.parametrize("clustering", [0.3, 0.6, 0.9])
def test_with_50_patients_of_the_rarest_class_they_cover_93_to_98_percent(clustering):
    assert coverage((50, 150, 300), (0.7, 0.9, 0.9), clustering) == pytest.approx(0.955, abs=0.025)


@pytest.mark.parametrize("clustering", [0.3, 0.9])
def test_equal_models_are_called_different_at_most_7_percent(clustering):
    rng, called, covered = np.random.default_rng(2), [], []
    for _ in range(REPEATS):
        test = patients(rng)
        found = paired.paired_difference(
            [[answers(rng, *test, (0.8, 0.9, 0.9), clustering) for _ in "ab"]]
        )
        called.append(found.p_value <= paired.ALPHA)
        covered.append(found.interval[0] <= 0 <= found.interval[1])
    print("called different", np.mean(called), "coverage", np.mean(covered))
    assert np.mean(called) <= 0.07
    assert np.mean(covered) >= 0.92


def test_a_real_difference_is_found():
    rng = np.random.default_rng(3)
    test = patients(rng)
    found = paired.paired_difference([[answers(rng, *test, [r] * 3, 0.5) for r in (0.95, 0.55)]])
    assert found.p_value < 0.01
    assert 0 < found.interval[0] < 0.4 < found.interval[1]


def test_15_of_15_is_not_certain_and_less_so_from_3_patients():
    labels = np.repeat([0, 1], 15)
    apart, together = (
        score(predictions(labels, labels, g)).per_class["c0"] for g in (None, np.arange(30) // 5)
    )
    assert apart.intervals["recall"] == pytest.approx([0.848, 1], abs=1e-3)
    assert together.intervals["recall"] == pytest.approx([0.464, 1], abs=1e-3)


def test_permutation_test_matches_the_exact_sign_test():
    labels = np.repeat([0, 1], 20)
    worse = np.where(np.arange(40) < 6, 1, labels)
    found = paired.paired_difference([(predictions(labels, labels), predictions(labels, worse))])
    assert found.p_value == pytest.approx(2 / 2**6, abs=0.005)
