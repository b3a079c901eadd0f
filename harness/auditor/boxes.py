"""Ranges of hits and false alarms for each class, narrowed to what a reading allows.

Two corners of a rectangle bound every quantity there, so nothing that could fit is ever cut away.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harness.auditor.quantities import Quantities, harmonic
from harness.auditor.readings import Target, class_weights
from harness.auditor.spans import EPSILON, Span
from harness.scoring.predictions import Array

CELLS = 48
"""A class's rectangle is examined in at most so many cells along each side."""


@dataclass(frozen=True)
class Cells:
    """Rectangles of one class. `first` and `last` hold (hits, false alarms) for each."""

    first: Array
    last: Array
    least: Quantities
    most: Quantities

    @classmethod
    def covering(cls, first: Array, last: Array, size: int, total: int) -> "Cells":
        edges = [
            np.unique(np.linspace(a, b + 1, CELLS + 1).astype(int))
            for a, b in zip(first, last, strict=True)
        ]
        firsts = np.stack(np.meshgrid(edges[0][:-1], edges[1][:-1]), -1).reshape(-1, 2)
        lasts = np.stack(np.meshgrid(edges[0][1:], edges[1][1:]), -1).reshape(-1, 2) - 1
        least = Quantities.at(firsts[:, 0], lasts[:, 1], size, total, undefined=0)
        most = Quantities.at(lasts[:, 0], firsts[:, 1], size, total, undefined=1)
        return cls(firsts, lasts, least, most)

    def where(self, kept: Array) -> "Cells":
        return Cells(
            self.first[kept], self.last[kept], self.least.where(kept), self.most.where(kept)
        )

    def plane(self, metric: str) -> tuple[Array, Span]:
        """Slopes, and bounds on what is left of the metric after the slopes times the counts."""
        centres, least, most = (self.first + self.last) / 2, self.least[metric], self.most[metric]
        middle = (least + most) / 2
        slopes = np.linalg.lstsq(centres - centres.mean(0), middle - middle.mean(), rcond=1e-9)[0]
        ends = np.stack([self.first * slopes, self.last * slopes])
        return slopes, ((least - ends.max(0).sum(1)).min(), (most - ends.min(0).sum(1)).max())


@dataclass(frozen=True)
class Box:
    sizes: Array
    cells: list[Cells]

    @cached_property
    def first(self) -> Array:
        return np.array([cells.first.min(0) for cells in self.cells])

    @cached_property
    def last(self) -> Array:
        return np.array([cells.last.max(0) for cells in self.cells])

    def class_ranges(self, metric: str) -> Array:
        return np.array(
            [(cells.least[metric].min(), cells.most[metric].max()) for cells in self.cells]
        )

    def range_of(self, scope: int | str, metric: str) -> Span:
        if scope == "multiclass":
            return (-1, 1)
        if isinstance(scope, str) and scope.endswith("-harmonic"):
            both = (
                self.range_of(scope.partition("-")[0], name) for name in ("precision", "recall")
            )
            low, high = harmonic(*(np.array(pair) for pair in both))
        else:
            low, high = class_weights(scope, self.sizes) @ self.class_ranges(metric)
        return low, high

    def allows(self, target: Target) -> bool:
        low, high = self.range_of(target.scope, target.metric)
        return low <= target.high + EPSILON and high >= target.low - EPSILON


def whole_box(targets: Sequence[Target], sizes: Array) -> Box | None:
    last = np.stack([sizes, sizes.sum() - sizes], axis=1)
    return narrowed(targets, sizes, np.zeros_like(last), last)


def narrowed(targets: Sequence[Target], sizes: Array, first: Array, last: Array) -> Box | None:
    """The part of the rectangles that can fit the targets, or None if there is none."""
    while True:
        first, last = _balanced(sizes, first, last)
        if (first > last).any():
            return None
        box = Box(
            sizes,
            [Cells.covering(*each, sizes.sum()) for each in zip(first, last, sizes, strict=True)],
        )
        kept = [np.ones(len(cells.first), dtype=bool) for cells in box.cells]
        for target in separable(targets, box):
            weights = class_weights(target.scope, sizes)
            shares = weights[:, None] * box.class_ranges(target.metric)
            for index in np.flatnonzero(weights):
                others, cells = shares.sum(0) - shares[index], box.cells[index]
                kept[index] &= (
                    weights[index] * cells.least[target.metric] + others[0] <= target.high + EPSILON
                )
                kept[index] &= (
                    weights[index] * cells.most[target.metric] + others[1] >= target.low - EPSILON
                )
        if not all(each.any() for each in kept):
            return None
        box = Box(sizes, [cells.where(each) for cells, each in zip(box.cells, kept, strict=True)])
        if not all(box.allows(target) for target in targets):
            return None
        if (box.last - box.first + 1 > 0.7 * (last - first + 1)).all():
            return box
        first, last = box.first, box.last


def separable(targets: Sequence[Target], box: Box) -> list[Target]:
    """The targets that are weighted means over classes, and those that a harmonic mean implies."""
    implied = []
    for target in targets:
        average, _, harmonic_mean = str(target.scope).partition("-")
        if harmonic_mean:
            for known, other in (("recall", "precision"), ("precision", "recall")):
                low, high = box.range_of(average, known)
                for each in targets:
                    if (each.scope, each.metric) == (average, known):
                        low, high = max(low, each.low), min(high, each.high)
                bounds = _partner(target.low, high, 0), _partner(target.high, low, 1)
                implied.append(Target(target.figure, average, other, *bounds))
        elif target.scope != "multiclass":
            implied.append(target)
    return implied


def _partner(mean: float, known: float, otherwise: float) -> float:
    """The value whose harmonic mean with `known` is `mean`."""
    return mean * known / (2 * known - mean) if 2 * known - mean > 1e-9 and mean > 0 else otherwise


def _balanced(sizes: Array, first: Array, last: Array) -> tuple[Array, Array]:
    """Every miss of one class is a false alarm of another."""
    misses = np.stack([sizes - last[:, 0], sizes - first[:, 0]])
    alarms = np.stack([first[:, 1], last[:, 1]])
    fewest = max(misses[0].sum(), alarms[0].sum())
    most = min(misses[1].sum(), alarms[1].sum())

    def tightened(own: Array, opposite: Array) -> Array:
        low = np.maximum(own[0], fewest - (own[1].sum() - own[1]))
        high = np.minimum(own[1], most - np.maximum(own[0].sum() - own[0], opposite[0]))
        return np.stack([low, high])

    misses, alarms = tightened(misses, alarms), tightened(alarms, misses)
    return np.stack([sizes - misses[1], alarms[0]], 1), np.stack([sizes - misses[0], alarms[1]], 1)
