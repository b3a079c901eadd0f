"""What the arithmetic finds for one model. `audit --json` prints a list of verdicts."""

from typing import Literal

import msgspec

WORST_FIRST = ("impossible", "undecided", "possible")


class Disagreement(msgspec.Struct, frozen=True):
    rule: str
    figures: list[str]
    gap_points: float
    """At least this much, in percentage points, beyond what rounding and truncation explain."""
    named: list[str] = []
    """The figures in words."""
    working: str = ""
    """The arithmetic that shows it, where that is short."""


class Change(msgspec.Struct, frozen=True):
    figure: str
    printed: str
    fitting: str
    points: float | None
    """The change in percentage points; None for a count or a ratio."""
    working: str = ""


class Mend(msgspec.Struct, frozen=True):
    """The smallest change that was found to make the figures fit, and the matrix that then does."""

    changes: list[Change]
    matrix: list[list[int]] | None


class Verdict(msgspec.Struct, frozen=True, kw_only=True):
    model: str
    verdict: Literal["possible", "impossible", "undecided"]
    reason: str
    unchecked: list[str] = []
    source: str = ""
    classes: list[str] = []
    matrix: list[list[int]] | None = None
    """Rows are the true classes. For a stated number of runs, it is their sum."""
    reading: str = ""
    condition: str = ""
    """What in that reading is not the usual."""
    conflicts: list[Disagreement] = []
    mend: Mend | None = None
    assumed: str = ""
    accuracy_interval: list[float] | None = None
    """The 95% interval that the test size allows, if its images are independent."""
