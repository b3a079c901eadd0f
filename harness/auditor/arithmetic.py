"""Can any confusion matrix give all the figures that a table prints for one model?"""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec.structs import replace as replace_fields

from harness.auditor import solver, wording
from harness.auditor.checkable import Checkable, checkable
from harness.auditor.explaining import explain
from harness.auditor.relations import Conflict
from harness.auditor.verdicts import Disagreement, Verdict
from harness.common.errors import counted
from harness.reported.claims import Claim
from harness.scoring.intervals import recall_bounds

SECONDS = 5.0
_FOR_A_USUAL_READING = 0.06
_AS_ONE_RUN = 0.1
"""The share of the time in which a figure with a spread is tried as one estimate."""


def judge(claim: Claim, seconds: float = SECONDS) -> Verdict:
    verdicts = []
    for form in checkable(claim):
        verdicts.append(_judge(form, seconds))
        if verdicts[-1].verdict != "impossible":
            return verdicts[-1]
    return verdicts[0]


def _judge(form: Checkable, seconds: float) -> Verdict:
    claim, began = form.claim, time.monotonic()
    deadline = began + seconds
    blank = Verdict(
        model=claim.model,
        verdict="undecided",
        reason="It has no figures that can be checked.",
        unchecked=form.unchecked,
        source=claim.source,
        assumed=wording.assumptions(claim),
        accuracy_interval=_accuracy_interval(form),
    )
    if not claim.figures:
        return (
            _possible(blank, form, solver.Found((), np.array([claim.matrix])))
            if claim.matrix
            else blank
        )
    plain, widest = form.choices(widest=False), form.choices(widest=True)
    is_decidable = solver.is_decidable(claim)
    if not is_decidable and solver.rules_out(claim, widest, began + seconds / 2):
        return _impossible(blank, explain(claim, widest))
    if claim.is_mean and claim.images:
        one_run = replace(form, claim=replace(claim, is_mean=False, runs=1))
        if found := _found(one_run, began + seconds * _AS_ONE_RUN):
            return _possible(blank, one_run, found)
    try:
        if found := solver.find(claim, plain, deadline):
            return _possible(blank, form, _least_odd(form, found, seconds))
        if found := solver.find(claim, widest, deadline):
            slip = "their last zeros are padding" if form.padding else "one was rounded twice"
            return _possible(blank, form, found, slip)
        return _impossible(blank, explain(claim, widest))
    except solver.TimeUpError:
        reason = (
            f"No conflict was proved, and no matrix was found, within {seconds:g} s. "
            f"This says nothing against the figures. {wording.what_would_decide(claim)}"
        )
        return replace_fields(blank, reason=reason)


def _least_odd(form: Checkable, found: solver.Found, seconds: float) -> solver.Found:
    """An unusual reading may only have been the quicker to fit."""
    deadline = time.monotonic() + seconds * _FOR_A_USUAL_READING
    while found.oddness and (plainer := _found(form, deadline, found.oddness - 1)):
        found = plainer
    return found


def _is_impossible_for_two(form: Checkable) -> bool:
    claim = form.claim
    if len(claim.supports) > 1:
        return False
    of_two = replace(claim, supports=dict(claim.supports), may_have_more_classes=False)
    while len(of_two.supports) < 2:
        of_two.add_class(f"class {len(of_two.supports) + 1}")
    return solver.rules_out(of_two, form.choices(widest=True), time.monotonic() + 1)


def _found(form: Checkable, deadline: float, oddest: int = 0) -> solver.Found | None:
    try:
        return solver.find(form.claim, form.choices(widest=False), deadline, oddest)
    except solver.TimeUpError:
        return None


def _possible(blank: Verdict, form: Checkable, found: solver.Found, rounding: str = "") -> Verdict:
    claim, matrix = form.claim, found.matrices.sum(axis=0)
    labels = wording.class_names(claim, len(matrix))
    words = [wording.describe(found.reading, labels)]
    if form.derived:
        names = ", ".join(
            dict.fromkeys(figure.name.partition(" of ")[0] for figure in form.derived)
        )
        words.append(f"{names} as computed from other printed figures")
    reading = "; ".join(filter(None, [*words, "figures as rounded or truncated"]))
    conditions = [
        wording.condition(claim, found, labels),
        rounding,
    ]
    if len(labels) > 2 and _is_impossible_for_two(form):
        conditions[0] += " (with two classes they conflict: --classes 2 shows how)"
    if claim.is_mean:
        fit = "They fit a mean over runs or folds"
    else:
        of_runs = (
            f"{claim.runs} runs {'pooled' if found.pooled else 'summed'}, "
            if claim.runs > 1
            else ""
        )
        sizes = " with example class sizes" if claim.sizes is None else ""
        right = f"{matrix.trace():,} of {matrix.sum():,} right"
        fit = f"The matrix {matrix.tolist()}{sizes} fits ({of_runs}{right})"
    return replace_fields(
        blank,
        verdict="possible",
        reason=f"{fit}, reading {reading}. Consistent is not validated.",
        classes=labels,
        matrix=None if claim.is_mean else matrix.tolist(),
        reading=reading,
        condition=", and ".join(filter(None, conditions)),
    )


def _impossible(blank: Verdict, found: Sequence[Conflict]) -> Verdict:
    listed = [
        Disagreement(
            c.rule,
            list(map(str, c.figures)),
            _round_down(100 * c.gap),
            [f"{figure.name} ({figure.text})" for figure in c.figures],
            c.working,
        )
        for c in found
    ]
    sentences = [
        f"{each.rule[0].upper()}{each.rule[1:]}: {', '.join(each.figures)}"
        + (f" (off by at least {each.gap_points:g} points)." if each.gap_points else ".")
        for each in listed[:2]
    ]
    more = [f"{counted(len(listed) - 2, 'more conflict')}."] if len(listed) > 2 else []
    reason = " ".join([*sentences, *more, f"Assumed: {blank.assumed}."])
    return replace_fields(blank, verdict="impossible", reason=reason, conflicts=listed)


def _accuracy_interval(form: Checkable) -> list[float] | None:
    claim = replace(form.claim, figures=[*form.claim.figures, *form.derived])
    if (share := claim.accuracy) is None or not claim.images:
        return None
    right = share * claim.images
    as_one_class = np.array([[right, claim.images - right], [0, 1]])
    return recall_bounds(as_one_class, np.ones(2))[0].round(4).tolist()


def _round_down(value: float) -> float:
    """To two significant digits, so that "at least" stays true."""
    unit = 10.0 ** (np.floor(np.log10(value)) - 1) if value > 0 else 1.0
    return float(f"{np.floor(value / unit + 1e-9) * unit:.2g}")
