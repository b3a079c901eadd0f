"""An audit, and its text."""

from collections.abc import Iterator
from dataclasses import dataclass

from harness.auditor.step import Step
from harness.auditor.verdicts import Verdict
from harness.views.text import plain


@dataclass(frozen=True)
class Audit:
    subject: str
    verdicts: list[Verdict]
    steps: list[Step]
    opening: list[str]
    """The verdict, and sentences for a review."""

    @property
    def questions(self) -> list[str]:
        return list(dict.fromkeys(question for step in self.steps for question in step.questions))


def describe_audit(audit: Audit, details: bool, is_one_of_several: bool) -> Iterator[str]:
    title = [f"Audit of {audit.subject}"] if is_one_of_several else []
    yield "\n".join(map(plain, [*title, *audit.opening]))
    if is_one_of_several and not details:
        return
    lines = []
    for number, step in enumerate(audit.steps, start=1):
        if details:
            lines += [f"{number}. {step.title}", *(f"   - {text}" for text in step.findings)]
        else:
            lines += [f"- {text}" for text in step.gist]
    if commands := [command for step in audit.steps for command in step.commands]:
        lines += ["Not run yet:", *(f"  {command}" for command in commands)]
    if details and audit.questions:
        lines += ["Questions for the authors", *(f"   - {text}" for text in audit.questions)]
    yield "\n".join(map(plain, lines))
