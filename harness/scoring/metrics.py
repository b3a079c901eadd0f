"""Metrics. Those of a confusion matrix also take a stack of matrices; 0/0 counts as 0."""

import math

import numpy as np

from harness.scoring.predictions import Array

CALIBRATION_BINS = 10
_LEAST_PROBABILITY = 1e-7


def per_class(confusion: Array) -> dict[str, Array]:
    """Each class against the rest."""
    matrix = confusion.astype(np.float64)
    hits = np.diagonal(matrix, axis1=-2, axis2=-1)
    actual, called = matrix.sum(-1), matrix.sum(-2)
    return against_rest(hits, actual, called, actual.sum(-1, keepdims=True))


def against_rest(hits: Array, actual: Array, called: Array, total: Array) -> dict[str, Array]:
    """Of `total` images, `actual` are of the class and `called` are said to be, `hits` rightly."""
    rejected = total - actual - called + hits
    spread = np.sqrt((actual * called * (total - actual) * (total - called)).clip(0))
    return {
        "accuracy": ratio(hits + rejected, total),
        "precision": ratio(hits, called),
        "recall": ratio(hits, actual),
        "specificity": ratio(rejected, total - actual),
        "f1": ratio(2 * hits, actual + called),
        "mcc": ratio(total * hits - actual * called, spread),
    }


def overall(confusion: Array, classes: dict[str, Array] | None = None) -> dict[str, Array]:
    """Macro averages are over the classes that occur, as in scikit-learn."""
    classes, matrix = classes or per_class(confusion), confusion.astype(np.float64)
    actual, called = matrix.sum(-1), matrix.sum(-2)
    total, hits = actual.sum(-1), np.trace(matrix, axis1=-2, axis2=-1)
    occurs = actual + called > 0

    def macro(name: str, included: Array = occurs) -> Array:
        return ratio((classes[name] * included).sum(-1), included.sum(-1))

    spread = (total**2 - (actual**2).sum(-1)) * (total**2 - (called**2).sum(-1))
    return {
        "balanced_accuracy": macro("recall", actual > 0),
        "accuracy": ratio(hits, total),
        **{name: macro(name) for name in ("precision", "recall", "specificity", "f1")},
        "mcc": ratio(hits * total - (actual * called).sum(-1), np.sqrt(spread.clip(0))),
        "mean_class_accuracy": macro("accuracy"),
    }


def ratio(top: Array, bottom: Array) -> Array:
    return top / np.where(bottom == 0, np.inf, bottom)


def placements(positive: Array, scores: Array) -> Array:
    """For each image, the share of the other side that it is rightly ranked against; ties are half.

    The AUC is their mean over either side.
    """
    shares = np.empty(len(scores))
    for side in (positive, ~positive):
        others, own = np.sort(scores[~side]), scores[side]
        below = others.searchsorted(own, "left") + others.searchsorted(own, "right")
        shares[side] = below / (2 * len(others))
    return np.where(positive, shares, 1 - shares)


def calibration_bins(happened: Array, confidence: Array) -> tuple[Array, Array, Array]:
    """For each bin of equal width: its count, its summed confidence and its summed outcomes."""
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(np.intp), CALIBRATION_BINS - 1)
    return np.bincount(bins), np.bincount(bins, confidence), np.bincount(bins, happened)


def calibration_error(happened: Array, confidence: Array) -> float:
    _, expected, observed = calibration_bins(happened, confidence)
    return float(np.abs(expected - observed).sum() / len(confidence))


def balanced_log_loss(labels: Array, probabilities: Array) -> float:
    """What searches minimise. It is infinite if a probability is not finite."""
    if not np.isfinite(probabilities).all():
        return math.inf
    losses = -np.log(probabilities[np.arange(len(labels)), labels].clip(_LEAST_PROBABILITY))
    return float(np.mean([losses[labels == label].mean() for label in np.unique(labels)]))
