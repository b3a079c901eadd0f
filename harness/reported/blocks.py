"""Cutting a pasted text into tables and loose lines."""

import csv
import re
from collections.abc import Iterator
from itertools import groupby

from harness.reported.aligned import Block, cut_aligned
from harness.reported.cells import is_number
from harness.reported.headings import metrics_in, read_heading
from harness.reported.markup import CELL, plain_cell, without_markup
from harness.storage.sheets import Line

_RULE = re.compile(r"[\s\-=+:|_~`\u2500-\u257f\x1f]*(text|python)?|sep=.")
_QUOTED = re.compile(r'(?m)(?:^|(?<=[,;\t]))"(?:[^"]|""){,200}"(?=[,;\t]|$)')
_BRACKETED = re.compile(r"(?:array\()?\[\s*((?:\[[\d\s,.]+\][\s,]*){2,})\](?:,[^)]*)?\)?")
MAX_LINES, MAX_LINE_LENGTH, MAX_LOOSE_CHARACTERS = 25_000, 2000, 200_000


def cut(text: str) -> Iterator[Block]:
    text = _QUOTED.sub(lambda cell: cell[0].replace("\n", " "), re.sub(r"\r\n?", "\n", text))
    text = _BRACKETED.sub(_matrix_rows, without_markup(text))
    lines = [
        (number, line)
        for number, line in enumerate(re.sub("[│┃]", "|", text).split("\n"), start=1)
        if not line.strip() or not _RULE.fullmatch(line)
    ]
    _check_limits(lines)
    separator = _separator([line for _, line in lines])

    def kind(numbered: tuple[int, str]) -> str:
        line = numbered[1]
        if separator and (separator in line or not line.strip()) and CELL not in line:
            return separator
        return next((mark for mark in (CELL, "|") if mark in line), "")

    for mark, run in groupby(lines, key=kind):
        filled = [(number, line) for number, line in run if line.strip()]
        if not mark:
            yield from cut_aligned(filled)
        elif rows := _rows(filled, mark):
            yield rows


def _check_limits(lines: list[tuple[int, str]]) -> None:
    if len(lines) > MAX_LINES:
        raise ValueError(f"it has more than the limit of {MAX_LINES:,} lines")
    if overlong := [number for number, line in lines if len(line) > MAX_LINE_LENGTH]:
        raise ValueError(
            f"line {overlong[0]} is longer than the limit of {MAX_LINE_LENGTH:,} characters"
        )
    loose = sum(len(line) for _, line in lines if not re.search(f"[|\t{CELL}]|[,;][^ ]", line))
    if loose > MAX_LOOSE_CHARACTERS:
        raise ValueError(
            f"its plain text is longer than the limit of {MAX_LOOSE_CHARACTERS:,} characters"
        )


def _matrix_rows(match: re.Match[str]) -> str:
    rows = [re.findall(r"[\d.]+", row) for row in re.findall(r"\[([^][]+)\]", match[1])]
    return "\n" + "\n".join(map(CELL.join, rows)) + "\n\n"


def _separator(lines: list[str]) -> str:
    """The one that gives a heading above a number, or the rows of a matrix."""
    lines = [line for line in lines if CELL not in line and line.count("|") < 2]
    for separator in "\t;,":
        rows = [cells for _, cells in _rows([(0, x) for x in lines if separator in x], separator)]
        has_metric = any(
            read_heading(cell).is_plain for row in rows for cell in row if len(cell) < 60
        )
        counts = [sum(map(is_number, row)) for row in rows]
        is_clean = not any(re.search(r"\d\s+\d+$", cell) for row in rows for cell in row[1:])
        is_whole = not any(len(metrics_in(row[0])) > 2 for row in rows)
        if is_clean and is_whole and any(counts) and (has_metric or sum(n > 1 for n in counts) > 1):
            return separator
    return ""


def _rows(lines: list[tuple[int, str]], mark: str) -> list[Line]:
    def cells(line: str) -> list[str]:
        if mark == "|":
            return re.split(r"(?<!\\)\|", line.strip().removeprefix("|").removesuffix("|"))
        if mark == CELL:
            return line.split(mark)
        return next(csv.reader([line], delimiter=mark, skipinitialspace=True))

    rows = [(number, [plain_cell(cell) for cell in cells(line)]) for number, line in lines]
    return [(number, row) for number, row in rows if any(row)]
