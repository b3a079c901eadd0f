"""The ways in which printed figures can be read, and their values under each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from harness.auditor.quantities import MAY_BE_UNDEFINED, Quantities, harmonic, multiclass, scale_of
from harness.auditor.spans import EPSILON, Printed, Spans
from harness.common.class_names import COVID, NON_COVID, NORMAL, meaning
from harness.reported.claims import (
    AVERAGE,
    COUNTS,
    NEGATIVE,
    OVERALL,
    RATIOS,
    SIGNED,
    Claim,
    Figure,
)
from harness.scoring.predictions import Array

Scope = int | str
"""A class, or a way of combining the classes."""
ClassSizes = Sequence[int | None]

UNDEFINED = (0, 1, np.nan)
"""What 0/0 may have been taken for. NaN leaves that class out of averages."""
CLASS_ACCURACY = {
    "recall": "its recall",
    "accuracy": "one against the rest",
    "precision": "its precision",
}
ACCURACY: tuple[Scope, str] = ("weighted", "recall")
OVERALL_ACCURACY: dict[tuple[Scope, str], str] = {
    ACCURACY: "the share of images that are right",
    ("macro", "accuracy"): "the mean of each class against the rest",
    ("macro", "recall"): "the mean recall",
    ("weighted", "accuracy"): "the weighted mean of each class against the rest",
}
_AVERAGED_FIRST = ("f1", "precision", "recall")
"""Beside one class's sensitivity and specificity, these are often averages, in this order."""
_NEVER_AVERAGED = 9
_OF_ALL = ("accuracy", "balanced_accuracy", *SIGNED)
"""These are of all classes, even beside one class's figures."""


class _Way(NamedTuple):
    scope: Scope
    metric: str
    is_unusual: bool = False


@dataclass(frozen=True)
class Target:
    """One figure under one meaning: the quantity must lie from `low` to `high`."""

    figure: Figure
    scope: Scope
    metric: str
    low: float
    high: float
    divisor: int = 1
    stretch: float = 1
    """A micro MCC or the like lies this many times as far from 1 as the quantity does."""
    is_unusual: bool = False

    def as_printed(self, value: float) -> float:
        return scale_of(self.figure.metric).back(1 - self.stretch * (1 - value)) * self.divisor


Reading = tuple[Target, ...]
Options = list[list[Target]]
"""For each figure, its meanings, the most usual first."""


def families(claim: Claim, spans: Spans, sizes: ClassSizes) -> Iterator[tuple[int, Options]]:
    """Each joint choice of the positive class, the averaged figures and a class's accuracy.

    It comes with how far it is from the usual, which only decides what is tried first.
    """
    free = [f for f in spans if _may_be_a_class(f, claim, len(sizes))]
    ranks = sorted({_rank(f) for f in free} - {_NEVER_AVERAGED})
    accuracies = [*CLASS_ACCURACY]
    if not any(f.label != OVERALL and scale_of(f.metric).quantity == "accuracy" for f in spans):
        del accuracies[1:]
    met = set()
    for (place, positive), cut, micro, accuracy in product(
        enumerate(_positives(claim, sizes)), range(len(ranks) + 1), (False, True), accuracies
    ):
        own = {figure for figure in free if _rank(figure) not in ranks[:cut]}
        meanings = []
        for figure in spans:
            quantity = scale_of(figure.metric).quantity
            if figure.label != OVERALL:
                quantity = accuracy if quantity == "accuracy" else quantity
                meanings.append([_Way(list(claim.supports).index(figure.label), quantity)])
            elif figure in own:
                meanings.append([_Way(positive, quantity)])
            else:
                meanings.append(_overall_ways(figure, claim, len(sizes), micro))
                if figure.beside in claim.supports:
                    quantities = CLASS_ACCURACY if quantity == "accuracy" else [quantity]
                    beside = list(claim.supports).index(figure.beside)
                    meanings[-1] += [_Way(beside, each, is_unusual=True) for each in quantities]
                if (
                    len(sizes) > 2
                    and not figure.average
                    and (own or not ranks)
                    and quantity in _OF_ALL
                ):
                    meanings[-1].append(_Way(positive, quantity, is_unusual=True))
        if (key := tuple(map(tuple, meanings))) not in met:
            met.add(key)
            is_mixed, is_averaged = 0 < cut < len(ranks), cut == len(ranks) > 0
            distance = (place > 0) + 2 * is_mixed + micro + (accuracy == "precision")
            distance += is_averaged and len(sizes) == 2
            each = zip(spans.items(), meanings, strict=True)
            yield distance, [_targets(*printed, ways, claim, sizes) for printed, ways in each]


