"""Linear discriminants, alone or as an ensemble on random subspaces."""

import math
from typing import Self

import numpy as np
from scipy.linalg import solve
from scipy.special import log_softmax, logsumexp
from sklearn.base import BaseEstimator, ClassifierMixin

from harness.plugin import Array

_RIDGE = 1e-6
"""As a share of the mean variance: just enough to invert a singular covariance."""


class Discriminant(ClassifierMixin, BaseEstimator):
    """The mean posterior of `learners` discriminants, each on a random `share` of the features.

    They share one pooled covariance. Sample weights set the priors.
    """

    def __init__(self, learners: int = 1, share: float = 1.0, random_state: int = 0) -> None:
        self.learners, self.share, self.random_state = learners, share, random_state

    def fit(self, features: Array, labels: Array, sample_weight: Array | None = None) -> Self:
        self.classes_, labels = np.unique(labels, return_inverse=True)
        classes, width = len(self.classes_), features.shape[1]
        means = np.stack([features[labels == c].mean(0, dtype=np.float64) for c in range(classes)])
        residuals = features - means[labels]
        covariance = residuals.T @ residuals / max(len(labels) - classes, 1)
        covariance += np.eye(width) * _RIDGE * (covariance.trace() / width or 1)

        rng = np.random.default_rng(self.random_state)
        self.slopes_ = np.zeros((self.learners, width, classes))
        for slopes in self.slopes_:
            kept = rng.choice(width, math.ceil(width * self.share), replace=False)
            slopes[kept] = solve(covariance[np.ix_(kept, kept)], means[:, kept].T, assume_a="pos")
        log_priors = np.log(np.bincount(labels, sample_weight))
        self.intercepts_ = log_priors - np.einsum("cw,lwc->lc", means, self.slopes_) / 2
        return self

    def decision_function(self, features: Array) -> Array:
        """The log of each class's mean posterior."""
        posteriors = log_softmax(features @ self.slopes_ + self.intercepts_[:, None], axis=2)
        return logsumexp(posteriors, axis=0) - math.log(self.learners)

    def predict(self, features: Array) -> Array:
        return self.classes_[self.decision_function(features).argmax(axis=1)]
