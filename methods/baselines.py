"""Baselines: a score means little until it is clear of them."""

from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from harness.data.thumbnails import cell_means, outer_cells
from harness.heads import Estimator
from harness.heads.stage import FittedEstimator
from harness.plugin import Array, Input, Job, LogUniform, Method, Setup

INPUT = Input(56, min_size=56)


class Majority(Estimator):
    def build(self, setup: Setup) -> BaseEstimator:
        return DummyClassifier(strategy="prior")

    def fit(self, job: Job) -> FittedEstimator:
        """Unweighted: balanced classes have no majority."""
        priors = self.build(job).fit(job.train.inputs, job.train.labels)
        return FittedEstimator(priors, job.classes, "probabilities", inverse_temperature=None)


def thumbnail_cells(pixels: Array) -> Array:
    return cell_means(pixels)


def border_cells(pixels: Array) -> Array:
    return outer_cells(cell_means(pixels))


class Thumbnail(Estimator):
    space = {"inverse_l2": LogUniform(1e-3, 1e3, default=1)}
    cells = staticmethod(thumbnail_cells)

    def build(self, setup: Setup) -> BaseEstimator:
        regression = LogisticRegression(C=setup.settings["inverse_l2"], max_iter=1000)
        return make_pipeline(FunctionTransformer(self.cells), StandardScaler(), regression)


class Border(Thumbnail):
    cells = staticmethod(border_cells)


majority = Method(
    INPUT, Majority(), name="majority", summary="Always the commonest class", baseline=True
)
thumbnail = Method(
    INPUT,
    Thumbnail(),
    name="thumbnail",
    summary="Logistic regression on 8x8 pixels",
    baseline=True,
    shortcut=True,
    coarse=True,
)
border = Method(
    INPUT,
    Border(),
    name="border",
    summary="Logistic regression on the outer eighth of the frame",
    baseline=True,
    shortcut=True,
)
