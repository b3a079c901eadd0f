"""A model as a yes-or-no test for one class, at a chosen specificity and a stated prevalence."""

import math
from dataclasses import replace

import msgspec
import numpy as np

from harness.common.class_names import COVID, NON_COVID, NORMAL, meaning
from harness.common.errors import InputError, unknown
from harness.scoring import intervals, metrics
from harness.scoring.predictions import Array, Predictions

_NEGATIVE = (NORMAL, NON_COVID, "negative", "neg", "control", "0", "no", "false")


class OperatingPoint(msgspec.Struct, frozen=True):
    positive: str
    values: dict[str, float]
    """Sensitivity and specificity; with a prevalence, also `ppv` and `npv`."""
    intervals: dict[str, list[float]]
    prevalence: float | None = None
    target_specificity: float | None = None
    thresholds: list[float] = []
    """For each fold: an image is positive if its probability is above this."""
    validation_negatives: int = 0
    """The fewest on which a threshold was fixed."""


def share(option: str, value: float | str | None) -> float | None:
    """0.9, 90 and 90% are the same. 1 could be 1% or all, so it is refused."""
    if value is None:
        return None
    text = str(value).strip().replace(",", ".")
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = math.nan
    number = number / 100 if text.endswith("%") or number > 1 else number
    if not 0 < number < 1:
        raise InputError(f"--{option} takes a share such as 0.9 or 90%, not '{value}'.")
    return number


def positive_class(classes: list[str], named: str | None) -> int:
    """The one that is named; else COVID-19, or of two classes the one that is not normal."""
    meanings = [meaning(name) for name in classes]
    if named is not None and meaning(named) not in meanings:
        raise unknown("class", named, classes)
    if named is not None or COVID in meanings:
        return meanings.index(COVID if named is None else meaning(named))
    diseased = [place for place, name in enumerate(meanings) if name not in _NEGATIVE]
    if len(classes) > 2 or len(diseased) != 1:
        raise InputError(f"Say which class is the disease with --positive: {', '.join(classes)}.")
    return diseased[0]


def fixed_thresholds(
    validation: Predictions, tested: Predictions, positive: int, specificity: float
) -> tuple[dict[int, float], int]:
    """For each fold, the lowest that gives this specificity on its own validation images.

    With them comes the fewest negative images that any fold had for that.
    """
    name, folds = tested.classes[positive], np.unique(tested.folds).tolist()
    if tested.probabilities is None or validation.probabilities is None:
        raise InputError("--specificity needs probabilities, in a column p_CLASS for each class.")
    if np.unique(validation.folds).tolist() != folds:
        raise InputError("The validation and test predictions need the same values of 'fold'.")
    own, thresholds, counts = positive_class(validation.classes, name), {}, []
    for fold in folds:
        in_fold, paths = validation.folds == fold, set(tested.paths[tested.folds == fold])
        if shared := sorted(paths & set(validation.paths[in_fold]) - {""}):
            raise InputError(f"{shared[0]} is a test image, so no threshold may be fixed on it.")
        negatives = np.sort(validation.probabilities[in_fold & (validation.labels != own), own])
        if not len(negatives):
            raise InputError(f"A threshold needs validation images that are not {name}.")
        thresholds[fold] = float(negatives[math.ceil(specificity * len(negatives) - 1e-9) - 1])
        counts.append(len(negatives))
    return thresholds, min(counts)


def operating_point(
    tested: Predictions, positive: int, thresholds: dict[int, float], prevalence: float | None
) -> OperatingPoint:
    """Without thresholds, the model's own answers count."""
    called = tested.predicted == positive
    if thresholds:
        assert tested.probabilities is not None
        called = tested.probabilities[:, positive] > [thresholds[f] for f in tested.folds.tolist()]
    labels = (tested.labels == positive).astype(np.intp)
    binary = replace(tested, classes=["no", "yes"], labels=labels, predicted=called.astype(np.intp))
    confusion, shares = binary.confusion, intervals.independent_share(binary)
    recalls, bounds = (
        metrics.per_class(confusion)["recall"],
        intervals.recall_bounds(confusion, shares),
    )
    present = {n: c for n, c in (("sensitivity", 1), ("specificity", 0)) if confusion[c].any()}
    values = {name: float(recalls[label]) for name, label in present.items()}
    found = {name: bounds[label].tolist() for name, label in present.items()}
    if prevalence and len(present) == 2:
        draws = metrics.per_class(intervals.draw_confusions(confusion, shares))["recall"]
        drawn = _predictive_values(draws, prevalence)
        for name, value in _predictive_values(recalls, prevalence).items():
            if called.any() if name == "ppv" else not called.all():
                values[name], found[name] = (
                    float(value),
                    intervals.bounds(drawn[name], value).tolist(),
                )
    return OperatingPoint(tested.classes[positive], values, found, prevalence)


def _predictive_values(recalls: Array, prevalence: float) -> dict[str, Array]:
    """By Bayes' rule, from specificity and sensitivity on the last axis."""
    cleared, found = (1 - prevalence) * recalls[..., 0], prevalence * recalls[..., 1]
    return {
        "ppv": metrics.ratio(found, found + 1 - prevalence - cleared),
        "npv": metrics.ratio(cleared, cleared + prevalence - found),
    }
