"""Claims about methods, in simulation and against the textbook."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from harness.scoring.influence import influences
from harness.scoring.paired import paired_difference
from harness.scoring.retraining import holm, over_fits
from tests.helpers import predictions

PATIENTS = (50, 150, 300)
"""The rare class has about 75 images, as in covidx."""
MEASURED_SHIFT = 0.15
"""With it, retraining moves a fold's score by 3.1 points: the most that covidx has shown."""


class Cohort:
    """Patients who are hard or easy for every method, and fits that each have their own luck."""

    def __init__(self, rng):
        sizes = 1 + rng.poisson(0.5, sum(PATIENTS))
        self.rng, self.groups = rng, np.repeat(np.arange(len(sizes)), sizes)
        self.labels = np.repeat(np.arange(3), PATIENTS)[self.groups]

        self.hardness = self.by_patient()

    def by_patient(self):
        return self.rng.normal(size=sum(PATIENTS))[self.groups]

    def split(self):
        places = np.concatenate([self.rng.permutation(count) for count in PATIENTS])
        return places[self.groups] % 5

    def run(self, folds, score, shift, quirks=0):
        """`quirks` is what this method finds hard, whatever its training."""
        luck = self.rng.normal(0, shift, (5, 3))[folds, self.labels]
        hardness = 0.9 * self.hardness + quirks + 0.4 * self.by_patient() + luck
        spread = np.sqrt(0.9**2 + np.var(quirks) + 0.4**2 + shift**2)
        is_right = hardness < spread * stats.norm.ppf(score)
        answers = np.where(is_right, self.labels, (self.labels + 1) % 3)
        return replace(predictions(self.labels, answers, self.groups, classes=3), folds=folds)


def trial(rng, folds, seeds, gap=0, shift=MEASURED_SHIFT, quirks=0):
    cohort, pairs = Cohort(rng), []
    own = [quirks * cohort.by_patient() for _ in "ab"]
    for _ in range(seeds):
        split = cohort.split()
        sides = [
            cohort.run(split, s, shift, q)
            for s, q in zip((0.9 + gap / 2, 0.9 - gap / 2), own, strict=True)
        ]
        pairs.append([side.where(split == 0) for side in sides] if folds == 1 else sides)
    return paired_difference(pairs)


def test_the_simulated_training_noise_is_the_measured_one():
    rng, variances = np.random.default_rng(0), []
    for _ in range(60):
        cohort = Cohort(rng)
        split = cohort.split()
        fits = [cohort.run(split, 0.9, MEASURED_SHIFT).where(split == 0) for _ in range(8)]
        scores = [influences(fit, "balanced_accuracy")[0].value for fit in fits]
        variances.append(np.var(scores, ddof=1))
    assert np.sqrt(np.mean(variances)) == pytest.approx(0.031, abs=0.004)


@pytest.mark.parametrize("shift", [MEASURED_SHIFT, 4 * MEASURED_SHIFT])
@pytest.mark.parametrize(("folds", "seeds"), [(5, 1), (5, 3), (1, 3)])
def test_a_method_is_called_different_from_itself_at_most_8_percent(folds, seeds, shift):
    rng = np.random.default_rng(1)
    called = np.mean([trial(rng, folds, seeds, shift=shift).is_settled for _ in range(400)])
    print("called different", called)
    assert called <= 0.08


def test_more_seeds_do_not_turn_the_luck_of_the_test_sample_into_a_difference():
    rng = np.random.default_rng(2)
    called = np.mean([trial(rng, 5, 8, quirks=0.8).is_settled for _ in range(200)])
    print("called different", called)
    assert called <= 0.08


@pytest.mark.parametrize(("seeds", "gap"), [(1, 0.08), (3, 0.04)])
def test_the_documented_gaps_are_found_four_times_in_five(seeds, gap):
    rng = np.random.default_rng(3)
    found = np.mean([trial(rng, 5, seeds, gap).is_settled for _ in range(300)])
    print("found", found)
    assert found >= 0.8


@pytest.mark.parametrize("seeds", [1, 2])
def test_under_three_fits_say_nothing_of_methods_but_what_would_settle_it(seeds):
    found = trial(np.random.default_rng(4), 1, seeds, gap=0.19)
    assert found.p_value < 0.01
    assert not found.is_settled
    assert "fitted models differ" in found.verdict
    assert found.seeds_to_settle == 3


