"""95% intervals that count groups: by Jeffreys draws on reduced counts, or DeLong's for an AUC."""

from collections.abc import Sequence

import numpy as np
from scipy.special import betaincinv, expit, logit, stdtrit

from harness.scoring import metrics
from harness.scoring.influence import Influence
from harness.scoring.predictions import Array, Predictions

DRAWS = 2000
_CAUTION = 3
"""So many groups' worth of belief that a patient's images are all right or all wrong."""


def independent_share(predictions: Predictions, outcomes: Array | None = None) -> Array:
    """Each class's effective size over its size: the inverse of its design effect.

    That starts from Kish's, as if groups stood or fell whole, which is all that can be defended
    when 15 of 15 are right. It moves to the observed one as groups show their rarer outcome.
    """
    shares = np.ones(len(predictions.classes))
    outcomes = predictions.correct if outcomes is None else outcomes
    for label in np.unique(predictions.labels):
        own = predictions.labels == label
        groups, rate = predictions.group_index[own], outcomes[own].mean()
        sizes, rare = np.bincount(groups), np.bincount(groups, outcomes[own] != (rate > 0.5))
        effect = most = (sizes**2).sum() / sizes.sum()
        if evidence := np.count_nonzero(rare[sizes > 1]):
            rate = min(rate, 1 - rate)
            observed = ((rare - rate * sizes) ** 2).sum() / (sizes.sum() * rate * (1 - rate))
            effect = (evidence * observed + _CAUTION * most) / (evidence + _CAUTION)
        shares[label] = 1 / np.clip(effect, 1, most)
    return shares


def draw_shares(counts: Array, prior: Array, shares: Array, seed: int = 0) -> Array:
    """Plausible true proportions (draws, classes, outcomes) behind counts (classes, outcomes)."""
    # RandomState's stream is frozen, so a published interval stays the same under any NumPy.
    rng = np.random.RandomState(seed)
    weights = rng.standard_gamma(counts * shares[:, None] + prior, (DRAWS, *counts.shape))
    return metrics.ratio(weights, weights.sum(-1, keepdims=True))


def draw_confusions(confusion: Array, shares: Array, seed: int = 0) -> Array:
    """Matrices (2, draws, classes, classes): one set for lower bounds, and one for upper bounds.

    Half an image is added to each class's hits, and half an image to its misses together. Where
    at most one image was missed, that half alone would pull an upper bound below a true score near
    100%, so there it is left out; likewise for hits and lower bounds.
    """
    hit, sizes = np.eye(len(confusion)), confusion.sum(-1, keepdims=True)
    miss = (1 - hit) / max(len(confusion) - 1, 1)
    hits = np.diagonal(confusion)[:, None]
    few_hits, few_misses = (counts * shares[:, None] <= 1 for counts in (hits, sizes - hits))
    priors = (hit * ~few_hits + miss, hit + miss * ~few_misses)
    return np.stack([draw_shares(confusion, prior / 2, shares, seed) * sizes for prior in priors])


def recall_bounds(confusion: Array, shares: Array) -> Array:
    """Jeffreys intervals, which for a single proportion need no draws."""
    hits, support = np.diagonal(confusion), confusion.sum(1)
    alpha, beta = (0.5 + counts * shares for counts in (hits, support - hits))
    low, high = (betaincinv(alpha, beta, tail) for tail in (0.025, 0.975))
    return np.stack([np.where(hits == 0, 0, low), np.where(hits == support, 1, high)], -1)


def auc_bounds(hospitals: Sequence[Influence], label: int | None = None) -> list[float]:
    """Of their mean, on the logit scale, with DeLong's variance by group (Obuchowski, 1997).

    `label` is given for the AUC of one class against the rest.
    """
    area = float(np.mean([each.value for each in hospitals]))
    error = np.sqrt(sum(each.variance for each in hospitals)) / len(hospitals)
    sizes = [_group_counts(each.tested, label) for each in hospitals]
    rarest, others = sum(each[0] for each in sizes), sum(sum(each[1:]) for each in sizes)
    low = high = area
    if 0 < area < 1:
        margin = stdtrit(max(rarest - 1, 1), 0.975) * error / (area * (1 - area))
        low, high = expit(logit(area) - margin), expit(logit(area) + margin)
    # A perfect ranking has no variance. Newcombe's (2006) bound for it is the most that is claimed.
    most = 1 / (1 + 1.96**2 * (2 + rarest + others) / (4 * rarest * others))
    return [float(min(low, most)), float(max(high, 1 - most))]


def _group_counts(tested: Predictions, label: int | None) -> list[int]:
    """Of each class, or of one and the rest; the fewest first."""
    sides = tested.labels if label is None else tested.labels == label
    return sorted(tested.count_groups(sides == side) for side in np.unique(sides))


def bounds(draws: Array | tuple[Array, Array], estimate: Array | float) -> Array:
    """Lower and upper bounds, from the draws for each, on the last axis. They hold the estimate."""
    tail = DRAWS // 40
    low, high = np.sort(draws[0], axis=0)[tail], np.sort(draws[1], axis=0)[-1 - tail]
    return np.stack([np.minimum(low, estimate), np.maximum(high, estimate)], -1)
