"""CSV files, read as spreadsheets save them and written so that spreadsheets run nothing."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from harness.common.class_names import squash
from harness.common.errors import InputError

MAX_BYTES = 200_000_000
SEPARATORS = ",;\t|"
HEADER_WITHIN = 50
HEADINGS = {
    "path": r"(image|img)?(file)?(path|name)|(image|img)?file|image",
    "label": r"labels|class(name|label)?|category|finding|diagnosis",
    "patient": r"(patient|subject|person)(id|no|number)?|pid|group",
    "split": r"set|subset|partition",
    "source": r"site|hospital|origin",
}
"""What people call the columns of a table of images."""
_FORMULA = re.compile(r"'*[=+\-@\t\r](?![\d.]*$)")


@dataclass(frozen=True, slots=True)
class CsvRecord:
    line: int
    cells: dict[str, str]
    others: dict[str, str]
    """The filled cells of all other columns, by their headings as written."""


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def read_table(
    path: Path, required: Sequence[str], headings: Mapping[str, str], also: str = ""
) -> list[CsvRecord]:
    """The rows below the first line that names all `required` columns.

    `headings` maps a column's name to a regular expression for its other spellings, which are
    compared in lower case without spaces or punctuation. Other columns are in `others`, unless
    their heading matches `also`.
    """
    text = read_text(path)
    for separator in SEPARATORS:
        records = _records(path, text, separator)
        for _, header in islice(records, HEADER_WITHIN):
            candidates = _candidates(header, required, headings)
            if all(name in candidates for name in required):
                for place, cell in enumerate(header):
                    if also and re.fullmatch(also, cell):
                        candidates.setdefault(cell, []).append(place)
                return list(_named_records(path, header, candidates, records))
    first = text.strip().partition("\n")[0][:100]
    raise InputError(
        f"{path} has no header with the columns {', '.join(required)}. It starts with {first!r}."
    )


def write_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """CSV text. A cell that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in (header, *rows):
        writer.writerow(
            f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row
        )
    return text.getvalue()


def unescape(cell: str) -> str:
    """The text that `write_table` was given."""
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def _records(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for record in reader:
            cells = [unescape(cell.strip()) for cell in record]
            if any(cells):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}.") from None


def _candidates(
    header: list[str], required: Sequence[str], headings: Mapping[str, str]
) -> dict[str, list[int]]:
    """For each known column, the places in the header that could be it. Its own name wins."""
    squashed = [squash(cell) for cell in header]
    candidates = {}
    for name in (*required, *headings):
        for pattern in (squash(name), headings.get(name)):
            places = [
                i for i, cell in enumerate(squashed) if pattern and re.fullmatch(pattern, cell)
            ]
            if places:
                candidates[name] = places
                break
    return candidates


def _other_places(header: list[str], candidates: dict[str, list[int]]) -> dict[str, int]:
    """A column with no heading, or with another's, is named by its number."""
    places: dict[str, int] = {}
    for place, heading in enumerate(header):
        if [place] not in candidates.values():
            is_free = heading and heading not in places
            places[heading if is_free else f"{heading} (column {place + 1})".strip()] = place
    return places


def _named_records(
    path: Path,
    header: list[str],
    candidates: dict[str, list[int]],
    records: Iterator[tuple[int, list[str]]],
) -> Iterator[CsvRecord]:
    for name, places in candidates.items():
        if len(places) > 1:
            rivals = " and ".join(repr(header[place]) for place in places)
            raise InputError(f"{path}: {rivals} could each be the column '{name}'. Rename one.")
    other_places = _other_places(header, candidates)
    for line, cells in records:
        if cells == header:
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}: more cells than the header's {len(header)}. "
                "Put quotes around a value that holds the separator."
            )
        cells += [""] * (len(header) - len(cells))
        others = {heading: cells[place] for heading, place in other_places.items() if cells[place]}
        row = CsvRecord(line, {name: cells[place] for name, (place,) in candidates.items()}, others)
        if any("\n" in cell for cell in row.cells.values()):
            raise InputError(f"{path}, line {line}: a cell spans lines. Is a quote left open?")
        for name in row.cells.keys() - {"path"}:  # Pasted text brings other kinds of space.
            row.cells[name] = re.sub(r"\s+", " ", row.cells[name])
        yield row
