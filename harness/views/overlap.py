"""`harness data overlap`, in words."""

from collections import Counter
from collections.abc import Iterator

from harness.common.errors import counted
from harness.data.overlap import Finding, OverlapReport
from harness.views.text import plain


def describe_overlap(report: OverlapReport) -> Iterator[str]:
    (one, other), kinds = report.sets, Counter(finding.kind for finding in report.findings)
    touched = len({path for finding in report.findings for path in finding.b})
    lines = [
        f"{one.name} and {other.name} share {counted(kinds['file'], 'file')}, "
        f"{counted(kinds['copy'], 'copied picture')} and {counted(kinds['patient'], 'patient')}. "
        f"That concerns {touched:,} of the {other.images:,} images of {other.name}."
    ]
    for each in report.sets:
        if absent := each.images - each.at_hand:
            lines.append(
                f"- {each.name}: {counted(absent, 'image')} not at hand, so only names were "
                "compared, and copies under other names could not be looked for."
            )
        if unknown := each.images - each.with_patient:
            lines.append(f"- {each.name}: no patient is known for {counted(unknown, 'image')}.")
    yield "\n".join(map(plain, lines))
    yield "\n".join(plain(_line(finding)) for finding in report.findings)


def _line(finding: Finding) -> str:
    similarity = "" if finding.similarity is None else f"  (similarity {finding.similarity:.2f})"
    name = f"{finding.kind} {finding.patient}".strip()
    return f"{name}:  {', '.join(finding.a)}  and  {', '.join(finding.b)}{similarity}"
