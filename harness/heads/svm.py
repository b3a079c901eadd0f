"""Support vector machines whose kernels all come from one matrix of inner products."""

from itertools import combinations
from typing import Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.svm import SVC
from sklearn.utils import gen_batches

from harness.common.threads import map_in_threads
from harness.heads.reuse import reused
from harness.plugin import Array

MAX_ITERATIONS = 1_000_000
_BLOCK = 64
_APART = 18
"""At this squared distance, in scales, the Gaussian kernel is below the solver's precision."""


class KernelSVM(ClassifierMixin, BaseEstimator):
    """One against one, in MATLAB's terms: features are divided by `scale`.

    The kernels are `linear`, `polynomial`, (1 + x.y)^degree, and `gaussian`, exp(-|x - y|^2).
    """

    decision_function_shape = "ovo"

    def __init__(
        self, kernel: str = "gaussian", scale: float = 1.0, box: float = 1.0, degree: int = 2
    ) -> None:
        self.kernel, self.scale, self.box, self.degree = kernel, scale, box, degree

    def fit(self, features: Array, labels: Array, sample_weight: Array | None = None) -> Self:
        products = reused("inner products", _inner_products, features)
        lengths = products.diagonal().copy()
        weights = np.ones(len(labels)) if sample_weight is None else sample_weight
        # Isolated rows of one class and weight get equal coefficients. So one stands for them all,
        # which spares the solver its slowest case: a small scale, where every row is a vector.
        alone = np.where(self._isolated(features, products), -1, np.arange(len(labels)))
        kinds = np.stack([alone, np.unique(labels, return_inverse=True)[1], weights], axis=1)
        _, rows, stand_in, counts = np.unique(kinds, True, True, True, axis=0)
        if (alone < 0).any():
            products = products[np.ix_(rows, rows)]
        kernel = self._kernel(products, lengths[rows], lengths[rows])
        kernel[np.diag_indices(len(rows))] /= counts
        solver = SVC(kernel="precomputed", C=self.box, max_iter=MAX_ITERATIONS)
        with config_context(assume_finite=True):
            solver.fit(kernel, labels[rows], weights[rows] * counts)

        coefficients = (_by_pair(solver) / counts[:, None])[stand_in]
        support = coefficients.any(axis=1)
        self.classes_, self.intercepts_ = solver.classes_, solver.intercept_
        self.vectors_, self.lengths_ = features[support].astype(np.float64), lengths[support]
        self.coefficients_ = coefficients[support]
        if self.kernel == "linear":
            self.vectors_ = self.coefficients_.T @ self.vectors_
            self.coefficients_ = np.eye(len(self.vectors_))
        return self

    def decision_function(self, features: Array) -> Array:
        """As scikit-learn's SVC with `decision_function_shape="ovo"`."""
        values = []
        for start in range(0, len(features), 1024):
            rows = features[start : start + 1024].astype(np.float64)
            lengths = np.einsum("ij,ij->i", rows, rows)
            kernel = self._kernel(rows @ self.vectors_.T, lengths, self.lengths_)
            values.append(kernel @ self.coefficients_ + self.intercepts_)
        stacked = np.concatenate(values)
        return stacked[:, 0] if len(self.classes_) == 2 else stacked

    def predict(self, features: Array) -> Array:
        """By the pairs' votes."""
        values = self.decision_function(features)
        if values.ndim == 1:
            return self.classes_[(values > 0).astype(int)]
        first, second = np.array(list(combinations(range(len(self.classes_)), 2))).T
        winners = np.expand_dims(np.where(values > 0, first, second), 2)
        return self.classes_[(winners == np.arange(len(self.classes_))).sum(axis=1).argmax(axis=1)]

    def _isolated(self, features: Array, products: Array) -> Array:
        if self.kernel != "gaussian":
            return np.zeros(len(features), dtype=bool)
        return reused("gaps", lambda _: _squared_gaps(products), features) > _APART * self.scale**2

    def _kernel(self, products: Array, row_lengths: Array, column_lengths: Array) -> Array:
        factor, kernel = self.scale**-2, np.empty(products.shape)

        def fill(rows: slice) -> None:
            block = np.multiply(products[rows], factor, out=kernel[rows], dtype=np.float64)
            if self.kernel == "gaussian":
                block *= 2
                block -= factor * row_lengths[rows, None]
                block -= factor * column_lengths
                np.exp(block.clip(-80, 0, out=block), out=block)  # Denormals are very slow.
            elif self.kernel == "polynomial":
                base = block + 1
                block[:] = base
                for _ in range(self.degree - 1):
                    block *= base
            elif self.kernel != "linear":
                raise ValueError(f"unknown kernel '{self.kernel}'")

        # Blocks stay in the cache between passes.
        list(map_in_threads(fill, list(gen_batches(len(products), _BLOCK))))
        return kernel


def _inner_products(features: Array) -> Array:
    products = np.zeros((len(features),) * 2)
    for start in range(0, features.shape[1], 4096):  # Bounds the float64 copy of wide features.
        columns = features[:, start : start + 4096].astype(np.float64)
        products += columns @ columns.T
    return products


def _squared_gaps(products: Array) -> Array:
    """From each row to its nearest neighbour."""
    lengths, nearest = products.diagonal().copy(), []
    for rows in gen_batches(len(products), _BLOCK):
        squares = lengths - 2 * products[rows]
        np.fill_diagonal(squares[:, rows], np.inf)
        nearest.append(squares.min(axis=1))
    return lengths + np.concatenate(nearest)


def _by_pair(solver: SVC) -> Array:
    """libsvm's packed coefficients, with a row for each input and a column for each pair."""
    owner = np.repeat(np.arange(len(solver.classes_)), solver.n_support_)
    dual = solver.dual_coef_
    pairs = list(combinations(range(len(solver.classes_)), 2))
    coefficients = np.zeros((solver.shape_fit_[0], len(pairs)))
    for column, (first, second) in enumerate(pairs):
        coefficients[solver.support_, column] = np.select(
            [owner == first, owner == second], [dual[second - 1], dual[first]]
        )
    return coefficients
