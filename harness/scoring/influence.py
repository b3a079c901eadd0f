"""How much each image moves a score. Summed by group, these are the jackknife's deviations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from harness.scoring import metrics
from harness.scoring.predictions import Array, Predictions

METRICS = ("balanced_accuracy", "accuracy", "auc")
"""Those by which methods can be compared."""


@dataclass(frozen=True)
class Influence:
    """A score, or a difference of two, on one sample of patients."""

    value: float
    by_image: Array
    tested: Predictions

    def __sub__(self, other: "Influence") -> "Influence":
        """Both must be of the same images in the same order."""
        return Influence(self.value - other.value, self.by_image - other.by_image, self.tested)

    @property
    def variance(self) -> float:
        """From the test sample alone."""
        return float((np.bincount(self.tested.group_index, self.by_image) ** 2).sum())


def influences(predictions: Predictions, metric: str) -> list[Influence]:
    """One for each hospital where their AUCs are averaged, and otherwise just one."""
    if metric != "auc":
        if predictions.by_source:  # Hospitals are no repeats, so together they count as one fit.
            predictions = replace(predictions, folds=np.zeros_like(predictions.folds))
        return [_of_recalls(predictions, metric)]
    return [
        mean_influence([of_auc(part, label) for label in np.unique(part.labels)])
        for part in predictions.hospitals
    ]


def of_auc(predictions: Predictions, label: int) -> Influence:
    """One class against the rest, by DeLong's placement values. Both sides must occur."""
    assert predictions.probabilities is not None
    positive = predictions.labels == label
    placements = metrics.placements(positive, predictions.probabilities[:, label])
    area, by_image = float(placements[positive].mean()), np.empty(len(predictions))
    for side in (positive, ~positive):
        by_image[side] = (placements[side] - area) * _scale(predictions, side)
    return Influence(area, by_image, predictions)


def mean_influence(parts: Sequence[Influence]) -> Influence:
    """Of several scores on the same images."""
    value = float(np.mean([part.value for part in parts]))
    return replace(parts[0], value=value, by_image=np.mean([p.by_image for p in parts], axis=0))


def class_weights(predictions: Predictions, metric: str) -> Array:
    """Both accuracies are weighted means of the classes' recalls."""
    support = predictions.confusion.sum(1)
    weights = support if metric == "accuracy" else support > 0
    return weights / weights.sum()


def _of_recalls(predictions: Predictions, metric: str) -> Influence:
    weights, correct = class_weights(predictions, metric), predictions.correct
    value, by_image = 0.0, np.empty(len(predictions))
    for label in np.flatnonzero(weights):
        own = predictions.labels == label
        recall = correct[own].mean()
        value += weights[label] * recall
        by_image[own] = weights[label] * (correct[own] - recall) * _scale(predictions, own)
    return Influence(float(value), by_image, predictions)


def _scale(predictions: Predictions, chosen: Array) -> float:
    """An image's weight in the mean of those chosen, with Bessel's correction for their groups."""
    groups = predictions.count_groups(chosen)
    return float(np.sqrt(groups / max(groups - 1, 1)) / chosen.sum())
