"""What is measured of one class against the rest, and how each printed metric maps onto that.

Every quantity rises with a class's hits and falls with its false alarms, so that two corners of a
range bound it. Printed metrics that run the other way, or have no upper end, are turned to fit.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from harness.scoring import metrics
from harness.scoring.predictions import Array

LINEAR = ("recall", "specificity", "accuracy", "balanced_accuracy", "tp", "fn", "fp", "tn")
MAY_BE_UNDEFINED = ("precision", "npv", "lr+", "lr-")


@dataclass(frozen=True)
class Scale:
    quantity: str
    forward: Callable[[float], float]
    """From the printed value to the quantity."""
    back: Callable[[float], float]


def _complement(quantity: str) -> Scale:
    return Scale(quantity, lambda x: 1 - x, lambda x: 1 - x)


def _odds(share: float) -> float:
    return share / (1 - share) if share < 1 else np.inf


_TURNED = {
    "fpr": _complement("specificity"),
    "fnr": _complement("recall"),
    "fdr": _complement("precision"),
    "error": _complement("accuracy"),
    "lr+": Scale("lr+", lambda x: 1 - 1 / (1 + max(x, 0)), _odds),
    "lr-": Scale("lr-", lambda x: 1 / (1 + max(x, 0)), lambda x: _odds(1 - x)),
    **{name: Scale(name, np.negative, np.negative) for name in ("fn", "fp")},
}


def scale_of(metric: str) -> Scale:
    return _TURNED.get(metric) or Scale(metric, float, float)


class Quantities(dict[str, Array]):
    """Each is computed when it is first asked for. `undefined` stands for 0/0."""

    def __init__(self, tp: Array, fn: Array, fp: Array, tn: Array, undefined: float) -> None:
        self.counts, self.undefined = (tp, fn, fp, tn), undefined

    @classmethod
    def of(cls, matrices: Array, undefined: float) -> "Quantities":
        matrices = matrices.astype(float)
        tp, actual, called = np.diagonal(matrices, 0, -2, -1), matrices.sum(-1), matrices.sum(-2)
        tn = actual.sum(-1, keepdims=True) - actual - called + tp
        return cls(tp, actual - tp, called - tp, tn, undefined)

    @classmethod
    def at(
        cls, hits: Array, alarms: Array, size: int, total: int, undefined: float
    ) -> "Quantities":
        hits, alarms = hits.astype(float), alarms.astype(float)
        return cls(hits, size - hits, alarms, total - size - alarms, undefined)

    def where(self, kept: Array) -> "Quantities":
        tp, fn, fp, tn = (each[kept] for each in self.counts)
        some = Quantities(tp, fn, fp, tn, self.undefined)
        some.update({name: values[kept] for name, values in self.items()})
        return some

    def __missing__(self, name: str) -> Array:
        tp, fn, fp, tn = self.counts
        if name in MAY_BE_UNDEFINED:
            right, wrong = {
                "precision": lambda: (tp, fp),
                "npv": lambda: (tn, fn),
                "lr+": lambda: (self["recall"], 1 - self["specificity"]),
                "lr-": lambda: (self["specificity"], 1 - self["recall"]),
            }[name]()
            self[name] = np.where(
                right + wrong == 0, self.undefined, metrics.ratio(right, right + wrong)
            )
        elif name == "balanced_accuracy":
            self[name] = (self["recall"] + self["specificity"]) / 2
        elif name == "kappa":
            chance = (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)
            self[name] = metrics.ratio(2 * (tp * tn - fn * fp), chance)
        elif name in ("tp", "fn", "fp", "tn"):
            self[name] = {"tp": tp, "fn": -fn, "fp": -fp, "tn": tn}[name]
        else:
            usual = metrics.against_rest(tp, tp + fn, tp + fp, tp + fn + fp + tn)
            self.update({each: usual[each] for each in usual if each not in MAY_BE_UNDEFINED})
        return self[name]


def multiclass(quantity: str, matrices: Array) -> Array:
    """The MCC or kappa of all classes together."""
    if quantity == "mcc":
        return metrics.overall(matrices)["mcc"]
    actual, called = matrices.sum(-1) * 1.0, matrices.sum(-2) * 1.0
    total, chance = actual.sum(-1), (actual * called).sum(-1)
    return metrics.ratio(total * np.trace(matrices, 0, -2, -1) - chance, total**2 - chance)


def harmonic(one: Array | float, other: Array | float) -> Array:
    return metrics.ratio(2 * np.multiply(one, other), np.add(one, other))
