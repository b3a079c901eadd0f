"""The stage that scikit-learn plugins derive from."""

import warnings
from abc import abstractmethod
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import has_fit_parameter

from harness.heads.calibration import fit_inverse_temperature, log_probabilities
from harness.heads.old_estimators import RawScores, migrated
from harness.heads.reuse import reusing
from harness.heads.scores import Reading, choose_reading, final_step, scores
from harness.plugin import Array, Job, Model, Setup, Stage
from harness.plugin.contract import ContractError
from harness.plugin.loader import carried

FILE = "model.skops"
TRUSTED = (
    "harness.heads.discriminant.Discriminant",
    "harness.heads.neighbours.Neighbours",
    "harness.heads.svm.KernelSVM",
    "harness.plugin.used_settings.WatchedSettings",
    "numpy.dtype",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.ensemble._hist_gradient_boosting.binning._BinMapper",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.metrics._dist_metrics.ManhattanDistance64",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.metrics._scorer._Scorer",
    "sklearn.model_selection._split.KFold",
    "sklearn.model_selection._split.StratifiedKFold",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils._metadata_requests.MetadataRequest",
    "sklearn.utils._metadata_requests.MethodMetadataRequest",
)
_FORESTS = ("RandomForestClassifier", "ExtraTreesClassifier")
_WEIGHTING = ("class_weight", "class_weights", "auto_class_weights", "is_unbalance")
"""With one of these, a classifier weights its classes itself."""


class Estimator(Stage):
    """Fits a scikit-learn classifier on features, or on flattened pixels from 0 to 1."""

    trainer = "scikit-learn"
    calibrate = True
    """Whether its scores become probabilities by a temperature fitted on validation data."""
    trusted: tuple[str, ...] = ()
    """Further types that skops may load, besides the usual ones and the plugin's own."""

    @abstractmethod
    def build(self, setup: Setup) -> BaseEstimator:
        """An unfitted classifier or pipeline."""

    @property
    def uses_gpu(self) -> bool:
        return False

    def fit(self, job: Job) -> "FittedEstimator":
        estimator = self.build(job)
        (last, prefix), parameters = final_step(estimator), _parameters(estimator)
        inputs, labels, options = _as_rows(job.train.inputs), job.train.labels, {}
        if job.balanced and not any(name in _WEIGHTING and value for name, value in parameters):
            if has_fit_parameter(last, "sample_weight"):
                options[f"{prefix}sample_weight"] = job.sample_weights()
            else:
                rows = job.draw(len(labels))
                inputs, labels = inputs[rows], labels[rows]

        with (
            nullcontext() if job.plain else reusing(job.memo),
            warnings.catch_warnings(category=ConvergenceWarning, action="ignore"),
        ):
            estimator.fit(inputs, labels, **options)
            if type(last).__name__ in _FORESTS and not job.plain:
                last.n_jobs = None  # Threads would sum in any order, and slow a single prediction.
            if not self.calibrate or _is_calibrated(last):
                if not hasattr(estimator, "predict_proba"):
                    raise ContractError("`calibrate = False` needs a classifier with predict_proba")
                return FittedEstimator(estimator, job.classes, "probabilities", None)
            rows = _as_rows(job.val.inputs)
            reading = choose_reading(estimator, rows, job.classes)
            values = scores(estimator, rows, reading, job.classes)
        model = FittedEstimator(estimator, job.classes, reading, 1)
        if np.isfinite(values).all():
            validation = (job.val.labels, job.classes, reading == "pairs")
            model.inverse_temperature = fit_inverse_temperature(values, *validation)
        job.report(model.probabilities(values))
        return model

    def load(self, folder: Path, setup: Setup) -> "FittedEstimator":
        from harness.heads import skops_io

        found = skops_io.get_untrusted_types(file=folder / FILE)
        modules = {*carried, type(self).__module__}
        own = [name for name in found if name.rpartition(".")[0] in modules]
        if unknown := sorted({*found} - {*TRUSTED, *self.trusted, *own}):
            raise ContractError(
                f"the saved model holds types that skops does not know. If you trust them, give "
                f"'{self.name}' `trusted = {tuple(unknown)}`"
            )
        if content := migrated(folder / FILE):
            saved = skops_io.loads(content, [*found, RawScores])
        else:
            saved = skops_io.load(folder / FILE, found)
        if "sharpness" not in saved:
            return FittedEstimator(**saved)
        # Format 1 read the decision function wherever there was one.
        reading: Reading = "pairs" if saved["pairwise"] else "classes"
        if not hasattr(saved["estimator"], "decision_function"):
            reading = "probabilities"
        return FittedEstimator(saved["estimator"], saved["classes"], reading, saved["sharpness"])


@dataclass
class FittedEstimator(Model):
    estimator: Any
    classes: int
    reading: Reading
    inverse_temperature: float | None
    """None to take the classifier's own probabilities."""

    def predict(self, inputs: Array) -> Array:
        rows = _as_rows(inputs)
        if self.inverse_temperature is None:
            return self.estimator.predict_proba(rows)
        return self.probabilities(scores(self.estimator, rows, self.reading, self.classes))

    def probabilities(self, values: Array) -> Array:
        factor, pairwise = self.inverse_temperature or 1, self.reading == "pairs"
        return np.exp(log_probabilities(values, factor, self.classes, pairwise))

    def save(self, folder: Path) -> None:
        from harness.heads import skops_io

        skops_io.dump(vars(self), folder / FILE)


def _parameters(estimator: Any) -> list[tuple[str, Any]]:
    """Those of every step and inner estimator, by their own names."""
    every = estimator.get_params() if hasattr(estimator, "get_params") else {}
    grid = every.get("param_grid") or every.get("param_distributions")
    every |= grid if isinstance(grid, dict) else {}
    return [(name.rpartition("__")[2], value) for name, value in every.items()]


def _is_calibrated(classifier: Any) -> bool:
    inner = final_step(getattr(classifier, "best_estimator_", classifier))[0]
    has_platt_scaling = getattr(inner, "probability", False) is True
    return has_platt_scaling or type(inner).__name__ == "CalibratedClassifierCV"


def _as_rows(inputs: Array) -> Array:
    rows = inputs.reshape(len(inputs), -1)
    return rows / np.float32(255) if rows.dtype == np.uint8 else rows
