"""Support vector machines whose kernels all come from one matrix of inner products."""

from itertools import combinations
from typing import Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.svm import SVC

from harness.heads.reuse import reused
from harness.plugin import Array

MAX_ITERATIONS = 1_000_000
_BLOCK = 64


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
        solver = SVC(kernel="precomputed", C=self.box, max_iter=MAX_ITERATIONS)
        with config_context(assume_finite=True):
            solver.fit(self._kernel(products, lengths, lengths), labels, sample_weight)
        self.classes_ = solver.classes_
        self.vectors_ = features[solver.support_].astype(np.float64)
        self.lengths_ = lengths[solver.support_]
        self.coefficients_, self.intercepts_ = _by_pair(solver), solver.intercept_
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

    def _kernel(self, products: Array, row_lengths: Array, column_lengths: Array) -> Array:
        factor, kernel = self.scale**-2, np.empty(products.shape)
        for start in range(0, len(products), _BLOCK):  # Blocks stay in the cache between passes.
            rows = slice(start, start + _BLOCK)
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
        return kernel


def _inner_products(features: Array) -> Array:
    products = np.zeros((len(features),) * 2)
    for start in range(0, features.shape[1], 4096):  # Bounds the float64 copy of wide features.
        columns = features[:, start : start + 4096].astype(np.float64)
        products += columns @ columns.T
    return products


def _by_pair(solver: SVC) -> Array:
    """libsvm's packed coefficients, as one column for each pair of classes."""
    owner = np.repeat(np.arange(len(solver.classes_)), solver.n_support_)
    dual = solver.dual_coef_
    return np.stack(
        [
            np.where(owner == first, dual[second - 1], 0)
            + np.where(owner == second, dual[first], 0)
            for first, second in combinations(range(len(solver.classes_)), 2)
        ],
        axis=1,
    )
