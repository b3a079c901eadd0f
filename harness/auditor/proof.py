"""The exact answer for one test set: a matrix, or proof that there is none.

The unknowns are each class's hits and false alarms. Linear metrics go to scipy's milp as they are,
and the others as planes with bounded error. A box whose solution misses is halved, until its
points can all be tried. Constraints are only ever too loose, so "no solution" is a proof.
"""

from collections.abc import Iterator
from itertools import count

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from harness.auditor.boxes import Box, narrowed, separable
from harness.auditor.enumeration import candidates
from harness.auditor.quantities import LINEAR
from harness.auditor.readings import Reading, Target, class_weights, fits
from harness.auditor.spans import Span
from harness.scoring.predictions import Array

_SLACK = 1e-4
"""In images: far above the solver's own tolerance, so that it never rejects a true solution."""
_INFEASIBLE = 2
_ENUMERATE_EVERY = 4

Constraint = tuple[Array, float, float]
"""Slopes (classes, 2), and bounds on their product with the unknowns."""


def prove(reading: Reading, start: Box) -> Iterator[Array | None]:
    """Yields None after each step, and any matrix that fits; if it never does, none exists."""
    pending = [(start.first, start.last)]
    for step in count():
        if not pending:
            break
        box = narrowed(reading, start.sizes, *pending.pop())
        possible, point = _solve(reading, box) if box else (False, None)
        if box and possible:
            if point is not None and fits(reading, (matrix := _matrix(box.sizes, point))[None]):
                yield matrix
            is_point = (box.first == box.last).all()
            if is_point or step % _ENUMERATE_EVERY == 0:
                yield None  # The search may be quicker, so it gets its turn first.
                points = candidates(reading, box)
                for each in [] if points is None else points:
                    matrix = _matrix(box.sizes, each)
                    if fits(reading, matrix[None]):
                        yield matrix
                possible = points is None
            if possible:
                pending += _halves(box, point)
        yield None


def _halves(box: Box, point: Array | None) -> list[tuple[Array, Array]]:
    """Cut across the side that is longest for its class's size; the point's half comes last."""
    relative = (box.last - box.first) / box.sizes[:, None]
    side = np.unravel_index(relative.argmax(), relative.shape)
    lower_last, upper_first = box.last.copy(), box.first.copy()
    lower_last[side] = (box.first[side] + box.last[side]) // 2
    upper_first[side] = lower_last[side] + 1
    halves = [(box.first, lower_last), (upper_first, box.last)]
    return halves[::-1] if point is not None and point[side] <= lower_last[side] else halves


def _solve(reading: Reading, box: Box) -> tuple[bool, Array | None]:
    """Whether the box may hold a solution, and a candidate if the solver found one in time."""
    rows = _matrix_constraints(box.sizes)
    for target in separable(reading, box):
        rows += _constraints(target, box)
    for target in reading:
        if target.scope == "multiclass" and target.metric == "kappa":
            rows += _kappa_constraints(target, box.sizes)
        elif target.scope == "multiclass":
            rows.append(_mcc_constraint(target, box))
    slopes = np.array([row[0].ravel() for row in rows])
    bounds = np.array([row[1:] for row in rows]) - (slopes @ box.first.ravel())[:, None]
    scale = np.maximum(np.abs(slopes).max(axis=1), 1e-9)[:, None]
    low, high = (bounds / scale).T
    solved = milp(
        np.zeros(box.first.size),
        integrality=1,
        bounds=Bounds(0, (box.last - box.first).ravel()),
        constraints=LinearConstraint(slopes / scale, low - _SLACK, high + _SLACK),
        options={"presolve": False, "node_limit": 200, "time_limit": 0.5},
    )
    if solved.x is None:
        return solved.status != _INFEASIBLE, None
    return True, box.first + solved.x.round().astype(int).reshape(-1, 2)


