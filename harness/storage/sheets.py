"""The rows of cells in a CSV file or a workbook, and the header among them."""

import csv
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

from harness.common.errors import InputError

MAX_BYTES = 200_000_000
MAX_CELLS = 100_000_000
SEPARATORS = ",;\t|"
HEADER_WITHIN = 50
WORKBOOKS = (".xlsx", ".xlsm", ".xls")
FORMULA = re.compile(r"'*[=+\-@\t\r](?![\d.]*$)")

Line = tuple[int, list[str]]
"""A row's number and its cells."""
Rating = Callable[[list[str], list[str]], float]
"""How much a row, given the next, looks like the header. At 0 it is none."""


@dataclass(frozen=True)
class Sheet:
    path: Path
    name: str
    """Set where a workbook has several."""
    header: list[str]
    lines: list[Line]
    """Each as wide as the header."""

    @property
    def where(self) -> str:
        return _where(self.path, self.name)

    @cached_property
    def headings(self) -> list[str]:
        """A column with no heading, or with another's, is named by its number."""
        names: dict[str, None] = {}
        for place, heading in enumerate(self.header):
            is_free = heading and heading not in names
            names[heading if is_free else f"{heading} (column {place + 1})".strip()] = None
        return list(names)

    def column(self, place: int) -> list[str]:
        """Its cells, each of which must be one line of text."""
        for line, cells in self.lines:
            if "\n" in cells[place]:
                raise InputError(
                    f"{self.where}, line {line}: a cell spans lines. Is a quote left open?"
                )
        return [cells[place] for _, cells in self.lines]


def read_text(path: Path) -> str:
    try:
        _check_size(path, path.stat().st_size)
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def read_sheets(path: Path, rate: Rating, wanted: str) -> list[Sheet]:
    """Each sheet that has a header, below the best one. `wanted` names its columns for an error."""
    sheets, first = [], ""
    for name, readings in _readings(path).items():
        best: tuple[float, list[str], Iterable[Line]] = (0, [], [])
        for lines in readings:
            top = list(islice(lines, HEADER_WITHIN + 1))
            first = first or next((",".join(cells) for _, cells in top), "")
            for place, ((_, row), (_, below)) in enumerate(
                zip_longest(top, top[1:], fillvalue=(0, []))
            ):
                if (rating := rate(row, below)) > best[0]:
                    best = (rating, row, chain(top[place + 1 :], lines))
        if best[0]:
            sheets.append(Sheet(path, name, best[1], list(_below(*best[1:], _where(path, name)))))
    if not sheets:
        raise InputError(f"{path} has no header with {wanted}. It starts with {first[:100]!r}.")
    return sheets


def workbook_rows(path: Path) -> dict[str, list[list[str]]]:
    """The cells of each visible sheet as text. A merged cell fills all that it covers."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        _check_workbook(path)
        with CalamineWorkbook.from_path(path) as book:
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            return {
                name: _cells(book.get_sheet_by_name(name, load_merged_cells=True)) for name in shown
            }
    except (CalamineError, OSError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read the workbook {path}: {error}.") from None


def unescape(cell: str) -> str:
    """The text that `write_table` was given."""
    return cell[1:] if cell[:1] == "'" and FORMULA.match(cell) else cell


def _readings(path: Path) -> dict[str, list[Iterator[Line]]]:
    """For each sheet, the ways in which it can be cut into cells."""
    if path.suffix.lower() not in WORKBOOKS:
        text = read_text(path)
        return {"": [_filled(_csv_lines(path, text, each)) for each in SEPARATORS]}
    book = {name: rows for name, rows in workbook_rows(path).items() if rows}
    return {
        name if len(book) > 1 else "": [_filled(enumerate(rows, start=1))]
        for name, rows in book.items()
    }


def _csv_lines(path: Path, text: str, separator: str) -> Iterator[Line]:
    lines = (match[0] for match in re.finditer(r".*\n|.+", text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for record in reader:
            yield reader.line_num, record
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}.") from None


def _filled(lines: Iterable[Line]) -> Iterator[Line]:
    for line, record in lines:
        if any(cells := [unescape(cell.strip()) for cell in record]):
            yield line, cells


def _below(header: list[str], lines: Iterable[Line], where: str) -> Iterator[Line]:
    for line, cells in lines:
        if any(cells[len(header) :]):
            raise InputError(
                f"{where}, line {line}: more cells than the header's {len(header)}. "
                "Put quotes around a value that holds the separator."
            )
        if cells != header:
            yield line, cells[: len(header)] + [""] * (len(header) - len(cells))


def _cells(sheet: Any) -> list[list[str]]:
    rows = [
        [str(int(c)) if isinstance(c, float) and c.is_integer() else str(c) for c in row]
        for row in sheet.to_python(skip_empty_area=False)
    ]
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or []:
        if top < len(rows) and left < len(rows[top]):
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = [rows[top][left]] * len(row[left : right + 1])
    return rows


def _check_workbook(path: Path) -> None:
    """It is held whole, up to its last cell."""
    _check_size(path, path.stat().st_size)
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            with archive.open(name) as member:
                extent = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', member.read(4096))
            if extent and 26 ** len(extent[1]) * int(extent[2]) > 26 * MAX_CELLS:
                corner = (extent[1] + extent[2]).decode()
                raise InputError(f"{path} reaches to cell {corner}. Delete what lies so far out.")


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB.")


def _where(path: Path, name: str) -> str:
    return f"{path}, sheet '{name}'" if name else str(path)
