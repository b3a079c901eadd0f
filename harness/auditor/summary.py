"""The arithmetic step, in words that can go into a review."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median

from harness.auditor.arithmetic import Verdict
from harness.auditor.data_facts import DataFacts
from harness.auditor.step import Step
from harness.common.errors import counted
from harness.results.claims import Claim
from harness.views.text import NONE, percent

SMALL_GAP = 0.5
"""In points. A gap below it could hardly change a paper's conclusions."""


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
                f"{claim.model}{source}: {verdict.verdict}. "
                f"{verdict.reason}{inferred}{_interval(claim, verdict)}"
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
    if gaps := [conflict.gap_points for verdict in verdicts for conflict in verdict.conflicts]:
        size = "small" if median(gaps) < SMALL_GAP else "not small"
        step.findings.append(
            f"The gaps are {size}: their median is {median(gaps):.2f} points beyond rounding."
        )
        step.questions.append(
            "Which confusion matrix gives each row, and how was each figure averaged?"
        )
    if any(claim.inferred or claim.sizes is None for claim in shown):
        step.questions.append("How many test images does each class have?")
    return step


def add_data_facts(step: Step, claims: Sequence[Claim], facts: DataFacts) -> None:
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
            f"{facts.name} has no patient ids, in whole or in part, "
            "so one patient may be on both sides of a split."
        )
    step.questions.append("How were the images of one patient kept on one side of the split?")
    if facts.confounds:
        step.findings.append(f"Known of {facts.name}: {' '.join(facts.confounds)}")
        step.questions.append("Does the result hold when all classes come from the same source?")


def _interval(claim: Claim, verdict: Verdict) -> str:
    if not verdict.accuracy_interval:
        return ""
    low, high = map(percent, verdict.accuracy_interval)
    return (
        f" On {claim.images:,} independent images, "
        f"{claim.accuracy_text} has a 95% interval of {low}{NONE}{high}%."
    )
