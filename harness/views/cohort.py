"""The cohort table: who is in the images, by class. It gives no figure of a single patient."""

import numpy as np

from harness.common.categories import categories, largest, years
from harness.results.rows import Row
from harness.scoring.predictions import Array, Predictions
from harness.views.symbols import symbol_notes
from harness.views.text import NONE, Grid

FEWEST_AGES = 5


def cohort_grid(title: str, row: Row, tested: Predictions, lacking: str) -> Grid:
    """`tested` has its attributes, unless `lacking` says why not."""
    columns = [tested.labels == label for label in range(len(tested.classes))]
    columns.append(np.ones(len(tested), bool))
    rows = [
        ["Images", *(f"{column.sum():,}" for column in columns)],
        ["Patient groups", *(f"{tested.count_groups(column):,}" for column in columns)],
    ]
    if "age" in tested.attributes:
        ages = np.array([years(text) for text in tested.attributes["age"]], dtype=float)
        known = ~np.isnan(ages)
        medians = (_quartiles(ages[c & known], tested.count_groups(c & known)) for c in columns)
        rows.append(["Age in years, median (quartiles)", *medians])
        rows.append(["Age: not given", *(_count(~known, column) for column in columns)])
    described = {name: tested.attributes.get(name) for name in ("sex", "view")}
    for name, values in (described | {"source": tested.sources}).items():
        if values is not None and any(values):
            for category, places in largest(categories(name, values.tolist())).items():
                members = np.isin(np.arange(len(tested)), places)
                rows.append([f"{name.title()}: {category}", *(_count(members, c) for c in columns)])
    sizes = ", ".join(f"{count:,} {part}" for part, count in row.result.folds[0].sizes.items())
    first = "The first fold" if len(row.result.folds) > 1 else "The split"
    intro = (
        f"These are the {len(tested):,} images that were tested, of {row.result.data.images:,}. "
        f"{first} has {sizes.replace(' train', ' training').replace(' val', ' validation')} images."
    )
    notes = [
        "A patient group is one patient's images together with all their copies. Other counts, "
        "and ages, are of images, with their share of the column in brackets.",
        *symbol_notes([[cell for line in rows for cell in line if cell == NONE]]),
        *filter(None, [lacking]),
        *row.result.data.notes,
    ]
    return Grid(f"Cohort of {title}", ["", *tested.classes, "All"], rows, intro, notes)


def _quartiles(ages: Array, patients: int) -> str:
    if patients < FEWEST_AGES:
        return NONE
    low, middle, high = np.percentile(ages, [25, 50, 75])
    return f"{middle:.0f} ({low:.0f} to {high:.0f})"


def _count(members: Array, column: Array) -> str:
    count = int((members & column).sum())
    return f"{count:,} ({count / max(column.sum(), 1):.0%})"
