"""For figures that cannot all be right: which of them conflict, and what would mend that."""

import time
from collections.abc import Sequence

import numpy as np

from harness.auditor import solver, wording
from harness.auditor.checkable import checkable
from harness.auditor.readings import UNDEFINED, Target, evaluate, families
from harness.auditor.relations import Conflict, conflicts
from harness.auditor.spans import EPSILON, Spans
from harness.auditor.verdicts import Change, Mend, Verdict
from harness.reported.claims import COUNTS, OVERALL, Claim, Figure

NO_MATRIX = "no confusion matrix of this size gives these figures together"
NOT_THE_MATRIX = "the printed confusion matrix gives other values"
_EXPLAINING_SECONDS, _STEP_SECONDS = 1.0, 0.25
_MOST_SUSPECTS = 8


def explain(claim: Claim, choices: Sequence[Spans]) -> list[Conflict]:
    """First a conflict that no reading escapes; then whatever else the usual reading breaks."""
    deadline = time.monotonic() + _EXPLAINING_SECONDS

    def conflict_alone(figures: Sequence[Figure]) -> bool:
        some = [{figure: spans[figure] for figure in figures} for spans in choices]
        distinct = list({tuple(spans.values()): spans for spans in some}.values())
        now = time.monotonic()
        return now < deadline and solver.rules_out(
            claim, distinct, min(deadline, now + _STEP_SECONDS)
        )

    broken = min((_usually_broken(claim, spans) for spans in choices), key=_widest_gap)
    if first := next((each for each in broken[:4] if conflict_alone(each.figures)), None):
        return [first, *(each for each in broken if each != first)]
    kept = list(claim.figures)
    by_row = [[f for f in kept if f.label == label] for label in (OVERALL, *claim.supports)]
    for dropped in (*by_row, *([figure] for figure in reversed(claim.figures))):
        rest = [figure for figure in kept if figure not in dropped]
        if rest and rest != kept and conflict_alone(rest):
            kept = rest
    return [Conflict(NOT_THE_MATRIX if claim.matrix else NO_MATRIX, tuple(kept), 0), *broken]


def smallest_mend(claim: Claim, verdict: Verdict, seconds: float) -> Mend | None:
    """One figure if that is enough, under the most usual reading that the others allow."""
    form, began = next(checkable(claim)), time.monotonic()
    claim, choices = form.claim, form.choices(widest=False)
    core = [figure for figure in claim.figures if str(figure) in verdict.conflicts[0].figures]
    suspects = core[-_MOST_SUSPECTS:]
    share = seconds / 2 / max(len(suspects), 1)
    mends = [m for f in suspects if (m := _nearest(claim, choices, [f], time.monotonic() + share))]
    if not mends and (several := _nearest(claim, choices, claim.figures, began + seconds)):
        mends = [several]
    if not mends:
        return None
    found, _ = min(
        mends, key=lambda mend: (mend[0].oddness > 1, mend[1] * (1 + 2 * mend[0].oddness))
    )
    values = _values(found)
    changes = [
        _change(target, value, found)
        for target, value in zip(found.reading, values, strict=True)
        if not any(
            _holds(target, value, spans)
            for spans in choices
            if spans[target.figure].divisor == target.divisor
        )
    ]
    changes.sort(key=lambda change: -abs(change.points or 0))
    is_whole = claim.images and not claim.is_mean
    return Mend(changes, found.matrices.sum(0).tolist() if is_whole else None) if changes else None


def _usually_broken(claim: Claim, spans: Spans) -> list[Conflict]:
    sizes = list(claim.supports.values())
    sizes += [None] * (0 if claim.lists_all_classes else max(2 - len(sizes), bool(sizes)))
    usual = [options for distance, options in families(claim, spans, sizes) if not distance]
    readings = [[ways[0] for ways in options] for options in usual]
    return min(
        (conflicts(claim, reading, sizes) for reading in readings), key=_widest_gap, default=[]
    )


def _widest_gap(found: Sequence[Conflict]) -> float:
    return found[0].gap if found else 0


def _nearest(
    claim: Claim, choices: Sequence[Spans], figures: Sequence[Figure], deadline: float
) -> tuple[solver.Found, float] | None:
    """Matrices that fit if these figures may move, and how far they must: found by halving."""
    reach = {
        f: 1.0 if f.is_share else float(claim.images or 1000) if f.metric in COUNTS else 100.0
        for f in figures
    }
    best, too_little, margin, oddest = None, 0.0, 2.0, 99
    finest = min(choices[0][f].high - choices[0][f].low for f in figures) / max(reach.values())
    while (now := time.monotonic()) < deadline:
        widened = [s | {f: s[f].widened(margin * reach[f]) for f in figures} for s in choices]
        try:
            limit = now + (deadline - now) / (3 if best else 1)
            found = solver.find(claim, widened, limit, oddest)
        except solver.TimeUpError:
            found = None
        if found:
            pairs = zip(found.reading, _values(found), strict=True)
            moved = max(
                _moved(t, value) / reach[t.figure] for t, value in pairs if t.figure in reach
            )
            best, oddest = (found, min(moved, margin + finest)), found.oddness
        elif best is None:
            return None
        else:
            too_little = margin
        margin = (too_little + min(best[1] - finest, margin if found else 2)) / 2
        if margin - too_little < max(finest / 4, margin / 100):
            break
    return best


def _values(found: solver.Found) -> list[float]:
    """Under the treatment of 0/0 that fits."""
    low, high = np.array([(target.low, target.high) for target in found.reading]).T
    every = [evaluate(found.reading, found.matrices, undefined) for undefined in UNDEFINED]
    return min(every, key=lambda each: np.maximum(low - each, each - high).clip(0).sum()).tolist()


def _moved(target: Target, value: float) -> float:
    fitting, printed = target.as_printed(value), float(target.figure.value)
    return 0 if fitting == printed else abs(fitting - printed) / target.divisor


def _holds(target: Target, value: float, spans: Spans) -> bool:
    low, high, divisor = spans[target.figure]
    return low - EPSILON <= target.as_printed(value) / divisor <= high + EPSILON


def _change(target: Target, value: float, found: solver.Found) -> Change:
    figure = target.figure
    decimals = (
        min(4, max(0, -int(figure.value.as_tuple().exponent))) if figure.value.is_finite() else 1
    )
    fitting = round(target.as_printed(value), decimals)
    points = (
        round((fitting - float(figure.value)) * 100 / target.divisor, 4)
        if figure.is_share
        else None
    )
    working = wording.working(target, found.matrices[0]) if len(found.matrices) == 1 else ""
    text = f"{fitting:.{decimals}f}{'%' if figure.marked_percent else ''}"
    return Change(figure.name, figure.text, text, points, working)
