"""A forest on source, view, age, sex and image size, without the picture"""

from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier

from harness.heads import Estimator
from harness.plugin import Input, Method, Setup


class Forest(Estimator):
    def build(self, setup: Setup) -> BaseEstimator:
        # Most columns are constant on most data, so each split looks at many.
        return RandomForestClassifier(
            50, min_samples_leaf=5, max_features=0.5, random_state=setup.seed
        )


method = Method(Input(32, attributes=True), Forest(), baseline=True, shortcut=True)
