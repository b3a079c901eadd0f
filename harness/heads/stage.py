"""The stage that scikit-learn plugins derive from."""

import sys
import warnings
from abc import abstractmethod
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from harness.common.allocator import importing
from harness.heads.calibration import fit_inverse_temperature, log_probabilities
from harness.heads.reuse import reusing
from harness.plugin import Array, Job, Model, Setup, Stage
from harness.plugin.loader import carried

FILE = "model.skops"
TRUSTED = (
    "harness.heads.discriminant.Discriminant",
    "harness.heads.neighbours.Neighbours",
    "harness.heads.svm.KernelSVM",
    "numpy.dtype",
    "sklearn.tree._tree.Tree",
)
_SAVED_FIELDS = ("estimator", "classes", "pairwise", "sharpness")
"""What saved models call the fields of a `FittedEstimator`."""
_LEAST_PROBABILITY = 1e-3


class Estimator(Stage):
    """Fits a scikit-learn classifier on features, or on flattened pixels from 0 to 1."""

    trainer = "scikit-learn"
    calibrate = True
    """Whether its scores become probabilities by a temperature fitted on validation data."""
    trusted: tuple[str, ...] = ()
    """Further types that skops may load, besides those of the plugin and its helpers."""

    @abstractmethod
    def build(self, setup: Setup) -> BaseEstimator:
        """An unfitted classifier or pipeline."""

    def fit(self, job: Job) -> "FittedEstimator":
        estimator = self.build(job)
        last = estimator.steps[-1][1] if isinstance(estimator, Pipeline) else estimator
        inputs, labels, options = _as_rows(job.train.inputs), job.train.labels, {}
        if has_fit_parameter(last, "sample_weight"):
            prefix = "" if last is estimator else f"{estimator.steps[-1][0]}__"
            options[f"{prefix}sample_weight"] = job.sample_weights()
        elif job.balanced:
            rows = job.draw(len(labels))
            inputs, labels = inputs[rows], labels[rows]

        with (
            reusing(job.memo),
            warnings.catch_warnings(category=ConvergenceWarning, action="ignore"),
        ):
            estimator.fit(inputs, labels, **options)
            if "n_jobs" in last.get_params(deep=False) and last.n_jobs:
                last.n_jobs = None  # Threads would sum in any order, and slow a single prediction.
            pairwise = getattr(last, "decision_function_shape", "") == "ovo"
            model = FittedEstimator(estimator, job.classes, pairwise, None)
            if not self.calibrate:
                return model
            scores = model.scores(job.val.inputs)
        if np.isfinite(scores).all():
            model.inverse_temperature = fit_inverse_temperature(
                scores, job.val.labels, job.classes, pairwise
            )
        job.report(model.probabilities(scores))
        return model

    def load(self, folder: Path, setup: Setup) -> "FittedEstimator":
        io = _skops()
        found = io.get_untrusted_types(file=folder / FILE)
        modules = {*carried, type(self).__module__}
        own = [name for name in found if name.rpartition(".")[0] in modules]
        saved = io.load(folder / FILE, trusted=[*TRUSTED, *self.trusted, *own])
        return FittedEstimator(*(saved[name] for name in _SAVED_FIELDS))


@dataclass
class FittedEstimator(Model):
    estimator: Any
    classes: int
    pairwise: bool
    inverse_temperature: float | None

    def predict(self, inputs: Array) -> Array:
        if self.inverse_temperature is None:
            return self.estimator.predict_proba(_as_rows(inputs))
        return self.probabilities(self.scores(inputs))

    def scores(self, inputs: Array) -> Array:
        rows = _as_rows(inputs)
        if not hasattr(self.estimator, "decision_function"):
            return np.log(self.estimator.predict_proba(rows) + _LEAST_PROBABILITY)
        scores = self.estimator.decision_function(rows)
        if scores.ndim == 2:
            return scores
        # With two classes, scikit-learn gives one value, which is positive for the second.
        return -scores[:, None] if self.pairwise else np.stack([-scores, scores], axis=1) / 2

    def probabilities(self, scores: Array) -> Array:
        return np.exp(
            log_probabilities(scores, self.inverse_temperature or 1, self.classes, self.pairwise)
        )

    def save(self, folder: Path) -> None:
        _skops().dump(dict(zip(_SAVED_FIELDS, vars(self).values(), strict=True)), folder / FILE)


@cache
def _skops() -> ModuleType:
    """skops imports all of scikit-learn, whose adapters would load torch and Dask for nothing."""
    adapters = [f"sklearn.externals.array_api_compat.{name}" for name in ("torch", "dask", "cupy")]
    hidden = [name for name in adapters if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        with importing():
            return import_module("skops.io")
    finally:
        for name in hidden:
            del sys.modules[name]


def _as_rows(inputs: Array) -> Array:
    rows = inputs.reshape(len(inputs), -1)
    return rows / np.float32(255) if rows.dtype == np.uint8 else rows
