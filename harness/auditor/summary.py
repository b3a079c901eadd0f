"""The arithmetic step of an audit, row by row."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from harness.auditor.data_facts import DataFacts
from harness.auditor.step import Step
from harness.auditor.verdicts import WORST_FIRST, Verdict
from harness.common.errors import counted
from harness.reported.claims import Claim

_MOST_IN_GIST = 12


def arithmetic_step(
    claims: Sequence[Claim], verdicts: Sequence[Verdict], shown: Sequence[Claim]
) -> Step:
    """The `shown` claims in full, and a tally if there are others."""
    step = Step("Arithmetic")
    for claim, verdict in zip(claims, verdicts, strict=True):
        if claim in shown:
            source = f" ({claim.source})" if claim.source else ""
            inferred = ""
            if claim.inferred and verdict.verdict != "impossible":
                inferred = " The class sizes are inferred."
            step.findings.append(
                f"{claim.model or 'The figures'}{source}: {verdict.verdict}. "
                f"{verdict.reason}{inferred}{_mended(verdict)}"
                + (f" Unchecked: {', '.join(verdict.unchecked)}." if verdict.unchecked else "")
            )
    if len(shown) < len(claims):
        tally = Counter(verdict.verdict for verdict in verdicts)
        step.findings.append(
            f"Of all {len(claims)} rows, "
            f"{', '.join(f'{n} are {v}' for v, n in tally.most_common())} (--json lists each)."
        )
        rows = defaultdict(set)
        for verdict in verdicts:
            for conflict in verdict.conflicts:
                rows[conflict.rule].add(verdict.model)
        ranked = sorted(rows.items(), key=lambda item: -len(item[1]))
        step.findings[-1] += "".join(
            f" In {counted(len(models), 'row')}, {rule}." for rule, models in ranked
        )
    if len(claims) > 1 and len(shown) == len(claims):
        notable = (each for each in verdicts if each.verdict != "possible" or each.condition)
        worst = sorted(notable, key=lambda each: WORST_FIRST.index(each.verdict))
        step.gist += [f"{v.model}: {v.verdict}{_briefly(v)}." for v in worst[:_MOST_IN_GIST]]
        if len(worst) > _MOST_IN_GIST:
            step.gist.append(f"--details lists the other {len(worst) - _MOST_IN_GIST}.")
    if any(verdict.conflicts for verdict in verdicts):
        step.questions.append(
            "Which confusion matrix gives each row, and how was each figure averaged?"
        )
    if any(claim.inferred or claim.sizes is None for claim in shown):
        step.questions.append("How many test images does each class have?")
    return step


def add_data_facts(step: Step, claims: Sequence[Claim], facts: DataFacts) -> None:
    said = len(step.findings)
    if excesses := list(dict.fromkeys(each for claim in claims for each in facts.excesses(claim))):
        step.findings.append(
            f"More test images than originals: {'; '.join(excesses)}. "
            "Some must be augmented copies, or come from elsewhere."
        )
        step.questions.append(
            "Were images augmented before the split, so that copies of one lie on both sides?"
        )
    if not facts.has_patient_ids:
        step.findings.append(
            f"All or part of {facts.name} has no patient ids, so a split may leak a patient."
        )
    step.questions.append("How were the images of one patient kept on one side of the split?")
    if facts.confounds:
        step.findings.append(f"Known of {facts.name}: {' '.join(facts.confounds)}")
        step.questions.append("Does the result hold when all classes come from the same source?")
    step.gist += step.findings[said:]


def _briefly(verdict: Verdict) -> str:
    if verdict.mend and len(verdict.mend.changes) == 1:
        (change,) = verdict.mend.changes
        return f"; the {change.figure} would fit as {change.fitting}, not {change.printed}"
    if verdict.conflicts:
        return f"; {verdict.conflicts[0].rule}"
    return f", if {verdict.condition}" if verdict.condition else ""


def _mended(verdict: Verdict) -> str:
    if verdict.mend is None:
        return ""
    changes = (f"{c.figure} {c.fitting} for {c.printed}" for c in verdict.mend.changes)
    matrix = f", in the matrix {verdict.mend.matrix}" if verdict.mend.matrix else ""
    return f" It would fit with {', '.join(changes)}{matrix}."
