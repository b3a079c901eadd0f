"""Looking for matrices that fit. Finding one settles the matter; finding none proves nothing.

Counts are first fitted as real numbers. Whole numbers are then drawn around that solution, each
rounded in turn so that the later ones make up for the earlier ones.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr
from scipy.optimize import least_squares

from harness.auditor.readings import Reading, evaluate, fits
from harness.reported.claims import COUNTS
from harness.scoring.predictions import Array

FREE_TOTAL = 200_000
"""Where no size is given, enough images that rounding to whole ones hardly matters."""
_DRAWN_CELLS, _ROUNDS = 30_000, 6


@dataclass(frozen=True)
class Shape:
    """The unknowns: the sizes that are not given, then each run's cells off the diagonal."""

    sizes: Sequence[int | None]
    total: int | None
    runs: int
    has_unequal_runs: bool = False
    """Whether each run has class sizes of its own, which only start from the given ones."""

    @property
    def unknown(self) -> list[int]:
        return [n for n, size in enumerate(self.sizes) if size is None or self.has_unequal_runs]

    def matrices(self, points: Array) -> Array:
        count, unknown, lead = len(self.sizes), self.unknown, points.shape[:-1]
        sets = self.runs if self.has_unequal_runs else 1
        sizes = np.broadcast_to(
            [float(size or 0) for size in self.sizes], (*lead, sets, count)
        ).copy()
        sizes[..., unknown] = points[..., : sets * len(unknown)].reshape(*lead, sets, len(unknown))
        if self.total and unknown:
            sizes[..., unknown[-1]] += self.total - sizes.sum(-1)
        matrices = np.zeros((*lead, self.runs, count, count))
        cells = points[..., sets * len(unknown) :].reshape(*lead, self.runs, -1)
        matrices[..., ~np.eye(count, dtype=bool)] = cells
        matrices[..., range(count), range(count)] = sizes - matrices.sum(-1)
        return matrices

    def start(self, error_rate: float, likely_total: float, rng: np.random.Generator) -> Array:
        count, known = len(self.sizes), sum(size or 0 for size in self.sizes)
        spare = (self.total - known) if self.total else (known or likely_total)
        guessed = iter(rng.dirichlet(np.full(len(self.unknown) or 1, 5.0)) * spare)
        sizes = np.array([size or max(next(guessed), 1) for size in self.sizes])
        rates = error_rate * rng.gamma(2, 0.5, (self.runs, count, count - 1)).clip(
            0.05, 0.99 / error_rate
        )
        starts = np.tile(sizes[self.unknown], self.runs if self.has_unequal_runs else 1)
        return np.r_[starts, (rates * sizes[:, None] / (count - 1)).ravel()]


def hunt(reading: Reading, shape: Shape) -> Iterator[Array | None]:
    """Yields after each fresh start: matrices (runs, classes, classes) that fit, or None."""
    rng = np.random.default_rng(0)
    low, high = np.array([(target.low, target.high) for target in reading]).T
    is_share = np.array([target.metric not in COUNTS for target in reading])
    high = np.where(is_share, np.minimum(high, np.maximum(1, low)), high)
    middle, half = (low + high) / 2, np.maximum((high - low) / 2, 1e-9)
    error_rate = float(
        np.clip(1 - np.median(middle[is_share] if is_share.any() else 0.9), 1e-4, 0.9)
    )

    def misfit(points: Array) -> Array:
        matrices = shape.matrices(points)
        negative = matrices.clip(max=0).sum((-1, -2, -3))
        empty = (1 - matrices.sum(-1)).clip(0).sum((-1, -2))
        off = (evaluate(reading, matrices.clip(1e-12)) - middle) / half
        return np.concatenate([off, (empty - negative)[..., None] * 10], axis=-1)

    def slopes(point: Array) -> Array:
        values = misfit(point + np.r_[np.zeros((1, len(point))), np.eye(len(point))] * 1e-4)
        return (values[1:] - values[0]).T / 1e-4

    while True:
        start = shape.start(error_rate, 2 * np.abs(middle[~is_share]).sum() or FREE_TOTAL, rng)
        with np.errstate(all="ignore"):
            point = least_squares(
                misfit, start, slopes, (0, np.inf), x_scale=start + 1, max_nfev=40
            ).x
        best, found = np.inf, None
        for _ in range(_ROUNDS if np.abs(misfit(point)).max() < 3 else 0):
            count = max(100, _DRAWN_CELLS * 4 // len(point))
            drawn = _draw_whole(point, slopes(point), misfit(point), min(count, 4000), rng)
            errors = (np.abs(misfit(drawn)) - 1).clip(0).sum(-1)
            matrices = shape.matrices(drawn[errors.argmin()]).round().astype(np.int64)
            if (matrices >= 0).all() and matrices.sum(-1).all() and fits(reading, matrices):
                found = matrices
                break
            if errors.min() < best:
                best, point = errors.min(), drawn[errors.argmin()]
        yield found


def _draw_whole(
    point: Array, slopes: Array, misfit: Array, count: int, rng: np.random.Generator
) -> Array:
    reach = np.minimum(point + 0.7, np.exp(rng.uniform(0, 1) * np.log(point.clip(4)) / 2))
    system = np.r_[slopes, np.diag(1 / reach)]
    centre = point - np.linalg.lstsq(system, np.r_[misfit, np.zeros(len(point))], rcond=None)[0]
    order = rng.permutation(len(point))
    triangle = qr(system[:, order], mode="r")[0]
    centre, offsets = centre[order], np.zeros((count, len(point)))
    for index in reversed(range(len(point))):
        pull = offsets[:, index + 1 :] @ triangle[index, index + 1 :]
        wanted = centre[index] + (rng.normal(size=count) * 0.7 - pull) / triangle[index, index]
        offsets[:, index] = (wanted + rng.normal(0, 0.25, count)).round().clip(0) - centre[index]
    return (centre + offsets).round()[:, np.argsort(order)]
