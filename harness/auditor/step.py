"""One step of an audit."""

from dataclasses import dataclass, field


@dataclass
class Step:
    title: str
    gist: list[str] = field(default_factory=list)
    """What is said of it where the details are not asked for."""
    findings: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    """The runs that the step lacks."""
    questions: list[str] = field(default_factory=list)
