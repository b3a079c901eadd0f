"""What the marks in a table mean. Each table explains those that it shows."""

import re
from collections.abc import Sequence

from harness.views.text import NONE

_MEANINGS = {
    rf"\d \([\d.]+{NONE}[\d.]+\)$": "Brackets hold 95% intervals, which count a patient's images "
    "and their copies as one group.",
    r"^≈ \d+$": "≈ marks a row that cannot be told from the leader, allowing for the luck of "
    "training and of the test sample.",
    r" †$": "† marks a row that was still improving on validation images when its training ended.",
    r" \(baseline\)": "A baseline is a simple model that a method should beat.",
    rf"^{NONE}$": f"{NONE} stands where there is nothing to give.",
}


def symbol_notes(rows: Sequence[Sequence[str]]) -> list[str]:
    cells = "\n".join(cell for row in rows for cell in row)
    return [meaning for mark, meaning in _MEANINGS.items() if re.search(mark, cells, re.MULTILINE)]
