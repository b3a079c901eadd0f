"""Trying every point of a box, where the linear figures leave few enough.

Recall depends on the hits alone and specificity on the false alarms alone, so each side is listed
by itself, and only pairs with the same number of mistakes are compared.
"""

from collections.abc import Sequence

import numpy as np

from harness.auditor.boxes import Box, separable
from harness.auditor.quantities import Quantities
from harness.auditor.readings import Reading, Target, class_weights
from harness.auditor.spans import EPSILON
from harness.scoring.predictions import Array

MOST_LISTED, MOST_PAIRS, MOST_CANDIDATES = 1_500_000, 60_000_000, 2000
_PAIRS_AT_ONCE = 200_000
Limit = tuple[Array, float, float]
"""Slopes that are not negative, and bounds on their product with one side's counts."""


def candidates(reading: Reading, box: Box) -> Array | None:
    """Points (n, classes, 2) that include every solution in the box; None if too many."""
    sizes, targets = box.sizes, separable(reading, box)
    total, ones = sizes.sum(), np.ones(len(sizes))
    hits = _listed(box.first[:, 0], box.last[:, 0], _limits(targets, "recall", sizes))
    if hits is None or not len(hits):
        return None if hits is None else np.empty((0, len(sizes), 2), dtype=int)
    mistakes = total - hits.sum(1)
    limits = [(ones, mistakes.min(), mistakes.max()), *_limits(targets, "specificity", sizes)]
    if (alarms := _listed(box.first[:, 1], box.last[:, 1], limits)) is None:
        return None
    alarmed = alarms.sum(1)
    pairs = np.bincount(mistakes, minlength=total + 1) * np.bincount(alarmed, minlength=total + 1)
    if pairs.sum() > MOST_PAIRS or (box.last - box.first + 1).prod(1).sum() > MOST_LISTED:
        return None

    others = [target for target in targets if target.metric not in ("recall", "specificity")]
    sieve = _Sieve(box, sorted(others, key=lambda target: target.high - target.low))
    found = [np.empty((0, len(sizes), 2), dtype=int)]
    for count in np.flatnonzero(pairs):
        left, right = hits[mistakes == count], alarms[alarmed == count]
        step = max(1, _PAIRS_AT_ONCE // len(right))
        for start in range(0, len(left), step):
            points = sieve.passed(left[start : start + step], right)
            found.append(points[(sizes - points[..., 0] + points[..., 1] <= count).all(1)])
            if sum(map(len, found)) > MOST_CANDIDATES:
                return None
    return np.concatenate(found)


class _Sieve:
    """Each class's share of each figure, looked up by its hits and false alarms."""

    def __init__(self, box: Box, targets: Sequence[Target]) -> None:
        self.first, self.targets = box.first, targets
        self.tables = []
        for index, (first, last, size) in enumerate(
            zip(box.first, box.last, box.sizes, strict=True)
        ):
            hits, alarms = np.mgrid[first[0] : last[0] + 1, first[1] : last[1] + 1]
            values = Quantities.at(hits, alarms, size, box.sizes.sum(), undefined=np.nan)
            weights = [class_weights(target.scope, box.sizes)[index] for target in targets]
            self.tables.append(
                [
                    w * values[t.metric] if w else 0.0 * hits
                    for w, t in zip(weights, targets, strict=True)
                ]
            )

    def passed(self, hits: Array, alarms: Array) -> Array:
        rows, columns = (hits - self.first[:, 0])[:, None], (alarms - self.first[:, 1])[None]
        left, right = np.arange(len(hits))[:, None], np.arange(len(alarms))[None]
        for number, target in enumerate(self.targets):
            value = sum(
                table[number][rows[..., index], columns[..., index]]
                for index, table in enumerate(self.tables)
            )
            # Whatever 0/0 was taken for, the last check decides.
            kept = np.isnan(value) | (value >= target.low - EPSILON) & (
                value <= target.high + EPSILON
            )
            left, right = (np.broadcast_to(side, np.shape(kept))[kept] for side in (left, right))
            rows, columns = hits[left] - self.first[:, 0], alarms[right] - self.first[:, 1]
        of_hits, of_alarms = (side.ravel() for side in np.broadcast_arrays(left, right))
        return np.stack([hits[of_hits], alarms[of_alarms]], axis=-1)


def _limits(targets: Sequence[Target], metric: str, sizes: Array) -> list[Limit]:
    own = [(class_weights(t.scope, sizes), t.low, t.high) for t in targets if t.metric == metric]
    if metric == "recall":
        return [(weights / sizes, low, high) for weights, low, high in own]
    return [(weights / (sizes.sum() - sizes), 1 - high, 1 - low) for weights, low, high in own]


def _listed(first: Array, last: Array, limits: Sequence[Limit]) -> Array | None:
    """Every vector of whole numbers from `first` to `last` within the limits."""
    vectors = np.empty((1, 0), dtype=int)
    for index in range(len(first)):
        low, high = np.full(len(vectors), first[index]), np.full(len(vectors), last[index])
        for slopes, least, most in limits:
            if slope := slopes[index]:
                so_far, later = vectors @ slopes[:index], slopes[index + 1 :]
                low = np.maximum(
                    low, np.ceil((least - EPSILON - so_far - later @ last[index + 1 :]) / slope)
                )
                high = np.minimum(
                    high, np.floor((most + EPSILON - so_far - later @ first[index + 1 :]) / slope)
                )
        counts = (high - low + 1).clip(0).astype(int)
        if counts.sum() > MOST_LISTED:
            return None
        values = np.repeat(low.astype(int) - counts.cumsum() + counts, counts) + np.arange(
            counts.sum()
        )
        vectors = np.column_stack([np.repeat(vectors, counts, axis=0), values])
    return vectors
