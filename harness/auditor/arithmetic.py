"""Can any confusion matrix give all the figures that a table prints for one model?"""

import time
from collections.abc import Sequence
from dataclasses import replace
from statistics import mean
from typing import Literal

import msgspec
import numpy as np

from harness.auditor import solver
from harness.auditor.readings import Spans, describe, span, unit_choices
from harness.auditor.relations import Conflict, conflicts
from harness.common.errors import counted
from harness.results.claims import OVERALL, Claim, Figure
from harness.scoring.intervals import recall_bounds

SECONDS = 5.0
_EXPLAINING_SECONDS = 1.0
_MEAN_OF_ROUNDED = 1.0
"""In the last digit: each run's figure may have been rounded before the mean was taken."""
NO_MATRIX = "no confusion matrix with these class sizes gives these figures together"


class Disagreement(msgspec.Struct, frozen=True):
    rule: str
    figures: list[str]
    gap_points: float
    """At least this much, in percentage points, beyond what rounding and truncation explain."""


class Verdict(msgspec.Struct, frozen=True, kw_only=True):
    model: str
    verdict: Literal["possible", "impossible", "undecided"]
    reason: str
    source: str = ""
    classes: list[str] = []
    matrix: list[list[int]] | None = None
    """Rows are the true classes. For a mean of runs, it is their sum."""
    reading: str = ""
    conflicts: list[Disagreement] = []
    assumed: str = ""
    accuracy_interval: list[float] | None = None
    """The 95% interval that the test size allows, if its images are independent."""


def judge(claim: Claim, seconds: float = SECONDS) -> Verdict:
    deadline = time.monotonic() + seconds
    blank = Verdict(
        model=claim.model,
        verdict="undecided",
        reason="It has no figures to check.",
        source=claim.source,
        assumed=_assumptions(claim),
        accuracy_interval=_accuracy_interval(claim),
    )
    if not claim.figures:
        return blank
    # What is ruled out must be ruled out under the widest reading; what fits, under the plain one.
    lenient = replace(claim, figures=_without_means_of_printed(claim))
    slack = _MEAN_OF_ROUNDED if claim.runs > 1 else 0
    loose = list(unit_choices(lenient.figures, slack))
    broken = [conflicts(lenient, spans) for spans in loose]
    if all(found and found[0].decisive for found in broken):
        return _impossible(blank, min(broken, key=lambda found: found[0].gap))
    try:
        if claim.runs > 1 and solver.rules_out(lenient, loose, (time.monotonic() + deadline) / 2):
            return _impossible(blank, [_smallest_conflict(lenient, loose), *broken[0]])
        if found := solver.find(lenient, list(unit_choices(lenient.figures)), deadline):
            dropped = [figure.metric for figure in claim.figures if figure not in lenient.figures]
            return _possible(blank, claim, found, dropped)
    except solver.TimeUpError:
        pass
    else:
        if claim.sizes and claim.runs == 1:
            return _impossible(blank, [_smallest_conflict(lenient, loose), *broken[0]])
    reason = (
        f"No conflict was proved, and no matrix was found, within {seconds:g} s. "
        "This says nothing against the figures."
    )
    return msgspec.structs.replace(blank, reason=reason)


def _without_means_of_printed(claim: Claim) -> list[Figure]:
    """An average that is the mean of the printed class figures adds only their rounding."""

    def is_such_mean(figure: Figure) -> bool:
        parts = [claim.figure(label, figure.metric) for label in claim.supports]
        values = [float(part.value) for part in parts if part]
        if figure.label != OVERALL or not claim.lists_all_classes or len(values) < len(parts):
            return False
        low, high = span(figure, percent=False)
        means = [
            mean(values),
            *([float(np.average(values, weights=claim.sizes))] if claim.sizes else []),
        ]
        return any(low - 1e-9 <= value <= high + 1e-9 for value in means)

    return [figure for figure in claim.figures if not is_such_mean(figure)]


