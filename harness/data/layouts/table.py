"""Tables with one row per image: a user's manifest, or a data set's own metadata."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from harness.common.errors import InputError, counted
from harness.common.ids import NO_VALUE
from harness.data.attributes import MASK, from_cells, standard_names
from harness.data.cards import Card, ImageTable, card_of_table
from harness.data.choices import Choices, pick
from harness.data.layouts import columns
from harness.data.layouts.labelling import Labeller
from harness.data.layouts.parts import split_name
from harness.data.layouts.table_labels import Labels, has_labels, label_cells, read_labels
from harness.data.locator import Locator, NotFoundError
from harness.data.samples import UNLABELLED, Listing, Sample, check_count
from harness.storage.csv_files import single_spaced
from harness.storage.sheets import Sheet, read_sheets


class Manifest:
    """One sheet that lists images."""

    def __init__(self, sheet: Sheet, locator: Locator, card: Card, choices: Choices) -> None:
        check_count(len(sheet.lines), sheet.where)
        self.locator, self.choices = locator, choices
        self.own_card = None if card.labels else card_of_table(sheet.header)
        self.card = self.own_card or card
        layout = self.card.layout
        self.layout = layout if isinstance(layout, ImageTable) else ImageTable(file="")
        self.sheet, self.left_out = _filtered(sheet, self.layout)
        self._named = {n: columns.named_column(sheet, h) for n, h in self.layout.columns.items()}
        self.paths = columns.path_column(self.sheet, locator, self._named.get("path"))

    @cached_property
    def files(self) -> list[str | NotFoundError]:
        """Each row's image, or why it has none."""

        def file(cells: list[str]) -> str | NotFoundError:
            try:
                return self.paths.find(cells) if self.paths else NotFoundError()
            except NotFoundError as reason:
                return reason

        return [file(cells) for _, cells in self.sheet.lines]

    @cached_property
    def found(self) -> set[str]:
        return {file for file in self.files if isinstance(file, str)}

    @property
    def is_labelled(self) -> bool:
        assert self.paths
        return has_labels(self.sheet, [self.paths.place], self.choices.label_from)

    def listing(self, part: str = "", with_labels: bool = True) -> Listing:
        """`part` is for the rows that name none."""
        assert self.paths
        sheet, places = self.sheet, self._places()
        try:
            labels = self._labels(places) if with_labels else _unlabelled(sheet)
        except InputError:
            if self.choices.needs_classes:
                raise
            labels = _unlabelled(sheet)
        cells = {n: sheet.column(p) for n, p in places.items() if p is not None}
        listing = Listing(notes=[*self.left_out, *labels.notes], card=self.own_card)
        chosen_patient = pick(self.choices.patient_from, sheet.headings)
        listing.chosen = Choices(labels.chosen, chosen_patient)
        patient_from = (
            "" if (p := places["patient"]) is None else f"the column '{sheet.headings[p]}'"
        )
        for row, attributes in enumerate(self._attributes({*places.values(), *labels.places})):
            where, file = f"{sheet.where}, line {sheet.lines[row][0]}", self.files[row]
            own = {name: single_spaced(column[row]) for name, column in cells.items()}
            if not own["path"]:
                raise InputError(f"{where}: the path is empty.")
            split = _part(own.get("split", ""), where) or part
            if not labels.of_rows[row]:
                continue
            patient = "" if own.get("patient", "").lower() in NO_VALUE else own["patient"]
            mask, source = self._mask(attributes), own.get("source", "")
            facts = (patient, split, source, attributes, mask, patient and patient_from)
            listing.add(Sample(cells["path"][row], labels.of_rows[row], *facts), file)
        if lost := sum(MASK in sample.attributes for sample in listing.samples):
            listing.notes.append(f"The column of masks names no file for {counted(lost, 'image')}.")
        return listing

    def _places(self) -> dict[str, int | None]:
        assert self.paths
        sheet, choice = self.sheet, self.choices.patient_from
        if self._named and not pick(choice, sheet.headings):
            return {"patient": None} | {n: p for n, p in self._named.items() if n != "label"}
        places = {name: columns.only_column(sheet, name) for name in ("split", "source")}
        return places | {"path": self.paths.place, "patient": columns.patient_column(sheet, choice)}

    def _labels(self, places: dict[str, int | None]) -> Labels:
        sheet, choice = self.sheet, self.choices.label_from
        if pick(choice, sheet.headings):
            return read_labels(sheet, places.values(), choice)
        if self.layout.label:
            return Labels([self.layout.label] * len(sheet.lines), [])
        if (place := self._named.get("label")) is None:
            labels = read_labels(sheet, places.values(), choice)
        else:
            labels = Labels(label_cells(sheet, place), [place])
        labeller = Labeller(self.card.labels)
        classes = [
            label and labeller.require(label, f"{sheet.where}, line {line}")
            for label, (line, _) in zip(labels.of_rows, sheet.lines, strict=True)
        ]
        dropped = Counter(
            old for old, new in zip(labels.of_rows, classes, strict=True) if old and not new
        )
        notes = [f"Left out: {counted(dropped.total(), 'row')} of {', '.join(sorted(dropped))}."]
        return Labels(classes, labels.places, labels.notes + (notes if dropped else []))

    def _attributes(self, taken: set[int | None]) -> Iterator[dict[str, str]]:
        rest = {h: p for p, h in enumerate(self.sheet.headings) if p not in taken}
        names = standard_names(rest)
        for _, cells in self.sheet.lines:
            yield from_cells({heading: cells[p] for heading, p in rest.items() if cells[p]}, names)

    def _mask(self, attributes: dict[str, str]) -> str:
        """It leaves the attributes, unless it names no file."""
        with suppress(KeyError, NotFoundError):
            mask = self.locator.find(attributes[MASK])
            del attributes[MASK]
            return mask
        return ""


def manifests_in(root: Path, table: str, card: Card, choices: Choices) -> list[Manifest]:
    """The sheets of `root / table` that have a column of images."""
    folder = Path(table).parent / getattr(card.layout, "folder", "")
    wanted, locator = "the columns path, label", Locator(root, folder)
    sheets = read_sheets(root / table, columns.rate_header, wanted)
    if manifests := [m for s in sheets if (m := Manifest(s, locator, card, choices)).paths]:
        return manifests
    raise InputError(
        f"{root / table} has no column that names images in {root / folder}. Head that column "
        f"'path'. The columns are: {', '.join(sheets[0].headings[:30])}."
    )


def _filtered(sheet: Sheet, layout: ImageTable) -> tuple[Sheet, list[str]]:
    notes = []
    for heading, allowed in layout.where.items():
        place = columns.named_column(sheet, heading)
        kept = [line for line in sheet.lines if line[1][place] in allowed]
        if others := len(sheet.lines) - len(kept):
            notes.append(f"Left out: {counted(others, 'row')} with another {heading}.")
        sheet = Sheet(sheet.path, sheet.name, sheet.header, kept)
    return sheet, notes


def _unlabelled(sheet: Sheet) -> Labels:
    return Labels([UNLABELLED] * len(sheet.lines), [])


def _part(cell: str, where: str) -> str:
    part, rest = split_name(cell)
    if rest:
        raise InputError(f"{where}: the split '{cell}' is not train, val or test.")
    return part
