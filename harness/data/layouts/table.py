"""Tables with one row per image: a user's manifest, or a data set's own metadata."""

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from harness.common.class_names import squash
from harness.common.errors import InputError, counted
from harness.data.cards import Card, ImageTable
from harness.data.images import SUFFIXES
from harness.data.layouts.labelling import Labeller
from harness.data.samples import PART_NAMES, Listing, Sample, check_count
from harness.data.tree import Locator, NotFoundError
from harness.storage.csv_files import HEADINGS, read_table

_NO_VALUE = {"na", "n/a", "#n/a", "nan", "null", "none", "unknown", "-", "?"}


def parse_table(path: Path, layout: ImageTable, labeller: Labeller) -> Iterator[Sample]:
    """A table's rows, with paths as they are written."""
    headings = {name: squash(heading) for name, heading in layout.columns.items()} or HEADINGS
    required = ["path", *([] if layout.label else ["label"]), *layout.where]
    rows = read_table(path, required, headings)
    check_count(len(rows), path)
    for row in rows:
        cells, where = row.cells, f"{path}, line {row.line}"
        if any(cells[column] not in allowed for column, allowed in layout.where.items()):
            continue
        for name in ("path", "label"):
            if cells.get(name) == "":
                raise InputError(f"{where}: the {name} is empty.")
        split = cells.get("split", "").lower()
        if split and split not in PART_NAMES:
            raise InputError(f"{where}: the split '{cells['split']}' is not train, val or test.")
        patient = cells.get("patient", "")
        if label := layout.label or labeller.require(cells["label"], where):
            yield Sample(
                cells["path"],
                label,
                "" if patient.lower() in _NO_VALUE else patient,
                PART_NAMES.get(split, ""),
                cells.get("source", ""),
            )


def read_table_layout(root: Path, table: str, card: Card, layout: ImageTable) -> Listing:
    """The samples of `root / table`, whose paths are relative to the table's own folder."""
    listing, locator = Listing(), Locator(root)
    folder = Path(table).parent / layout.folder
    for sample in parse_table(root / table, layout, Labeller(card.labels)):
        try:
            listing.samples.append(replace(sample, path=locator.find(str(folder / sample.path))))
        except NotFoundError as reason:
            listing.missing.append(f"{sample.path}: {reason}")
    if unlisted := _count_unlisted(root, {sample.path for sample in listing.samples}):
        listing.notes.append(f"Not used: {counted(unlisted, 'unlisted image')}.")
    return listing


def _count_unlisted(root: Path, listed: set[str]) -> int:
    folders = {path[: path.rfind("/") + 1] for path in listed}
    return sum(
        folder + path.name not in listed
        for folder in folders
        for path in (root / folder).iterdir()
        if path.suffix.lower() in SUFFIXES and not path.name.startswith(".")
    )
