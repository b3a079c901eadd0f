"""Reading a classifier's scores, so that its classes rank as they do outside the harness."""

from itertools import combinations
from typing import Any, Literal

import numpy as np
from sklearn.pipeline import Pipeline

from harness.heads.discriminant import Discriminant
from harness.heads.neighbours import Neighbours
from harness.heads.svm import KernelSVM
from harness.plugin import Array

Reading = Literal["classes", "pairs", "votes", "probabilities", "labels"]
"""Its decision function has a column per class, or per pair: as `pairs`, whose sigmoids multiply,
or as `votes`. Failing that, its probabilities are read, or only its predicted labels."""
_LEAST_PROBABILITY = 1e-3


def final_step(estimator: Any) -> tuple[Any, str]:
    """The classifier at the end of any nested pipelines, and the prefix of its parameters."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return estimator, prefix


def choose_reading(estimator: Any, rows: Array, classes: int) -> Reading:
    """A wrapper does not say what its decision function holds, so that is tried on `rows`."""
    last, _ = final_step(estimator)
    if isinstance(last, KernelSVM | Neighbours | Discriminant):
        return "pairs" if isinstance(last, KernelSVM) else "classes"
    has_probabilities = hasattr(estimator, "predict_proba")
    if not hasattr(estimator, "decision_function"):
        return "probabilities" if has_probabilities else "labels"
    width = np.reshape(estimator.decision_function(rows[:1]), (1, -1)).shape[1]
    fits: dict[Reading, int] = {"classes": classes, "votes": classes * (classes - 1) // 2}
    readings = [reading for reading, needed in fits.items() if width in (1, needed)]
    if has_probabilities:  # The decision function is finer, but only if it ranks alike.
        probabilities = estimator.predict_proba(rows)
        if "classes" in readings:
            order = scores(estimator, rows, "classes", classes).argsort(axis=1)
            if (np.diff(np.take_along_axis(probabilities, order, axis=1)) >= 0).all():
                return "classes"
        return "probabilities"
    predicted = np.ravel(estimator.predict(rows))
    agreement = {
        r: np.mean(scores(estimator, rows, r, classes).argmax(1) == predicted) for r in readings
    }
    best = max(agreement, key=agreement.__getitem__, default=None)
    return best if best and agreement[best] >= 0.9 else "labels"  # Ties may fall either way.


def scores(estimator: Any, rows: Array, reading: Reading, classes: int) -> Array:
    """A column for each class, or for `pairs`, for each pair: positive for the first of it."""
    if reading == "probabilities":
        return np.log(estimator.predict_proba(rows) + _LEAST_PROBABILITY)
    if reading == "labels":
        return np.eye(classes)[np.ravel(estimator.predict(rows)).astype(int)]
    values = estimator.decision_function(rows)
    if values.ndim == 1:  # With two classes, there is one value, which is positive for the second.
        return -values[:, None] if reading == "pairs" else np.stack([-values, values], axis=1) / 2
    return _votes(values, classes) if reading == "votes" else values


def _votes(pairs: Array, classes: int) -> Array:
    """As SVC counts them, with each class's total margin to break ties."""
    votes, margins = np.zeros((2, len(pairs), classes))
    for column, (first, second) in zip(pairs.T, combinations(range(classes), 2), strict=True):
        votes[:, first] += column >= 0
        votes[:, second] += column < 0
        margins[:, first] += column
        margins[:, second] -= column
    return votes + margins / (3 * (np.abs(margins) + 1))