def _matrix_constraints(sizes: Array) -> list[Constraint]:
    """A matrix exists when all calls add up, and no class's mistakes exceed all mistakes."""
    total, rows = float(sizes.sum()), []
    for index, size in enumerate(sizes):
        slopes = np.tile([1.0, 0.0], (len(sizes), 1))
        slopes[index] = (0, 1)
        rows.append((slopes, -np.inf, total - size))
    return [*rows, (np.ones((len(sizes), 2)), total, total)]


def _constraints(target: Target, box: Box) -> list[Constraint]:
    weights, slopes = class_weights(target.scope, box.sizes), np.zeros((len(box.sizes), 2))
    if isinstance(target.scope, int) and target.metric in ("precision", "f1"):
        # A ratio of linear terms: top - bound * bottom keeps its sign.
        factor, size = (2, box.sizes[target.scope]) if target.metric == "f1" else (1, 0)
        low, high = slopes, slopes.copy()
        low[target.scope], high[target.scope] = (
            (factor - b, -b) for b in (target.low, target.high)
        )
        return [(low, target.low * size, np.inf), (high, -np.inf, target.high * size)]
    rest = np.zeros(2)
    for index in np.flatnonzero(weights):
        plane, residual = _plane(target.metric, box, int(index))
        slopes[index] = weights[index] * plane
        rest += weights[index] * np.array(residual)
    return [(slopes, target.low - rest[1], target.high - rest[0])]


def _plane(metric: str, box: Box, index: int) -> tuple[Array, Span]:
    if metric not in LINEAR:
        return box.cells[index].plane(metric)
    size, total = box.sizes[index], box.sizes.sum()
    *slopes, constant = {
        "recall": (1 / size, 0, 0),
        "specificity": (0, -1 / (total - size), 1),
        "accuracy": (1 / total, -1 / total, 1 - size / total),
        "balanced_accuracy": (0.5 / size, -0.5 / (total - size), 0.5),
        "tp": (1, 0, 0),
        "fn": (1, 0, -size),
        "fp": (0, -1, 0),
        "tn": (0, -1, total - size),
    }[metric]
    return np.array(slopes), (constant, constant)


def _kappa_constraints(target: Target, sizes: Array) -> list[Constraint]:
    """It is a ratio of linear terms, in each class's hits and calls."""
    total, calls = float(sizes.sum()), np.stack([sizes, sizes], 1)
    low, high = ([total, 0] - (1 - bound) * calls for bound in (target.low, target.high))
    return [(low, target.low * total**2, np.inf), (high, -np.inf, target.high * total**2)]


def _mcc_constraint(target: Target, box: Box) -> Constraint:
    """The coefficient's numerator is linear; its denominator is bounded over the box."""
    sizes = box.sizes.astype(float)
    total = sizes.sum()
    called = np.stack([box.last.sum(1), box.first.sum(1)]).astype(float)
    # The calls' squares are bounded most tightly by their distance from the sizes.
    apart = np.stack(
        [np.abs(called - sizes).max(0), np.maximum(called[1] - sizes, sizes - called[0]).clip(0)]
    )
    tilted = called * (sizes - sizes.mean())
    cross = np.array([tilted.max(0).sum(), tilted.min(0).sum()]) + total * sizes.mean()
    squares = (apart**2).sum(1) + 2 * cross - sizes @ sizes
    spread = np.sqrt((total**2 - squares).clip(0) * (total**2 - sizes @ sizes))
    return (
        np.stack([total - sizes, -sizes], 1),
        (target.low * spread).min(),
        (target.high * spread).max(),
    )


def _matrix(sizes: Array, point: Array) -> Array:
    """A confusion matrix with these hits and false alarms."""
    matrix, misses, alarms = np.diag(point[:, 0]), sizes - point[:, 0], point[:, 1].copy()
    for row, column in np.argwhere(1 - np.eye(len(sizes))).tolist() * len(sizes):
        # As many as leave every other class's mistakes within all that remain.
        others = np.delete(misses + alarms, [row, column]).max(initial=0)
        moved = max(0, min(misses[row], alarms[column], misses.sum() - others))
        matrix[row, column] += moved
        misses[row] -= moved
        alarms[column] -= moved
    assert not misses.any()
    return matrix