def oddness(reading: Reading) -> int:
    """How far a reading is from the usual ones: those with one kind of average throughout."""
    free = [t for t in reading if t.figure.average not in ("macro", "weighted", "micro")]
    averages = {
        str(t.scope).partition("-")[0] for t in free if t.metric == t.figure.metric != "accuracy"
    }
    return 2 * ({"macro", "weighted"} <= averages) + sum(target.is_unusual for target in reading)


def class_weights(scope: Scope, sizes: Array) -> Array:
    """For every scope that is a weighted mean of the classes' own metrics."""
    if isinstance(scope, int):
        return np.broadcast_to(np.eye(sizes.shape[-1])[scope], sizes.shape)
    total = sizes.sum(-1, keepdims=True)
    weights = {"macro": np.ones_like(sizes), "weighted": sizes, "micro": total - sizes}[scope]
    return weights / weights.sum(-1, keepdims=True)


def evaluate(reading: Sequence[Target], matrices: Array, undefined: float = 0) -> Array:
    """Each target's value (..., targets), as a mean over runs (..., runs, classes, classes)."""
    classes, sizes = Quantities.of(matrices, undefined), matrices.sum(-1)

    def value(scope: Scope, metric: str) -> Array:
        if scope == "multiclass":
            return multiclass(metric, matrices)
        if isinstance(scope, str) and scope.endswith("-harmonic"):
            return harmonic(*(value(scope.partition("-")[0], m) for m in ("precision", "recall")))
        values, may_lack = classes[metric], np.isnan(undefined) and metric in MAY_BE_UNDEFINED
        if isinstance(scope, int):
            return np.nan_to_num(values[..., scope]) if may_lack else values[..., scope]
        weights = class_weights(scope, sizes)
        if may_lack:
            weights, values = weights * ~np.isnan(values), np.nan_to_num(values)
        return (weights * values).sum(-1) / weights.sum(-1)

    return np.stack([value(target.scope, target.metric).mean(-1) for target in reading], axis=-1)


def each_fits(targets: Sequence[Target], matrices: Array) -> Array:
    """Whether each is right (treatments, ..., targets), under the usual treatments of 0/0."""
    low, high = np.array([(target.low, target.high) for target in targets]).T
    is_called = (matrices.sum(-2) > 0).all()
    values = np.stack(
        [evaluate(targets, matrices, each) for each in UNDEFINED[: 1 if is_called else 3]]
    )
    return (low - EPSILON <= values) & (values <= high + EPSILON)


def fits(reading: Reading, matrices: Array) -> Array:
    return np.asarray(each_fits(reading, matrices).all(-1).any(0))


def first_fit(options: Options, matrices: Array) -> tuple[Reading, Array] | None:
    """Of matrices (n, runs, classes, classes), the first that gives every figure some meaning."""
    right = each_fits([way for ways in options for way in ways], matrices)
    starts = np.cumsum([0, *map(len, options)])[:-1]
    for treatment, number in np.argwhere(np.logical_or.reduceat(right, starts, -1).all(-1))[:1]:
        own = np.split(right[treatment, number], starts[1:])
        return tuple(ways[fit.argmax()] for ways, fit in zip(options, own, strict=True)), matrices[
            number
        ]
    return None