def test_the_seeds_that_are_advised_do_settle_it():
    rng = np.random.default_rng(5)
    unsettled = (trial(rng, 5, 2, 0.03) for _ in range(200))
    advised = [each.seeds_to_settle for each in unsettled if abs(each.value - 0.03) < 0.005]
    seeds = int(np.median([each for each in advised if each]))
    assert 0.7 < np.mean([trial(rng, 5, seeds, 0.03).is_settled for _ in range(150)]) < 0.97


def between_hospitals(rng, seeds, noise, sizes=(70, 280)):
    """Both methods' probabilities for each seed, with one image a patient."""
    labels = np.concatenate([np.repeat([0, 1], size) for size in sizes])
    folds = np.repeat(np.arange(len(sizes)), [2 * size for size in sizes])
    shared, own = rng.normal(size=len(labels)), rng.normal(size=(2, len(labels)))

    def run(side):
        signal = 1 + rng.normal(0, noise, len(sizes))[folds]
        values = stats.norm.cdf(
            signal * labels + 0.7 * shared + 0.5 * own[side] + 0.5 * rng.normal(size=len(labels))
        )
        tested = predictions(labels, labels, probabilities=np.c_[1 - values, values])
        return replace(tested, folds=folds, by_source=True)

    return [(run(0), run(1)) for _ in range(seeds)]


@pytest.mark.parametrize("noise", [0.1, 0.4])
def test_between_hospitals_equal_methods_are_called_different_at_most_8_percent(noise):
    rng = np.random.default_rng(6)
    trials = [paired_difference(between_hospitals(rng, 3, noise), "auc") for _ in range(400)]
    print("called different", called := np.mean([each.is_settled for each in trials]))
    assert called <= 0.08


def test_between_hospitals_it_agrees_with_resampling_patients_and_seeds():
    rng = np.random.default_rng(7)
    pairs = between_hospitals(rng, 8, 0.1, sizes=(30, 60))
    scores = np.array([[side.probabilities[:, 1] for side in pair] for pair in pairs])
    draws = []
    for _ in range(1000):
        seeds, areas = rng.integers(len(pairs), size=len(pairs)), []
        for hospital in (0, 1):
            here = pairs[0][0].folds == hospital
            sides = (np.flatnonzero(here & (pairs[0][0].labels == c)) for c in (0, 1))
            well, ill = (scores[seeds][..., rng.choice(rows, len(rows))] for rows in sides)
            areas.append((ill[..., None] > well[..., None, :]).mean(axis=(0, 2, 3)))
        draws.append(-np.diff(np.mean(areas, axis=0))[0])
    # Resampling both counts their interaction thrice, so it is a little wider.
    low, high = paired_difference(pairs, "auc").interval
    assert 0.8 < (high - low) / np.ptp(np.quantile(draws, [0.025, 0.975])) < 1.1
    assert (high + low) / 2 == pytest.approx(np.mean(draws), abs=0.005)


def test_it_is_obuchowski_and_rockettes_analysis_with_the_jackknife():
    pairs = between_hospitals(np.random.default_rng(8), 5, 0.4, sizes=(25,))
    labels, count = pairs[0][0].labels, len(pairs[0][0])

    def differences(kept):
        areas = [[roc_auc_score(labels[kept], s.probabilities[kept, 1]) for s in p] for p in pairs]
        return -np.diff(areas)[:, 0]

    whole = differences(np.arange(count))
    left_out = np.array([differences(np.arange(count) != each) for each in range(count)])
    covariances = np.cov(left_out.T, ddof=0) * (count - 1)
    between = whole.var(ddof=1) / 5
    variance = between + max(covariances[~np.eye(5, dtype=bool)].mean(), 0)
    ours = over_fits([[influences(a, "auc")[0] - influences(b, "auc")[0]] for a, b in pairs])
    assert ours.value == pytest.approx(whole.mean())
    assert ours.error**2 == pytest.approx(variance, rel=0.02)
    # Hillis takes the covariance as known; allowing for its error can only lower his figure.
    assert 4 < ours.freedom <= 4 * (variance / between) ** 2 * 1.02


def test_holm_steps_down():
    assert holm([0.01, 0.04, 0.03]) == pytest.approx([0.03, 0.06, 0.06])
