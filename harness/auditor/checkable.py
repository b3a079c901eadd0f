"""From a claim as it was read to the forms of it that the solver is given."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from harness.auditor.spans import Spans, derived_figures, padding_of, unit_choices
from harness.reported.claims import COUNTS, OVERALL, RATIOS, Claim, Figure
from harness.reported.matrices import transposed

_MEAN_OF_ROUNDED = 1.0
"""In the last digit: each run's figure may have been rounded before the mean was taken."""


@dataclass(frozen=True)
class Checkable:
    claim: Claim
    """With only the figures that are left to the solver."""
    derived: list[Figure]
    unchecked: list[str]

    def choices(self, widest: bool) -> list[Spans]:
        """What is ruled out must be so under the widest reading; what fits, under the plain one."""
        claim = self.claim
        slack = _MEAN_OF_ROUNDED if claim.is_mean or (widest and claim.runs > 1) else 0
        return list(unit_choices(claim.figures, slack, widest * self.padding, widest))

    @property
    def padding(self) -> int:
        return padding_of([*self.claim.figures, *self.derived])


def checkable(claim: Claim) -> Iterator[Checkable]:
    """One; or two, where it is not said which way a printed matrix lies."""
    for form in _oriented(claim):
        derived = derived_figures(form)
        rest = [figure for figure in form.figures if figure not in derived]
        beyond = [figure for figure in rest if _is_beyond(figure, form)]
        unchecked = [*form.unchecked, *dict.fromkeys(figure.name for figure in beyond)]
        yield Checkable(
            replace(form, figures=[f for f in rest if f not in beyond]), derived, unchecked
        )


def _oriented(claim: Claim) -> list[Claim]:
    if not claim.matrix:
        return [claim]
    matrices = [claim.matrix, *([transposed(claim.matrix)] if claim.may_be_transposed else [])]
    forms = [
        replace(claim, matrix=each, supports=dict(zip(claim.supports, map(sum, each), strict=True)))
        for each in matrices
    ]
    agreeing = [
        f for f in forms if all(size in (None, f.supports[n]) for n, size in claim.supports.items())
    ]
    if not agreeing:
        forms[0].unchecked = [*claim.unchecked, "the class sizes, which differ from the matrix's"]
    return agreeing or forms[:1]


def _is_beyond(figure: Figure, claim: Claim) -> bool:
    """Counts and ratios are checked for one class in one run: their means follow no rule here."""
    if figure.metric not in (*COUNTS, *RATIOS):
        return False
    is_of_many = figure.label == OVERALL and (
        len(claim.supports) > 2 or figure.average not in ("", OVERALL)
    )
    return is_of_many or not claim.is_one_run
