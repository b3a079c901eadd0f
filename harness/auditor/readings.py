"""The ways in which printed figures can be read, and their values under each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from harness.results.claims import OVERALL, Claim, Figure
from harness.scoring import metrics
from harness.scoring.predictions import Array

Scope = int | str
"""A class, or a way of combining the classes."""
Span = tuple[float, float]
Spans = dict[Figure, Span]
EPSILON = 1e-11

_CLASS_ACCURACY = {
    "recall": "its recall",
    "accuracy": "one against the rest",
    "precision": "its precision",
}
_OVERALL_ACCURACY: dict[tuple[Scope, str], str] = {
    ("weighted", "recall"): "the share of images that are right",
    ("macro", "accuracy"): "the mean of each class against the rest",
    ("macro", "recall"): "the mean recall",
    ("weighted", "accuracy"): "the weighted mean of each class against the rest",
}
_SCOPES = {
    "macro": "a macro average",
    "weighted": "a weighted average",
    "micro": "a micro average",
    "macro-harmonic": "the harmonic mean of macro precision and recall",
    "weighted-harmonic": "the harmonic mean of weighted precision and recall",
    "multiclass": "the multi-class coefficient",
}


@dataclass(frozen=True)
class Target:
    """One figure under one meaning: the metric must lie from `low` to `high`."""

    figure: Figure
    scope: Scope
    metric: str
    low: float
    high: float


Reading = tuple[Target, ...]
Options = list[list[Target]]
"""For each figure, its meanings, the most usual first."""


def span(figure: Figure, percent: bool, slack: float = 0) -> Span:
    """The fractions that round, or are cut off, to the figure. `slack` is in its last digit."""
    scale = 100 if percent else 1
    value, unit = float(figure.value) / scale, 10.0 ** int(figure.value.as_tuple().exponent) / scale
    below = 1 if figure.value.is_signed() or (figure.metric == "mcc" and not value) else 0.5
    above = 0.5 if figure.value < 0 else 1
    low, high = value - (below + slack) * unit, value + (above + slack) * unit
    # Both ends count, since floating point can cut 0.29 down to 0.28. But 1 is exact.
    if abs(high - 1) < EPSILON and figure.metric != "mcc":
        high -= 100 * EPSILON
    return low, high


def unit_choices(figures: Sequence[Figure], slack: float = 0) -> Iterator[Spans]:
    """Among percentages, a figure of at most 1 may be either; its column's habit comes first."""
    columns: dict[tuple[str, bool], list[Figure]] = {}
    if any(figure.is_percent for figure in figures):
        for figure in figures:
            if not figure.is_percent:
                columns.setdefault((figure.metric, figure.label == OVERALL), []).append(figure)
    habits = [any(f.is_percent for f in figures if f.metric == metric) for metric, _ in columns]
    for choice in sorted(product((False, True), repeat=len(columns)), key=sum):
        percent = {
            figure: habit != flipped
            for column, habit, flipped in zip(columns.values(), habits, choice, strict=True)
            for figure in column
        }
        yield {f: span(f, percent.get(f, f.is_percent), slack) for f in figures}


def families(claim: Claim, spans: Spans, classes: int) -> Iterator[Options]:
    """Each joint choice of what class accuracy means and of what the overall row holds."""
    labels = list(claim.supports)
    has_class_accuracy = any(f.metric == "accuracy" and f.label != OVERALL for f in spans)
    has_averages = any(f.metric != "accuracy" and f.label == OVERALL for f in spans)
    kinds: list[Scope] = ["averaged"]
    if has_averages:
        kinds += [0, 1, "micro"] if classes == 2 else ["micro"]
    balanced = claim.sizes is not None and len(set(claim.sizes)) == 1
    for kind, class_accuracy in product(
        kinds, [*_CLASS_ACCURACY][: 3 if has_class_accuracy else 1]
    ):
        options = []
        for figure, (low, high) in spans.items():
            metric = figure.metric
            if metric == "fpr":
                metric, low, high = "specificity", 1 - high, 1 - low
            if figure.label != OVERALL:
                meanings = [
                    (labels.index(figure.label), class_accuracy if metric == "accuracy" else metric)
                ]
                options.append([Target(figure, *meanings[0], low, high)])
                continue
            ways = _overall_meanings(kind, metric, claim)
            if balanced:  # Weighted and macro averages are then the same.
                same = {
                    (str(scope).replace("weighted", "macro"), m): (scope, m)
                    for scope, m in ways[::-1]
                }
                ways = [way for way in ways if way in same.values()]
            options.append([Target(figure, scope, name, low, high) for scope, name in ways])
        yield options


