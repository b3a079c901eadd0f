"""Tables with known columns: read as people save them, and written so that they run nothing."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.common.class_names import squash
from harness.common.errors import InputError
from harness.storage.sheets import FORMULA, read_sheets

_PERSON = "patient|subject|person|participant|individual|pat|pt|subj"
_ID = "(u?id|identifier|no|nr|num|number|code|key|hash|name)"
HEADINGS = {
    "path": r"(image|img)?(file)?(path|name)|(image|img)?file|image",
    "patient": rf"(anon(ymi[sz]ed|ymous)?|pseudo|unique)?({_PERSON}){_ID}?|{_ID}(of)?({_PERSON})"
    r"|pid|mrn|medicalrecord(no|number)|(nhs|hospital)(no|number)|pseudonym",
    "group": rf"group(id)?|case{_ID}",
}
"""What people call the columns of a table of images."""


@dataclass(frozen=True, slots=True)
class CsvRecord:
    line: int
    cells: dict[str, str]
    others: dict[str, str]
    """The filled cells of all other columns, by their headings as written."""
    header: list[str]


def read_table(
    path: Path, required: Sequence[str], headings: Mapping[str, str], also: str = ""
) -> list[CsvRecord]:
    """The rows below the first line that names all `required` columns.

    `headings` maps a column's name to a regular expression for its other spellings, which are
    compared in lower case without spaces or punctuation. Other columns are in `others`, unless
    their heading matches `also`.
    """

    def is_header(row: list[str], _: list[str]) -> bool:
        return all(places_of(row, squash(name), headings.get(name, "")) for name in required)

    sheet, *more = read_sheets(path, is_header, f"the columns {', '.join(required)}")
    if more:
        names = ", ".join(each.name for each in (sheet, *more))
        raise InputError(f"{path} has such a table in several sheets: {names}. Keep one.")
    found = {
        n: places_of(sheet.header, squash(n), headings.get(n, "")) for n in (*required, *headings)
    }
    for place, heading in enumerate(sheet.header):
        if also and re.fullmatch(also, heading) and [place] not in found.values():
            found.setdefault(heading, []).append(place)
    columns = {}
    for name, places in found.items():
        if len(places) > 1:
            rivals = " and ".join(repr(sheet.header[place]) for place in places)
            raise InputError(f"{path}: {rivals} could each be the column '{name}'. Rename one.")
        if places:
            cells = sheet.column(places[0])
            columns[name] = cells if name == "path" else list(map(single_spaced, cells))
    rest = {h: place for place, h in enumerate(sheet.headings) if [place] not in found.values()}
    return [
        CsvRecord(
            line,
            {name: column[row] for name, column in columns.items()},
            {heading: cells[place] for heading, place in rest.items() if cells[place]},
            sheet.header,
        )
        for row, (line, cells) in enumerate(sheet.lines)
    ]


def places_of(header: Sequence[str], *patterns: str) -> list[int]:
    """The columns whose headings match the first pattern that any does."""
    squashed = [squash(heading) for heading in header]
    for pattern in filter(None, patterns):
        if places := [place for place, each in enumerate(squashed) if re.fullmatch(pattern, each)]:
            return places
    return []


def single_spaced(cell: str) -> str:
    """Pasted text brings other kinds of space."""
    return " ".join(cell.split())


def write_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """CSV text. A cell that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in (header, *rows):
        writer.writerow(
            f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell for cell in row
        )
    return text.getvalue()
