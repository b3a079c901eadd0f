"""`harness compare`, in words."""

from collections.abc import Iterator

from harness.common.errors import counted
from harness.scoring.comparison import Comparison
from harness.views.differences import describe_difference, only_these_hospitals, what_would_settle
from harness.views.text import METRIC_NAMES, NONE, Grid, p_value, percent, plain, points


def describe_comparison(found: Comparison, by: str | None) -> Iterator[str]:
    difference, (first, second) = found.difference, map(percent, found.scores)
    seeds = f", over {counted(difference.seeds, 'seed')}" if difference.seeds > 1 else ""
    basis = ""
    if difference.allows_for_training:
        basis = (
            f"This allows for retraining, from {difference.fits} fits of each"
            f"{' for each hospital' if found.hospitals else ''}, and for the test sample."
        )
    lines = [
        found.table,
        f"{METRIC_NAMES[difference.metric]} on {found.n_test:,} images in {found.groups:,} "
        f"groups{seeds}: {found.names[0]} {first}%, {found.names[1]} {second}%.",
        f"Difference: {describe_difference(difference)}.",
        basis,
        only_these_hospitals(found.hospitals),
        what_would_settle(difference),
    ]
    yield "\n".join(map(plain, filter(None, lines)))
    if found.subgroups:
        rows = [[name, *_cells(part)] for name, part in found.subgroups.items()]
        headers = [str(by), "Images", "Groups", *found.names, "Difference", "Test"]
        notes = [
            "These tests are not corrected for their number, and a gap in one subgroup but not in "
            "another does not show that the subgroups differ."
        ]
        if None in found.subgroups.values():
            notes.append("A subgroup of one class has no AUC.")
        yield Grid(f"By {by}", headers, rows, notes=notes).as_text()


def _cells(part: Comparison | None) -> list[str]:
    if part is None or (found := part.difference).p_value is None:
        return [NONE] * 6
    sizes, gap = (f"{part.n_test:,}", f"{part.groups:,}"), points(found.value, found.interval)
    return [*sizes, *map(percent, part.scores), gap, p_value(found.p_value)]
