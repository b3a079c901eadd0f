"""Tables with one row per image: a user's manifest, or a data set's own metadata."""

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from harness.common.class_names import squash
from harness.common.errors import InputError, counted
from harness.data.attributes import MASK, NO_VALUE, from_cells, standard_names
from harness.data.cards import Card, ImageTable
from harness.data.images import SUFFIXES
from harness.data.layouts.labelling import Labeller
from harness.data.samples import PART_NAMES, Listing, Sample, check_count
from harness.data.tree import Locator, NotFoundError
from harness.storage.csv_files import HEADINGS, read_table


def parse_table(path: Path, layout: ImageTable, labeller: Labeller) -> Iterator[Sample]:
    """A table's rows, with paths as they are written."""
    headings = {name: squash(heading) for name, heading in layout.columns.items()} or HEADINGS
    required = ["path", *([] if layout.label else ["label"]), *layout.where]
    rows = read_table(path, required, headings)
    check_count(len(rows), path)
    names = standard_names({*layout.where, *(heading for row in rows for heading in row.others)})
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
                "" if patient.lower() in NO_VALUE else patient,
                PART_NAMES.get(split, ""),
                cells.get("source", ""),
                from_cells(row.others | {column: cells[column] for column in layout.where}, names),
            )


def read_table_layout(root: Path, table: str, card: Card, layout: ImageTable) -> Listing:
    """The samples of `root / table`, whose paths are relative to the table's own folder."""
    listing, locator = Listing(), Locator(root)
    folder = Path(table).parent / layout.folder
    for sample in parse_table(root / table, layout, Labeller(card.labels)):
        try:
            found = replace(sample, path=locator.find(str(folder / sample.path)))
            listing.samples.append(_with_mask(found, folder, locator))
        except NotFoundError as reason:
            listing.missing.append(f"{sample.path}: {reason}")
    if lost := sum(MASK in sample.attributes for sample in listing.samples):
        listing.notes.append(f"The column of masks names no file for {counted(lost, 'image')}.")
    listed = {path for sample in listing.samples for path in (sample.path, sample.mask) if path}
    if unlisted := _count_unlisted(root, listed, {sample.path for sample in listing.samples}):
        listing.notes.append(f"Not used: {counted(unlisted, 'unlisted image')}.")
    return listing


def _with_mask(sample: Sample, folder: Path, locator: Locator) -> Sample:
    """A cell that names no file stays an attribute."""
    if MASK not in sample.attributes:
        return sample
    attributes = dict(sample.attributes)
    try:
        mask = locator.find(str(folder / attributes.pop(MASK)))
    except NotFoundError:
        return sample
    return replace(sample, attributes=attributes, mask=mask)


def _count_unlisted(root: Path, listed: set[str], images: set[str]) -> int:
    folders = {path[: path.rfind("/") + 1] for path in images}
    return sum(
        folder + path.name not in listed
        for folder in folders
        for path in (root / folder).iterdir()
        if path.suffix.lower() in SUFFIXES and not path.name.startswith(".")
    )
