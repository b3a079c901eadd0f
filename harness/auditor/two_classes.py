"""The exact answer for two classes, even where only their total is known.

A box is a range of the first class's size, its misses and its false alarms. Each figure is bounded
at two corners. Boxes that cannot give it are dropped, and the rest are cut down to points.
"""

from collections.abc import Iterator

import numpy as np

from harness.auditor.quantities import Quantities, harmonic
from harness.auditor.readings import ACCURACY, ClassSizes, Options, Reading, Scope, first_fit
from harness.auditor.spans import EPSILON
from harness.scoring.predictions import Array

_PIECES, _BOXES_AT_ONCE = 256, 48


def search(
    options: Options, sizes: ClassSizes, total: int
) -> Iterator[tuple[Reading, Array] | None]:
    """Yields None after each step, and any matrix that fits; if it never does, none exists."""
    size = sizes[0] or (sizes[1] and total - sizes[1])
    least, most = (size, size) if size else (1, total - 1)
    pending = [np.array([[[least, 0, 0], [most, most, total - least]]])]
    while pending:
        boxes = _possible(options, _pieces(pending.pop(), total), total)
        if len(boxes):
            size, fn, fp = (boxes.sum(1) // 2).T
            matrices = np.stack([size - fn, fn, fp, total - size - fp], -1).reshape(-1, 1, 2, 2)
            if len(matrices := matrices[(matrices >= 0).all((1, 2, 3))]):
                yield first_fit(options, matrices)
            boxes = boxes[(boxes[:, 0] < boxes[:, 1]).any(1)]
            pending += [boxes[n : n + _BOXES_AT_ONCE] for n in range(0, len(boxes), _BOXES_AT_ONCE)]
        yield None


def _pieces(boxes: Array, total: int) -> Array:
    """Of boxes (n, first and last, 3), those with no more mistakes than images."""
    sides = np.flatnonzero((boxes[:, 0] < boxes[:, 1]).any(0))
    count = round((_PIECES * max(1, 4 // len(boxes))) ** (1 / max(1, len(sides))))
    for side in sides:
        first, last = boxes[:, 0, side, None], boxes[:, 1, side, None]
        edges = first + (last + 1 - first) * np.arange(count + 1) // count
        boxes = boxes.repeat(count, axis=0)
        boxes[:, 0, side], boxes[:, 1, side] = edges[:, :-1].ravel(), edges[:, 1:].ravel() - 1
        boxes = boxes[boxes[:, 0, side] <= boxes[:, 1, side]]
    return boxes[(boxes[:, 0, 1] <= boxes[:, 1, 0]) & (boxes[:, 0, 2] <= total - boxes[:, 0, 0])]


def _possible(options: Options, boxes: Array, total: int) -> Array:
    for ways in sorted(options, key=lambda ways: (len(ways), ways[0].metric != "recall")):
        bounds, kept = _Bounds(boxes, total), np.zeros(len(boxes), bool)
        for way in ways:
            low, high = (bounds.of(way.scope, way.metric, end) for end in (0, 1))
            kept |= (low <= way.high + EPSILON) & (high >= way.low - EPSILON)
        if not len(boxes := boxes[kept]):
            break
    return boxes


class _Bounds:
    def __init__(self, boxes: Array, total: int) -> None:
        self.boxes, self.total = boxes.astype(float), total

    def of(self, scope: Scope, metric: str, end: int) -> Array:
        """The least value in each box if `end` is 0, and the most if it is 1."""
        size, other_size = self.boxes[:, end, 0], self.total - self.boxes[:, 1 - end, 0]
        fn, fp = self.boxes[:, 1 - end, 1], self.boxes[:, 1 - end, 2]
        if metric == "accuracy" or scope == "micro" or (scope, metric) == ACCURACY:
            return 1 - (fn + fp) / self.total
        if isinstance(scope, int):
            tp, tn = (size - fn).clip(0), (other_size - fp).clip(0)
            value = (Quantities(tn, fp, fn, tp, end) if scope else Quantities(tp, fn, fp, tn, end))[
                metric
            ]
            if metric == "kappa":  # Below 0, it need not rise with the hits if the sizes change.
                loose = np.maximum(value, 0) if end else np.where(value > 0, value, -1)
                return np.where(self.boxes[:, 0, 0] < self.boxes[:, 1, 0], loose, value)
            return value
        if scope.endswith("-harmonic"):
            return harmonic(
                *(self.of(scope.partition("-")[0], m, end) for m in ("precision", "recall"))
            )
        first, second = (self.of(number, metric, end) for number in (0, 1))
        shares = self.boxes[:, :, 0].T / self.total if scope == "weighted" else np.full((1, 1), 0.5)
        means = shares * first + (1 - shares) * second
        return means.max(0) if end else means.min(0)
