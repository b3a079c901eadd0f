"""The true values that a printed figure can stand for."""

from collections.abc import Iterator, Sequence
from itertools import product
from statistics import mean
from typing import NamedTuple

import numpy as np

from harness.auditor.quantities import harmonic
from harness.reported.claims import COUNTS, OVERALL, RATIOS, SIGNED, Claim, Figure

Span = tuple[float, float]
Spans = dict[Figure, "Printed"]
EPSILON = 1e-11
_FINEST = 1e-6
"""Further digits are a computer's, which may have worked in single precision."""
_ROUNDED_TWICE = 0.56
"""In the last digit: 0.97449 is printed as 0.9745, and copied into a table as 0.975."""
_MOST_COLUMNS = 5


class Printed(NamedTuple):
    low: float
    high: float
    divisor: int
    """100 if it is read as a percentage, and otherwise 1."""

    def widened(self, margin: float) -> "Printed":
        return Printed(self.low - margin, self.high + margin, self.divisor)


def span(
    figure: Figure, percent: bool, slack: float = 0, padding: int = 0, is_widest: bool = False
) -> Printed:
    """What rounds, or is cut off, to the figure. `slack` is in its last digit that counts."""
    divisor = 100 if percent else 1
    value = float(figure.value) / divisor
    if figure.metric in COUNTS or figure.value.is_infinite():
        return Printed(value - 0.25, value + 0.25, divisor)
    unit = max(
        10.0 ** (int(figure.value.as_tuple().exponent) + padding) / divisor, _FINEST * max(1, value)
    )
    half = _ROUNDED_TWICE if is_widest else 0.5
    below = 1 if figure.value.is_signed() or (figure.metric in SIGNED and not value) else half
    above = half if figure.value < 0 else 1
    if value == unit == 1 and figure.is_share:
        below = 0.05  # A spreadsheet saves 1.0 so; nobody rounds a fraction to no decimals.
    low, high = value - (below + slack) * unit, value + (above + slack) * unit
    # Both ends count, since floating point can cut 0.29 down to 0.28. But 1 is exact.
    if abs(high - 1) < EPSILON and figure.metric not in (*SIGNED, *RATIOS) and unit > _FINEST:
        high -= 100 * EPSILON
    return Printed(low, high, divisor)


def unit_choices(
    figures: Sequence[Figure], slack: float = 0, padding: int = 0, is_widest: bool = False
) -> Iterator[Spans]:
    """Among percentages, a figure of at most 1 may be either; its column's habit comes first."""
    small = [f for f in figures if f.is_share and not f.is_percent]
    small = small if any(figure.is_percent for figure in figures) else []
    by_row = len({(f.metric, f.label == OVERALL) for f in small}) <= _MOST_COLUMNS
    columns: dict[tuple[str, bool], list[Figure]] = {}
    for figure in small:
        columns.setdefault((figure.metric, by_row and figure.label == OVERALL), []).append(figure)
    habits = [any(f.is_percent for f in figures if f.metric == metric) for metric, _ in columns]
    for choice in sorted(product((False, True), repeat=len(columns)), key=sum):
        percent = {
            figure: habit != flipped
            for column, habit, flipped in zip(columns.values(), habits, choice, strict=True)
            for figure in column
        }
        yield {f: span(f, percent.get(f, f.is_percent), slack, padding, is_widest) for f in figures}


def padding_of(figures: Sequence[Figure]) -> int:
    """The zeros that end every figure, as where 0.95 was printed as 95.00%."""
    shares = [f for f in figures if f.is_share]

    def zeros(figure: Figure) -> int:
        decimals = f"{figure.value:f}".partition(".")[2]
        return len(decimals) - len(
            decimals.rstrip("0") if figure.is_percent else decimals[:2] + decimals[2:].rstrip("0")
        )

    return min(map(zeros, shares)) if len({f.value for f in shares}) >= 3 else 0


def derived_figures(claim: Claim) -> list[Figure]:
    """Those that follow from other figures as they are printed, and so add only their rounding."""
    printed = next(unit_choices(claim.figures), {})

    def value(figure: Figure) -> float:
        return float(figure.value) / printed[figure].divisor

    def beside(figure: Figure, *names: str) -> list[float]:
        row = {
            f.metric: f
            for f in claim.figures
            if (f.label, f.average) == (figure.label, figure.average)
        }
        return [value(row[name]) for name in names] if row.keys() >= set(names) else []

    def outcomes(figure: Figure) -> Iterator[float]:
        parts = [claim.figure(label, figure.metric) for label in claim.supports]
        values = [value(part) for part in parts if part]
        if figure.label == OVERALL and claim.lists_all_classes and len(values) == len(parts):
            if figure.average not in ("weighted", "micro"):
                yield mean(values)
            if claim.sizes and figure.average not in ("macro", "micro"):
                yield float(np.average(values, weights=claim.sizes))
        if figure.metric == "f1" and (two := beside(figure, "precision", "recall")):
            yield float(harmonic(*two))
        if two := beside(figure, "recall", "specificity"):
            recall, specificity = two
            if figure.metric == "balanced_accuracy":
                yield mean(two)
            elif figure.metric == "lr+" and specificity < 1:
                yield recall / (1 - specificity)
            elif figure.metric == "lr-" and specificity:
                yield (1 - recall) / specificity

    return [
        figure
        for figure, (low, high, _) in printed.items()
        if figure.metric not in COUNTS
        and any(low - 1e-9 <= x <= high + 1e-9 for x in outcomes(figure))
    ]