def _possible(blank: Verdict, claim: Claim, found: solver.Found, dropped: Sequence[str]) -> Verdict:
    matrix = found.matrices.sum(axis=0)
    labels = [*claim.supports, *(f"class {n + 1}" for n in range(len(claim.supports), len(matrix)))]
    words = [describe(found.reading, labels)]
    if dropped:
        words.append(f"overall {', '.join(dropped)} as the mean of the printed class figures")
    reading = "; ".join(filter(None, [*words, "figures as rounded or truncated"]))
    of_runs = (
        f"{claim.runs} runs {'pooled' if found.pooled else 'summed'}, " if claim.runs > 1 else ""
    )
    sizes = " with example class sizes" if claim.sizes is None else ""
    reason = (
        f"The matrix {matrix.tolist()}{sizes} fits ({of_runs}{matrix.trace():,} of "
        f"{matrix.sum():,} right), reading {reading}. Consistent is not validated."
    )
    return msgspec.structs.replace(
        blank,
        verdict="possible",
        reason=reason,
        classes=labels,
        matrix=matrix.tolist(),
        reading=reading,
    )


def _impossible(blank: Verdict, found: Sequence[Conflict]) -> Verdict:
    listed = [
        Disagreement(c.rule, list(map(str, c.figures)), _round_down(100 * c.gap)) for c in found
    ]
    sentences = [
        f"{each.rule[0].upper()}{each.rule[1:]}: {', '.join(each.figures)}"
        + (f" (off by at least {each.gap_points:g} points)." if each.gap_points else ".")
        for each in listed[:2]
    ]
    more = [f"{counted(len(listed) - 2, 'more conflict')}."] if len(listed) > 2 else []
    reason = " ".join([*sentences, *more, f"Assumed: {blank.assumed}."])
    return msgspec.structs.replace(blank, verdict="impossible", reason=reason, conflicts=listed)


def _smallest_conflict(claim: Claim, choices: list[Spans]) -> Conflict:
    """Drop figures while the rest still conflict, then widen those until they no longer do."""
    deadline = time.monotonic() + _EXPLAINING_SECONDS

    def still_conflict(figures: Sequence[Figure], margin: float = 0) -> bool:
        widened = [{f: (s[f][0] - margin, s[f][1] + margin) for f in figures} for s in choices]
        distinct = list({tuple(spans.values()): spans for spans in widened}.values())
        now = time.monotonic()
        return now < deadline and solver.rules_out(claim, distinct, min(deadline, now + 0.15))

    kept = list(claim.figures)
    by_row = [[f for f in kept if f.label == label] for label in (OVERALL, *claim.supports)]
    for dropped in (*by_row, *([figure] for figure in claim.figures)):
        rest = [figure for figure in kept if figure not in dropped]
        if rest and rest != kept and still_conflict(rest):
            kept = rest
    deadline = max(deadline, time.monotonic() + _EXPLAINING_SECONDS / 2)
    proved, too_wide = 1e-7, 1.0
    for _ in range(8):
        margin = (proved * too_wide) ** 0.5
        proved, too_wide = (margin, too_wide) if still_conflict(kept, margin) else (proved, margin)
    return Conflict(NO_MATRIX, tuple(kept), proved if proved > 1e-7 else 0)


def _assumptions(claim: Claim) -> str:
    if claim.sizes:
        sizes = f"class sizes of {', '.join(f'{size:,}' for size in claim.sizes)}"
        averages = "any usual average"
    else:
        sizes = (
            f"{claim.total:,} images in classes of any size" if claim.total else "any class sizes"
        )
        averages = "one kind of average throughout"
    runs = f"a mean of {claim.runs} runs, each with" if claim.runs > 1 else "one test set with"
    inferred = " (inferred)" if claim.inferred else ""
    return f"{runs} {sizes}{inferred}; rounding or truncation; {averages}"


def _accuracy_interval(claim: Claim) -> list[float] | None:
    accuracy = claim.figure(OVERALL, "accuracy")
    if accuracy is None or not claim.images:
        return None
    right = accuracy.fraction * claim.images
    as_one_class = np.array([[right, claim.images - right], [0, 1]])
    return recall_bounds(as_one_class, np.ones(2))[0].round(4).tolist()


def _round_down(value: float) -> float:
    """To two significant digits, so that "at least" stays true."""
    unit = 10.0 ** (np.floor(np.log10(value)) - 1) if value > 0 else 1.0
    return float(f"{np.floor(value / unit + 1e-9) * unit:.2g}")