def _may_be_a_class(figure: Figure, claim: Claim, classes: int) -> bool:
    """Whether a figure that names no class may be the positive one's."""
    if figure.label != OVERALL or scale_of(figure.metric).quantity in _OF_ALL:
        return False
    is_open = not figure.average or (figure.average == OVERALL and classes == 2)
    return is_open or figure.metric in (*COUNTS, *RATIOS)


def _rank(figure: Figure) -> int:
    """Those of a lower rank are the first to be averages."""
    if figure.metric in (*COUNTS, *RATIOS):
        return _NEVER_AVERAGED
    if figure.clinical or figure.metric not in _AVERAGED_FIRST:
        return len(_AVERAGED_FIRST)
    return _AVERAGED_FIRST.index(figure.metric)


def _positives(claim: Claim, sizes: ClassSizes) -> list[int]:
    """The disease first. Of classes that nothing is known of, one stands for all."""
    labels, named = list(claim.supports), {figure.label for figure in claim.figures}
    known = [n for n, label in enumerate(labels) if sizes[n] or label in named or claim.matrix]
    others = [n for n in range(len(sizes)) if n not in known]
    order = {COVID: -1, "1": -1, NORMAL: 1, NON_COVID: 1, NEGATIVE: 1}
    return [*sorted(known, key=lambda n: order.get(meaning(labels[n]), 0)), *others[:1]]


def _overall_ways(figure: Figure, claim: Claim, classes: int, micro: bool) -> list[_Way]:
    quantity, average = scale_of(figure.metric).quantity, figure.average
    if quantity == "accuracy":
        is_averaged = average in ("macro", "weighted", "micro", AVERAGE)
        count = 4 if claim.sizes or is_averaged else 2 if claim.lists_all_classes else 1
        ways = enumerate([*OVERALL_ACCURACY][:count])
        return [_Way(*way, is_unusual=place > 0 and not is_averaged) for place, way in ways]
    if quantity in SIGNED and classes == 2 and average != "micro":  # Both classes have the same.
        return [_Way(0, quantity)]
    whole = [_Way("multiclass" if classes > 2 else 0, quantity)] if quantity in SIGNED else []
    whole += [_Way("macro", "recall")] if quantity == "balanced_accuracy" else []
    if average == "micro" or (micro and average not in ("macro", "weighted")):
        is_of_rest = quantity in ("specificity", "npv")
        return [*whole, _Way("micro", "specificity") if is_of_rest else _Way(*ACCURACY)]
    scopes = [average] if average in ("macro", "weighted") else ["macro", "weighted"]
    averaged = [_Way(scope, quantity, bool(whole) and not average) for scope in scopes]
    harmonics = [_Way(f"{scope}-harmonic", "f1", True) for scope in scopes if quantity == "f1"]
    return ([*averaged, *whole] if average in scopes else [*whole, *averaged]) + harmonics


def _targets(
    figure: Figure, printed: Printed, ways: list[_Way], claim: Claim, sizes: ClassSizes
) -> list[Target]:
    ends = sorted(map(scale_of(figure.metric).forward, printed[:2]))
    is_balanced = len(set(sizes)) == 1 and sizes[0] and not claim.is_mean
    pooled = len(sizes) / (len(sizes) - 1)
    stretches = {"mcc": pooled, "kappa": pooled, "balanced_accuracy": pooled / 2}
    targets: dict[tuple[Scope, str], Target] = {}
    for scope, metric, is_unusual in ways:
        stretch = stretches.get(figure.metric, 1) if (scope, metric) == ACCURACY else 1
        low, high = (1 - (1 - end) / stretch if stretch != 1 else end for end in ends)
        target = Target(figure, scope, metric, low, high, printed.divisor, stretch, is_unusual)
        # With equal classes, weighted and macro averages are the same.
        same = (
            scope.replace("weighted", "macro") if is_balanced and isinstance(scope, str) else scope
        )
        targets.setdefault((same, metric), target)
    return list(targets.values())
