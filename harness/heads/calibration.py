"""Scores into probabilities, by one temperature that is fitted on validation data."""

from itertools import combinations

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_expit, log_softmax

from harness.plugin import Array


def log_probabilities(
    scores: Array, inverse_temperature: float, classes: int, pairwise: bool
) -> Array:
    """`scores` has a column per class or, if `pairwise`, per pair: positive for the first of it."""
    scaled = inverse_temperature * scores.astype(np.float64)
    if not pairwise:
        return log_softmax(scaled, axis=1)
    wins = np.zeros((len(scores), classes))
    for column, (first, second) in enumerate(combinations(range(classes), 2)):
        wins[:, first] += log_expit(scaled[:, column])
        wins[:, second] += log_expit(-scaled[:, column])
    return log_softmax(wins, axis=1)


def fit_inverse_temperature(scores: Array, labels: Array, classes: int, pairwise: bool) -> float:
    """The inverse temperature with the least class-balanced log loss.

    As in Platt scaling, targets fall short of 1, or separable data would give certainty.
    """
    counts = np.bincount(labels, minlength=classes)[labels, None]
    doubt = 1 / (len(labels) / classes + 2)
    targets = np.where(np.arange(classes) == labels[:, None], 1 - doubt, doubt / (classes - 1))
    spread = float(np.abs(scores).mean()) or 1.0

    def loss(logarithm: float) -> float:
        logs = log_probabilities(scores, np.exp(logarithm) / spread, classes, pairwise)
        return -float((targets * logs / counts).sum())

    return float(np.exp(minimize_scalar(loss, bounds=(-5, 8), method="bounded").x)) / spread
