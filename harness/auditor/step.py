"""One step of an audit."""

from dataclasses import dataclass, field


@dataclass
class Step:
    title: str
    findings: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    """The runs that the step lacks."""
    questions: list[str] = field(default_factory=list)
