"""Nearest neighbours under MATLAB's distances, ranked once for every k of a search."""

from functools import partial
from typing import Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import gen_batches

from harness.common.threads import map_in_threads
from harness.heads.reuse import reused
from harness.plugin import Array

DISTANCES = (
    "spearman",
    "euclidean",
    "seuclidean",
    "mahalanobis",
    "cosine",
    "correlation",
    "cityblock",
    "chebyshev",
)
RANKED = 128
"""The neighbours found at once; any smaller k is a prefix of them."""
_COMBINED: dict[str, np.ufunc] = {"cityblock": np.add, "chebyshev": np.maximum}
_CACHED_VALUES = 2**18


class Neighbours(ClassifierMixin, BaseEstimator):
    """A vote of the `k` nearest training rows, each with its sample weight."""

    def __init__(self, k: int = 1, distance: str = "euclidean") -> None:
        self.k, self.distance = k, distance

    def fit(self, features: Array, labels: Array, sample_weight: Array | None = None) -> Self:
        if self.distance not in DISTANCES:
            raise ValueError(f"unknown distance '{self.distance}'")
        self.classes_, self.labels_ = np.unique(labels, return_inverse=True)
        self.weights_ = np.ones(len(labels)) if sample_weight is None else sample_weight
        self.whitening_ = None
        if self.distance in ("seuclidean", "mahalanobis"):
            self.whitening_ = reused(("whitening", self.distance), self._whitening, features)
        self.points_ = reused(("points", self.distance), self._embed, features)
        return self

    def decision_function(self, features: Array) -> Array:
        """Each class's share of the vote."""
        count = min(max(self.k, RANKED), len(self.points_))
        find = partial(self._nearest, count)
        nearest = reused(("nearest", self.distance, count), find, self.points_, features)[
            :, : self.k
        ]
        weights, labels = self.weights_[nearest], self.labels_[nearest]
        votes = np.stack(
            [(weights * (labels == c)).sum(1) for c in range(len(self.classes_))], axis=1
        )
        return votes / votes.sum(axis=1, keepdims=True)

    def predict(self, features: Array) -> Array:
        return self.classes_[self.decision_function(features).argmax(axis=1)]

    def _nearest(self, count: int, points: Array, features: Array) -> Array:
        queries = self._embed(features)
        if self.distance in _COMBINED:
            combine, columns = _COMBINED[self.distance], np.ascontiguousarray(points.T)
            blocks = gen_batches(len(queries), max(1, _CACHED_VALUES // len(points)))
            find = partial(_nearest_by_differences, count, combine, columns)
            return np.concatenate(list(map_in_threads(find, [queries[each] for each in blocks])))
        index = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(points)
        return index.kneighbors(queries, return_distance=False)

    def _embed(self, features: Array) -> Array:
        """Rows among which the Euclidean distance gives the same order as this one."""
        if self.whitening_ is not None:
            return (features @ self.whitening_).astype(np.float32)
        rows = _ranks(features) if self.distance == "spearman" else features
        if self.distance in ("spearman", "correlation"):
            rows = rows - rows.mean(axis=1, keepdims=True)
        if self.distance in ("spearman", "correlation", "cosine"):
            rows = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
        return rows.astype(np.float32, order="F" if self.distance in _COMBINED else "C")

    def _whitening(self, features: Array) -> Array:
        if self.distance == "seuclidean":
            deviation = features.std(axis=0, dtype=np.float64)
            return np.diag(1 / np.where(deviation > 0, deviation, np.inf))
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(features, rowvar=False)))
        kept = variances > variances[-1] * 1e-10
        return axes * np.where(kept, 1 / np.sqrt(np.where(kept, variances, 1)), 0)


def _ranks(features: Array) -> Array:
    blocks = [features[rows] for rows in gen_batches(len(features), 128)]
    return np.concatenate(list(map_in_threads(partial(rankdata, axis=1), blocks)))


def _nearest_by_differences(count: int, combine: np.ufunc, columns: Array, queries: Array) -> Array:
    """A feature at a time over all points, which vectorises; scikit-learn's loop does not."""
    distances, differences = np.zeros((2, len(queries), columns.shape[1]), dtype=np.float32)
    for column, values in zip(columns, queries.T, strict=True):
        np.subtract(column, values[:, None], out=differences)
        combine(distances, np.abs(differences, out=differences), out=distances)
    # A distance's bits, then the row: equal distances go to the earlier row, for any `count`.
    keys = distances.view(np.int32).astype(np.int64) << 32 | np.arange(columns.shape[1])
    return np.sort(np.partition(keys, count - 1)[:, :count]) & 0xFFFFFFFF
