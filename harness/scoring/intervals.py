"""95% intervals from per-class Jeffreys draws, on counts that are reduced for clustering."""

import numpy as np
from scipy.special import betaincinv

from harness.scoring.predictions import Array, Predictions

DRAWS = 2000
Interval = tuple[float, float]


def independent_share(predictions: Predictions) -> Array:
    """For each class, Kish's effective size over its size, if a group's images stood or fell together.

    That is the cautious case, and the only one that can be defended when all 15 of 15 are right.
    """
    shares = np.ones(len(predictions.classes))
    for label in np.unique(predictions.labels):
        sizes = np.bincount(predictions.group_index[predictions.labels == label])
        shares[label] = sizes.sum() / (sizes**2).sum()
    return shares


def draw_shares(counts: Array, prior: Array, shares: Array, seed: int = 0) -> Array:
    """Plausible true proportions (draws, classes, outcomes) behind counts (classes, outcomes)."""
    # RandomState's stream is frozen, so a published interval stays the same under any NumPy.
    rng = np.random.RandomState(seed)
    weights = rng.standard_gamma(counts * shares[:, None] + prior, (DRAWS, *counts.shape))
    return weights / weights.sum(-1, keepdims=True)


def draw_confusions(confusion: Array, shares: Array, seed: int = 0) -> Array:
    """Half an image is added to each class's hits, and half an image to its misses together."""
    classes = len(confusion)
    prior = np.where(np.eye(classes), 0.5, 0.5 / max(classes - 1, 1))
    return draw_shares(confusion, prior, shares, seed) * confusion.sum(-1, keepdims=True)


def recall_bounds(confusion: Array, shares: Array) -> Array:
    """What the draws would give for recall, without their sampling noise."""
    hits, support = np.diagonal(confusion), confusion.sum(1)
    alpha, beta = (0.5 + counts * shares for counts in (hits, support - hits))
    low, high = (betaincinv(alpha, beta, tail) for tail in (0.025, 0.975))
    return np.stack([np.where(hits == 0, 0, low), np.where(hits == support, 1, high)], -1)


def bounds(draws: Array, estimate: Array | float) -> Array:
    """Lower and upper bounds on the last axis. They include the estimate, even at 0 or 100%."""
    ordered, tail = np.sort(draws, axis=0), len(draws) // 40
    return np.stack(
        [np.minimum(ordered[tail], estimate), np.maximum(ordered[-1 - tail], estimate)], -1
    )