def _overall_meanings(kind: Scope, metric: str, claim: Claim) -> list[tuple[Scope, str]]:
    if metric == "accuracy":
        return [*_OVERALL_ACCURACY][: 4 if claim.sizes else 2 if claim.lists_all_classes else 1]
    if isinstance(kind, int):
        return [(kind, metric)]
    if kind == "micro":
        own = {"specificity": ("micro", metric), "mcc": ("multiclass", metric)}
        return [own.get(metric, ("weighted", "recall"))]
    more = {"f1": ["macro-harmonic", "weighted-harmonic"], "mcc": ["multiclass"]}
    return [(scope, metric) for scope in ("macro", "weighted", *more.get(metric, []))]


def oddness(reading: Reading) -> int:
    """How far a reading is from the usual ones: those with one kind of average throughout."""
    overall = [target for target in reading if target.figure.label == OVERALL]
    averages = {str(t.scope).partition("-")[0] for t in overall if t.figure.metric != "accuracy"}
    accuracies = [(t.scope, t.metric) for t in overall if t.figure.metric == "accuracy"]
    return (
        (2 if {"macro", "weighted"} <= averages else 0)
        + any(way != ("weighted", "recall") for way in accuracies)
        + any("harmonic" in str(target.scope) for target in overall)
    )


def class_weights(scope: Scope, sizes: Array) -> Array:
    """For every scope that is a weighted mean of the classes' own metrics."""
    if isinstance(scope, int):
        return np.broadcast_to(np.eye(sizes.shape[-1])[scope], sizes.shape)
    total = sizes.sum(-1, keepdims=True)
    weights = {"macro": np.ones_like(sizes), "weighted": sizes, "micro": total - sizes}[scope]
    return weights / weights.sum(-1, keepdims=True)


def evaluate(reading: Reading, matrices: Array, undefined: float | None = 0) -> Array:
    """Each target's value (..., targets), as a mean over runs (..., runs, classes, classes).

    `undefined` is the precision of a class that is never called; None leaves it out of averages.
    """
    classes, sizes, called = metrics.per_class(matrices), matrices.sum(-1), matrices.sum(-2) > 0
    classes["precision"] = np.where(called, classes["precision"], undefined or 0)

    def value(scope: Scope, metric: str) -> Array:
        if isinstance(scope, int):
            return classes[metric][..., scope]
        if scope == "multiclass":
            return metrics.overall(matrices, classes)["mcc"]
        if scope.endswith("-harmonic"):
            return harmonic(*(value(scope.partition("-")[0], m) for m in ("precision", "recall")))
        weights = class_weights(scope, sizes)
        if metric == "precision" and undefined is None:
            weights = weights * called
        return (weights * classes[metric]).sum(-1) / weights.sum(-1)

    return np.stack([value(target.scope, target.metric).mean(-1) for target in reading], axis=-1)


def fits(reading: Reading, matrices: Array) -> Array:
    """Whether every figure is right, under any usual treatment of a precision of 0/0."""
    low, high = np.array([(target.low, target.high) for target in reading]).T
    values = np.stack([evaluate(reading, matrices, undefined) for undefined in (0, 1, None)])
    return ((low - EPSILON <= values) & (values <= high + EPSILON)).all(-1).any(0)


def harmonic(one: Array | float, other: Array | float) -> Array:
    return metrics.ratio(2 * np.multiply(one, other), np.add(one, other))


def describe(reading: Reading, labels: Sequence[str]) -> str:
    """The reading in words."""
    meanings: dict[str, list[str]] = {}
    for target in reading:
        metric, scope = target.figure.metric, target.scope
        if target.figure.label != OVERALL:
            if metric == "accuracy":
                meanings[_CLASS_ACCURACY[target.metric]] = ["a class's accuracy"]
        elif metric == "accuracy":
            meanings.setdefault(_OVERALL_ACCURACY[str(scope), target.metric], []).append(metric)
        elif isinstance(scope, int):
            meanings.setdefault(f"that of {labels[scope]}", []).append(metric)
        else:
            is_micro = target.metric == "recall" != metric
            meanings.setdefault(_SCOPES["micro" if is_micro else scope], []).append(metric)
    return "; ".join(f"{', '.join(names)} as {meaning}" for meaning, names in meanings.items())
