"""A table's header and body: which rows name its columns, and which columns name its rows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from harness.common.class_names import is_class_name
from harness.reported.cells import is_blank, is_number
from harness.reported.headings import SHORT, SUPPORT, metrics_in, read_heading, words
from harness.storage.sheets import Line

MAX_COLUMNS = 200
_GENERIC = re.compile(r"((evaluation|performance) ?)?(metrics?|measures?|values|results|details)?")


@dataclass(frozen=True)
class PrintedTable:
    caption: str
    header: list[str]
    """Where it has several rows, they are joined."""
    body: list[Line]

    @cached_property
    def numeric(self) -> list[int]:
        return [
            n for n in range(len(self.header)) if any(is_number(row[n]) for _, row in self.body)
        ]

    def column(self, place: int) -> list[str]:
        return [row[place] for _, row in self.body]


def tables_in(rows: Sequence[Line]) -> Iterator[PrintedTable]:
    """A header that comes after figures starts another table."""
    start, has_figures = 0, False
    for place, (_, row) in enumerate(rows):
        if any(map(is_number, row)):
            has_figures = True
        elif has_figures and sum(read_heading(cell).is_plain for cell in set(row[1:])) > 1:
            has_title = sum(map(bool, rows[place - 1][1])) == 1
            yield _table(rows[start : place - has_title])
            start, has_figures = place - has_title, False
    yield _table(rows[start:])


def _table(lines: Sequence[Line]) -> PrintedTable:
    if (width := max(len(row) for _, row in lines)) > MAX_COLUMNS:
        raise ValueError(f"a table has more than the limit of {MAX_COLUMNS} columns")
    rows = [row + [""] * (width - len(row)) for _, row in lines]
    first = next((n for n, row in enumerate(rows) if any(map(is_number, row))), len(rows))
    if first + 2 < len(rows) and _numbers_its_columns(rows[first], rows[first + 1]):
        first += 1
    numeric = {n for row in rows[first:] for n, cell in enumerate(row) if is_number(cell)}
    titles, headers, top = list[str](), list[list[str]](), 0
    for (_, written), row in zip(lines[:first], rows, strict=False):
        filled = [cell for cell in row if not is_blank(cell)]
        if headers and not any(not is_blank(row[n]) for n in numeric):
            if filled == row[:1] and not headers[-1][0] and not is_class_name(row[0]):
                headers[-1][0], top = row[0], top + 1  # pandas names the rows on a line of its own.
            break
        if len(set(filled)) <= 1 and not _spans(row, rows[top + 1 : first]):
            if headers:
                break
            titles += filled[:1]
        elif len(written) == width - 1 and 0 not in numeric and _heads_figures(row[0]):
            headers.append(["", *written])  # It has no cell above the rows' names.
        else:
            headers.append(row)
        top += 1
    # What stands above a row that names several metrics may be a title in several cells.
    while len(headers) > 1 and not _is_spanning(headers[0], numeric):
        titles += filter(None, headers.pop(0))
    body = [(number, row) for (number, _), row in zip(lines[top:], rows[top:], strict=True)]
    return PrintedTable(" ".join(titles), _joined(list(map(_spelt_out, headers)), width), body)


def _numbers_its_columns(row: list[str], below: list[str]) -> bool:
    """As in `,0,1,2`, where the classes are numbers."""
    numbers = [cell for cell in row[1:] if is_number(cell)]
    is_counting = numbers in ([str(n + start) for n in range(len(numbers))] for start in (0, 1))
    return (
        len(numbers) > 1
        and is_counting
        and not is_number(row[0])
        and bool(below[0])
        and not is_class_name(row[0])
    )


def _heads_figures(cell: str) -> bool:
    return read_heading(cell).is_plain or is_class_name(cell)


def _spans(row: list[str], further: list[list[str]]) -> bool:
    """Whether a row of one name is a heading: a metric's, unless others below are, or an axis's."""
    name = next(filter(None, row), "")
    if read_heading(name).is_plain:
        return not any(metrics_in(cell) for each in further for cell in each)
    return bool(re.fullmatch(r"(predicted|actual|true)( class| label)?", words(name))) or bool(
        not row[0] and name
    )


def _is_spanning(row: list[str], numeric: set[int]) -> bool:
    return any(row[n] for n in numeric) and (not row[0] or len(set(row)) > 1 or _spans(row, []))


def _joined(headers: list[list[str]], width: int) -> list[str]:
    """A heading above others holds until the next one."""
    joined = [""] * width
    for number, row in enumerate(headers):
        last = ""
        for place, cell in enumerate(row):
            is_under = number + 1 < len(headers) and bool(headers[-1][place])
            last = cell or (last if is_under and (place > 1 or _spans(row, [])) else "")
            if is_under and (_names_itself(headers[-1][place]) or _GENERIC.fullmatch(words(last))):
                continue
            if last != joined[place]:
                joined[place] = f"{joined[place]} {last}".strip()
    return joined


def _names_itself(heading: str) -> bool:
    plain = words(heading)
    return bool(SUPPORT.fullmatch(plain) or re.fullmatch(r"model|method|class|label", plain))


def _spelt_out(header: list[str]) -> list[str]:
    if sum(words(heading) in SHORT for heading in header) < 2:
        return header
    return [SHORT.get(words(heading), heading) for heading in header]
