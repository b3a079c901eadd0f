"""Two sides on the same test images."""

from dataclasses import dataclass, field

from harness.scoring.paired import Difference


@dataclass(frozen=True)
class Comparison:
    names: list[str]
    scores: list[float]
    difference: Difference
    n_test: int
    """Distinct images, over all seeds."""
    groups: int
    table: str = ""
    """The leaderboard table that the stored results stand in, if any."""
    hospitals: list[str] = field(default_factory=list)
    """Between hospitals, the only ones that it speaks for."""
    subgroups: dict[str, "Comparison | None"] = field(default_factory=dict)
    """None for a subgroup of one class, which has no AUC."""
