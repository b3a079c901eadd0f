"""What a model's outputs must be."""

import numpy as np

from harness.plugin import (
    Array,
)


class ContractError(Exception):
    """A plugin broke the contract; the message says how to mend it."""


def checked_probabilities(values: object, rows: int, classes: int, finite: bool = True) -> Array:
    probabilities = np.asarray(values, dtype=np.float64)
    if probabilities.shape != (rows, classes):
        raise ContractError(
            f"predict returned the shape {probabilities.shape}, not ({rows}, {classes}). "
            "Return one row per input and one column for each of `setup.classes`"
        )
    if not np.isfinite(probabilities).all():
        if finite:
            raise ContractError("predict returned NaN or infinity. Try a lower learning rate")
    elif (probabilities < 0).any() or np.abs(probabilities.sum(axis=1) - 1).max() > 1e-3:
        raise ContractError(
            "predict returned rows that are not probabilities summing to 1. Apply a softmax"
        )
    return probabilities


def checked_features(values: object, rows: int) -> Array:
    features = np.asarray(values, dtype=np.float32)
    if features.ndim != 2 or len(features) != rows:
        raise ContractError(f"features returned the shape {features.shape}, not ({rows}, width)")
    if not np.isfinite(features).all():
        raise ContractError("features returned NaN or infinity. Try a lower learning rate")
    return features
