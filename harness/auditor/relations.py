"""Relations that figures must obey under a reading. They need no search, and explain themselves."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from harness.auditor.quantities import MAY_BE_UNDEFINED, harmonic, scale_of
from harness.auditor.readings import ACCURACY, ClassSizes, Scope, Target
from harness.auditor.spans import EPSILON, Span
from harness.reported.claims import COUNTS, RATIOS, SIGNED, Claim, Figure

F1_ABOVE = "F1 is above the harmonic mean of precision and recall"
F1_BELOW = "F1 is below the harmonic mean of precision and recall"
ACCURACY_NOT_RECALL = "accuracy differs from mean recall on a balanced test set"
_OTHER_CLASS = {
    "recall": "specificity",
    "specificity": "recall",
    "precision": "npv",
    "npv": "precision",
}


@dataclass(frozen=True)
class Conflict:
    rule: str
    figures: tuple[Figure, ...]
    gap: float
    """As a fraction, after all that rounding and truncation can explain."""
    working: str = ""


def conflicts(claim: Claim, targets: Sequence[Target], sizes: ClassSizes) -> list[Conflict]:
    """The relations that are broken, the widest gap first."""
    return sorted(_Relations(claim, targets, sizes).broken(), key=lambda conflict: -conflict.gap)


def is_broken(claim: Claim, targets: Sequence[Target], sizes: ClassSizes) -> bool:
    return any(_Relations(claim, targets, sizes).broken())


class _Relations:
    def __init__(self, claim: Claim, targets: Sequence[Target], sizes: ClassSizes) -> None:
        self.claim, self.sizes = claim, sizes
        self.known = [size for size in sizes if size] if all(sizes) else []
        self.is_balanced = len(set(self.known)) == 1 and not claim.is_mean
        self.by_key: dict[tuple[Scope, str], list[Target]] = defaultdict(list)
        for target in targets:
            self.by_key[self._key(target.scope, target.metric)].append(target)

    def broken(self) -> Iterator[Conflict]:
        rules = (self._equals, self._f1, self._averages, self._sum_of_two, self._whole_images)
        for rule in (*rules, self._ratios):
            yield from rule()

    def _key(self, scope: Scope, metric: str) -> tuple[Scope, str]:
        """The same for all names of one quantity."""
        if len(self.sizes) == 2:
            if metric == "accuracy" or scope == "micro":
                scope, metric = ACCURACY
            elif metric == "balanced_accuracy" or (scope, metric) == ("macro", "specificity"):
                scope, metric = "macro", "recall"
            elif scope == 1 and metric in _OTHER_CLASS:
                scope, metric = 0, _OTHER_CLASS[metric]
            elif metric in SIGNED:
                scope = 0
        if self.is_balanced and isinstance(scope, str):
            scope = scope.replace("weighted", "macro").replace("micro", "macro")
        return scope, metric

    def _printed(self, *wanted: tuple[Scope, str]) -> list[Target]:
        """A target for each, by preference one that is printed under that name."""
        found = [(self.by_key.get(self._key(*each), []), each[1]) for each in wanted]
        if not all(targets for targets, _ in found):
            return []
        return [min(targets, key=lambda t: t.figure.metric != name) for targets, name in found]

    def _equals(self) -> Iterator[Conflict]:
        for targets in self.by_key.values():
            for one, other in combinations(targets, 2):
                names = {one.figure.metric, other.figure.metric}
                if (gap := _distance(_span(one), _span(other))) <= EPSILON or names & {
                    *COUNTS,
                    *RATIOS,
                }:
                    continue
                if names & {"fpr", "fnr", "fdr", "error"} and len(names) == 2:
                    rule = f"{one.figure.name} and {other.figure.name} must sum to 1"
                elif names == {"accuracy", "recall"} and self.is_balanced:
                    rule = ACCURACY_NOT_RECALL
                else:
                    rule = f"{one.figure.name} and {other.figure.name} must be the same"
                yield Conflict(rule, (one.figure, other.figure), gap)

    def _f1(self) -> Iterator[Conflict]:
        for scope, metric in list(self.by_key):
            over = scope if isinstance(scope, int) else scope.partition("-")[0]
            if metric != "f1" or not (two := self._printed((over, "precision"), (over, "recall"))):
                continue
            low, high = (_harmonic(*ends) for ends in zip(*map(_span, two), strict=True))
            # A mean of F1 scores can fall short of the harmonic mean, but never pass it.
            is_exact = scope not in ("macro", "weighted") and self.claim.is_one_run
            for f1 in self.by_key[scope, metric]:
                for rule, gap in (
                    (F1_ABOVE, f1.low - high),
                    (F1_BELOW, is_exact * (low - f1.high)),
                ):
                    if gap > EPSILON:
                        p, r = (_shown(each, f1) for each in two)
                        value = float(harmonic(p, r))
                        working = f"2 x {p:g} x {r:g} / ({p:g} + {r:g}) = {value:.4g}"
                        yield Conflict(rule, (*(t.figure for t in two), f1.figure), gap, working)

    def _averages(self) -> Iterator[Conflict]:
        count = len(self.sizes)
        for (scope, metric), targets in list(self.by_key.items()):
            parts = self._printed(*((n, metric) for n in range(count)))
            if scope not in ("macro", "weighted") or not parts:
                continue
            weights = [1] * count if scope == "macro" else [] if self.claim.is_mean else self.known
            if metric in MAY_BE_UNDEFINED and any(part.low <= 0 for part in parts):
                weights = []
            lows, highs = zip(*map(_span, parts), strict=True)
            if weights:
                within = (_mean(lows, weights), _mean(highs, weights))
            else:
                margin = self._margin(parts) if scope == "weighted" else 0
                within = (min(lows) - margin, max(highs) + margin)
            for target in targets:
                if (gap := _distance(_span(target), within)) <= EPSILON:
                    continue
                rule = f"the {target.figure.name} lies outside the {metric} values of the classes"
                working = ""
                if weights:
                    rule = (
                        f"the {target.figure.name} is not the {scope} mean of the classes' {metric}"
                    )
                    shown = [_shown(part, target) for part in parts]
                    terms = (
                        f"{w} x {x:g}".removeprefix("1 x ")
                        for w, x in zip(weights, shown, strict=True)
                    )
                    working = (
                        f"({' + '.join(terms)}) / {sum(weights)} = {_mean(shown, weights):.4g}"
                    )
                is_direct = target.figure.metric in (metric, "accuracy", "balanced_accuracy")
                yield Conflict(
                    rule, (*(p.figure for p in parts), target.figure), gap, working * is_direct
                )

    def _margin(self, parts: list[Target]) -> float:
        """How far folds with unequal classes can move a weighted mean out of its parts' range.

        That is a covariance: at most the deviation of the classes' shares, taken as a quarter,
        times the parts' own, which are up to four times a standard error.
        """
        if not self.claim.is_mean:
            return 0
        spreads = [
            math.inf if p.figure.spread is None else float(p.figure.spread) / p.divisor
            for p in parts
        ]
        return sum(spreads) + sum(part.high - part.low for part in parts)

    def _sum_of_two(self) -> Iterator[Conflict]:
        """With two classes, however they are weighted, recall and specificity have one sum."""
        three = self._printed(ACCURACY, ("weighted", "specificity"), ("macro", "recall"))
        if len(self.sizes) == 2 and three and not self.is_balanced:
            low, high = (one + other for one, other in zip(*map(_span, three[:2]), strict=True))
            if (gap := _distance((low / 2, high / 2), _span(three[2]))) > EPSILON:
                rule = "weighted recall and specificity do not average to the macro recall"
                yield Conflict(rule, tuple(target.figure for target in three), gap)

    def _whole_images(self) -> Iterator[Conflict]:
        total = sum(self.known) or self.claim.total
        for target in () if self.claim.is_mean else (t for ts in self.by_key.values() for t in ts):
            size = self.sizes[target.scope] if isinstance(target.scope, int) else None
            images: float | None = total if (target.scope, target.metric) == ACCURACY else None
            if size and target.metric in ("recall", "specificity"):
                images = size if target.metric == "recall" else total and total - size
            elif total and (target.scope, target.metric) == ("macro", "accuracy"):
                images = total * len(self.sizes) / 2  # Each mistake counts in two classes.
            if not images:
                continue
            images *= self.claim.runs
            wrong = math.floor((1 - (target.low + min(target.high, 1)) / 2) * images)
            nearest = [1 - count / images for count in sorted({max(wrong, 0), wrong + 1})]
            if (gap := min(_distance(_span(target), (x, x)) for x in nearest)) > EPSILON:
                rule = f"no whole number of {images:,g} images gives this {target.figure.metric}"
                each = (f"{x * images:,g} right gives {target.as_printed(x):.5g}" for x in nearest)
                yield Conflict(rule, (target.figure,), gap, ", and ".join(each))

    def _ratios(self) -> Iterator[Conflict]:
        for (scope, metric), targets in list(self.by_key.items()):
            names = ("recall", "specificity")[:: 1 if metric == "lr+" else -1]
            if metric in RATIOS and (two := self._printed(*((scope, name) for name in names))):
                low, high = (
                    right / (right + 1 - other) if right + 1 - other else end
                    for end, (right, other) in enumerate(
                        zip(*(map(_unit, _span(t)) for t in two), strict=True)
                    )
                )
                for target in targets:
                    if (gap := _distance(_span(target), (low, high))) > EPSILON:
                        rule = f"sensitivity and specificity give another {target.figure.name}"
                        yield Conflict(rule, (*(t.figure for t in two), target.figure), gap)


def _span(target: Target) -> Span:
    return target.low, target.high


def _shown(target: Target, like: Target) -> float:
    """Its quantity as it was printed, in the unit of `like`."""
    value = float(target.figure.value) / target.divisor
    return round(scale_of(target.figure.metric).forward(value) * like.divisor, 6)


def _mean(values: Sequence[float], weights: Sequence[int]) -> float:
    return sum(value * weight for value, weight in zip(values, weights, strict=True)) / sum(weights)


def _harmonic(one: float, other: float) -> float:
    return float(harmonic(_unit(one), _unit(other)))


def _distance(one: Span, other: Span) -> float:
    return max(one[0] - other[1], other[0] - one[1])


def _unit(value: float) -> float:
    return min(max(value, 0), 1)
