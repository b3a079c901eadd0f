"""Logistic regression on the principal components of small images"""

from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from harness.heads import Estimator
from harness.plugin import Input, LogUniform, Method, Setup, Uniform


class Classifier(Estimator):
    space = {
        "variance_kept": Uniform(0.7, 0.99, default=0.95),
        "inverse_l2": LogUniform(1e-3, 1e3, default=1),
    }

    def build(self, setup: Setup) -> BaseEstimator:
        return make_pipeline(
            PCA(setup.settings["variance_kept"], random_state=setup.seed),
            LogisticRegression(C=setup.settings["inverse_l2"], max_iter=1000),
        )


method = Method(Input(32), Classifier())
