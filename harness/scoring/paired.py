"""Differences between methods, or between their fitted models."""

from collections.abc import Sequence

import msgspec
import numpy as np

from harness.scoring import intervals, metrics
from harness.scoring.influence import class_weights, influences
from harness.scoring.predictions import Predictions
from harness.scoring.retraining import ALPHA, over_fits

PERMUTATIONS = 10_000
USUAL_FOLDS = 5


class Difference(msgspec.Struct, frozen=True):
    """The first less the second."""

    metric: str
    value: float
    interval: list[float]
    p_value: float | None = None
    fits: int = 1
    """Of each side; between hospitals, for each hospital."""
    allows_for_training: bool = False
    """Whether it is about the methods. If not, it is about these fitted models alone."""
    seeds: int = 1
    folds_to_settle: int | None = None
    """Given where one split should become so many folds."""
    seeds_to_settle: int | None = None
    """In all. It is None where the question is settled, or more seeds are unlikely to do so."""

    @property
    def is_settled(self) -> bool:
        return self.allows_for_training and self.p_value is not None and self.p_value <= ALPHA

    @property
    def verdict(self) -> str:
        models = "these two fitted models" if self.fits == 1 else "these fitted models"
        subject = "the methods" if self.allows_for_training else models
        if self.p_value is None or self.p_value > ALPHA:
            return f"{subject} cannot be told apart"
        if self.interval[0] <= 0 <= self.interval[1]:
            return f"{subject} differ on these images, but a small class leaves the margin open"
        return f"{subject} differ"


def paired_difference(
    pairs: Sequence[tuple[Predictions, Predictions]],
    metric: str = "balanced_accuracy",
    can_add_folds: bool = False,
) -> Difference:
    """Each pair is one seed's predictions by both sides, of the same images in the same order."""
    found = over_fits(
        [
            [a - b for a, b in zip(*(influences(side, metric) for side in pair), strict=True)]
            for pair in pairs
        ]
    )
    interval, p_value = found.interval, found.p_value
    if not found.is_about_methods and len(pairs) == 1 and metric != "auc":
        interval = _interval(*pairs[0], metric, found.value)
        p_value = permutation_p_value(*pairs[0], metric)
    is_settled = found.is_about_methods and p_value <= ALPHA
    folds = USUAL_FOLDS if can_add_folds and not is_settled else None
    seeds = None if is_settled else found.seeds_to_settle(folds or 1)
    evidence = (found.fits, found.is_about_methods, found.seeds, folds, seeds)
    return Difference(metric, found.value, np.clip(interval, -1, 1).tolist(), p_value, *evidence)


def permutation_p_value(first: Predictions, second: Predictions, metric: str) -> float:
    """Two-sided, from swapping two models' answers group by group."""
    weights = class_weights(first, metric) / first.confusion.sum(1).clip(1)
    leads = weights[first.labels] * (first.correct.astype(int) - second.correct)
    gains = np.bincount(first.group_index, leads)
    gains, rng = gains[gains != 0], np.random.RandomState(0)
    signs = (
        2.0 * rng.randint(2, size=(len(gains), 500), dtype=np.int8) - 1
        for _ in range(PERMUTATIONS // 500)
    )
    swapped = np.hstack([gains @ block for block in signs])
    as_large = int(np.count_nonzero(np.abs(swapped) >= abs(gains.sum()) - 1e-12))
    return (1 + as_large) / (1 + PERMUTATIONS)


def unpaired_difference(first: Predictions, second: Predictions, metric: str) -> Difference:
    """For predictions on different test sets, taken as independent."""
    values, draws = [], []
    for seed, side in enumerate((first, second)):
        drawn = intervals.draw_confusions(side.confusion, intervals.independent_share(side), seed)
        values.append(float(metrics.overall(side.confusion)[metric]))
        draws.append(metrics.overall(drawn)[metric])
    value = values[0] - values[1]
    return Difference(metric, value, intervals.bounds(draws[0] - draws[1][::-1], value).tolist())


def _interval(first: Predictions, second: Predictions, metric: str, value: float) -> list[float]:
    outcome = 1 + first.correct.astype(int) - second.correct  # Lost, tied or won.
    counts = np.bincount(first.labels * 3 + outcome, minlength=3 * len(first.classes))
    shares = intervals.independent_share(first, first.correct == second.correct)
    draws = intervals.draw_shares(counts.reshape(-1, 3), np.full(3, 0.5), shares)
    drawn = (draws[..., 2] - draws[..., 0]) @ class_weights(first, metric)
    return intervals.bounds((drawn, drawn), value).tolist()
