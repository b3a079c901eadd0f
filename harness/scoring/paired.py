"""Differences between methods."""

from collections.abc import Sequence

import msgspec
import numpy as np

from harness.scoring import intervals, metrics
from harness.scoring.predictions import Array, Predictions

ALPHA = 0.05
PERMUTATIONS = 10_000


class Difference(msgspec.Struct, frozen=True):
    """The first less the second."""

    metric: str
    value: float
    interval: list[float]
    p_value: float | None = None

    @property
    def verdict(self) -> str:
        if self.p_value is None or self.p_value > ALPHA:
            return "they cannot be told apart"
        if self.interval[0] <= 0 <= self.interval[1]:
            return "they differ on these images, but a small class leaves the true margin open"
        return "they differ"


def permutation_p_values(
    methods: Sequence[Predictions], metric: str = "balanced_accuracy"
) -> Array:
    """A matrix of two-sided p-values, from swapping two methods' answers group by group.

    All predictions must be of the same images in the same order.
    """
    reference = methods[0]
    weights = (_class_weights(reference, metric) / reference.confusion.sum(1).clip(1))[
        reference.labels
    ]
    gains = np.stack([np.bincount(reference.group_index, weights * m.correct) for m in methods])
    gains = gains[:, (gains != gains[0]).any(axis=0)]  # Where all agree, a swap changes nothing.
    rng = np.random.RandomState(0)
    signs = (
        2.0 * rng.randint(2, size=(gains.shape[1], 500), dtype=np.int8) - 1
        for _ in range(PERMUTATIONS // 500)
    )
    swapped = np.hstack([gains @ block for block in signs])

    p_values = np.ones((len(methods),) * 2)
    for one in range(len(methods)):
        differences = gains[one + 1 :] - gains[one]
        observed = np.abs(differences.sum(axis=1))
        as_large = np.abs(swapped[one + 1 :] - swapped[one]) >= observed[:, None] - 1e-12
        sampled = (1 + np.count_nonzero(as_large, axis=1)) / (1 + PERMUTATIONS)
        # Hoeffding's bound reaches below 1 / PERMUTATIONS, which correcting many pairs needs.
        bound = 2 * np.exp(-metrics.ratio(observed**2, 2 * (differences**2).sum(axis=1)))
        p_values[one, one + 1 :] = p_values[one + 1 :, one] = np.minimum(sampled, bound)
    return p_values


def holm(p_values: Array) -> Array:
    """A matrix of p-values, corrected over all its pairs."""
    pairs = np.triu_indices(len(p_values), 1)
    order = np.argsort(p_values[pairs], kind="stable")
    stepped = np.maximum.accumulate(p_values[pairs][order] * np.arange(len(order), 0, -1))
    corrected, (first, second) = np.ones_like(p_values), (side[order] for side in pairs)
    corrected[first, second] = corrected[second, first] = stepped.clip(max=1)
    return corrected


def paired_difference(
    first: Predictions, second: Predictions, metric: str = "balanced_accuracy"
) -> Difference:
    """For predictions of the same images in the same order."""
    outcome = 1 + first.correct.astype(int) - second.correct  # Lost, tied or won.
    counts = np.bincount(first.labels * 3 + outcome, minlength=3 * len(first.classes)).reshape(
        -1, 3
    )
    weights = _class_weights(first, metric)
    value = float(metrics.ratio(counts[:, 2] - counts[:, 0], counts.sum(1)) @ weights)
    draws = intervals.draw_shares(counts, np.full(3, 0.5), intervals.independent_share(first))
    drawn = (draws[..., 2] - draws[..., 0]) @ weights
    interval = intervals.bounds((drawn, drawn), value)
    p_value = permutation_p_values([first, second], metric)[0, 1]
    return Difference(metric, value, interval.tolist(), float(p_value))


def unpaired_difference(first: Predictions, second: Predictions, metric: str) -> Difference:
    """For predictions on different test sets, taken as independent."""
    values, draws = [], []
    for seed, side in enumerate((first, second)):
        drawn = intervals.draw_confusions(side.confusion, intervals.independent_share(side), seed)
        values.append(float(metrics.overall(side.confusion)[metric]))
        draws.append(metrics.overall(drawn)[metric])
    value = values[0] - values[1]
    return Difference(metric, value, intervals.bounds(draws[0] - draws[1][::-1], value).tolist())


def _class_weights(predictions: Predictions, metric: str) -> Array:
    """Both accuracies are weighted means of the classes' recalls."""
    support = predictions.confusion.sum(1)
    weights = support if metric == "accuracy" else support > 0
    return weights / weights.sum()
