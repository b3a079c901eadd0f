import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, logit

from harness.scoring.influence import influences
from harness.scoring.intervals import auc_bounds
from harness.scoring.paired import paired_difference
from harness.scoring.scores import score
from tests.helpers import predictions


def scored(labels, values, groups=None):
    return predictions(labels, labels, groups, np.c_[1 - values, values])


def delong(labels, values):
    """As the 1988 paper writes it, from every pair of images: AUCs, and their covariances."""
    ill, well = values[:, labels == 1, None], values[:, None, labels == 0]
    kernel = (ill > well) + 0.5 * (ill == well)
    spread = sum(np.cov(kernel.mean(axis)) / kernel.shape[3 - axis] for axis in (1, 2))
    return kernel.mean(axis=(1, 2)), spread


def clustered(rng, patients, area, clustering):
    sizes = 1 + rng.poisson(0.7, sum(patients))
    groups = np.repeat(np.arange(len(sizes)), sizes)
    labels = np.repeat([0, 1], patients)[groups]
    own, shared = rng.normal(size=len(labels)), rng.normal(size=len(sizes))[groups]
    noise = np.sqrt(clustering) * shared + np.sqrt(1 - clustering) * own
    return scored(labels, expit(noise + labels * stats.norm.ppf(area) * np.sqrt(2)), groups)


@given(st.integers(60, 200), st.integers(60, 200), st.integers(0, 2**32))
def test_with_one_image_a_patient_the_interval_and_the_test_are_delongs(well, ill, seed):
    rng, labels = np.random.default_rng(seed), np.repeat([0, 1], [well, ill])
    shared = labels + rng.normal(size=len(labels))
    values = (expit(shared + rng.normal(0, 0.7, (2, len(labels)))) * 64).round() / 64  # With ties.
    (first, second), spread = delong(labels, values)
    error = np.sqrt(spread[0, 0])
    assert influences(scored(labels, values[0]), "auc")[0].variance == pytest.approx(error**2)
    margin = np.array([-1.96, 1.96]) * error
    interval = score(scored(labels, values[0])).overall.intervals["auc"]
    assert interval == pytest.approx(
        expit(logit(first) + margin / (first * (1 - first))), abs=0.003
    )
    assert interval == pytest.approx(first + margin, abs=0.015)

    found = paired_difference([[scored(labels, each) for each in values]], "auc")
    error = np.sqrt(spread[0, 0] + spread[1, 1] - 2 * spread[0, 1])
    assert found.value == pytest.approx(first - second)
    assert found.p_value == pytest.approx(2 * stats.norm.sf(abs(found.value) / error), abs=0.003)


def test_with_several_images_a_patient_it_agrees_with_a_bootstrap_of_patients():
    rng = np.random.default_rng(0)
    tested = clustered(rng, (120, 80), 0.8, 0.9)
    members = [tested.probabilities[tested.groups == each, 1] for each in range(200)]
    draws = []
    for _ in range(2000):
        well, ill = (
            np.concatenate([members[each] for each in rng.integers(*ends, np.ptp(ends))])
            for ends in ((0, 120), (120, 200))
        )
        draws.append((ill[:, None] > well).mean())
    interval = score(tested).overall.intervals["auc"]
    assert interval == pytest.approx(np.quantile(draws, [0.025, 0.975]), abs=0.01)
    by_image = score(scored(tested.labels, tested.probabilities[:, 1])).overall.intervals["auc"]
    assert np.ptp(by_image) < 0.8 * np.ptp(interval)


@pytest.mark.parametrize("patients", [(100, 10), (40, 20), (150, 150)])
@pytest.mark.parametrize("area", [0.6, 0.85])
def test_intervals_cover_93_to_98_percent_with_clustered_patients(patients, area):
    rng = np.random.default_rng(1)
    bounds = [
        auc_bounds(influences(clustered(rng, patients, area, 0.7), "auc")) for _ in range(1000)
    ]
    print("coverage", covered := np.mean([low <= area <= high for low, high in bounds]))
    assert 0.93 <= covered <= 0.98


def test_a_perfect_ranking_of_few_patients_is_not_certain():
    lows = [
        score(scored(labels := np.repeat([0, 1], n), labels * 1.0)).overall.intervals["auc"][0]
        for n in (5, 15, 500)
    ]
    assert lows == pytest.approx([0.68, 0.88, 0.996], abs=0.005)
