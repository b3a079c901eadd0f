"""Tables whose header names no metric: their rows do, or their caption, or they are a matrix."""

import re
from collections.abc import Sequence
from dataclasses import replace

from harness.common.class_names import is_class_name, meaning
from harness.reported.cells import is_number
from harness.reported.claims import Claim
from harness.reported.grids import PrintedTable
from harness.reported.headings import metrics_in, read_heading, words
from harness.reported.matrices import TOTAL, class_name, read_matrix

_VALUE = re.compile(r"|values?|scores?|results?|performance|test( set)?|estimate( 95 ci)?|overall")


def with_metrics_on_top(table: PrintedTable) -> PrintedTable:
    if not any(read_heading(heading).metric for heading in table.header):
        return _turned(table) or _as_recalls(table) or _with_captions_metric(table)
    is_mostly_down = len(_metrics(table.column(0))) > len(_metrics(table.header)) + 1
    return (is_mostly_down and _turned(table)) or table


def as_matrix(table: PrintedTable) -> Claim | None:
    """If the table is a confusion matrix and no more."""
    if any(read_heading(heading).metric for heading in table.header):
        return None
    counted = table.numeric
    has_numbered_rows = len(counted) > len(table.body) and not is_class_name(
        table.header[counted[0]]
    )
    if has_numbered_rows and len(counted) > 1 and not TOTAL.fullmatch(table.header[counted[-1]]):
        counted = counted[1:]
    body = [row for _, row in table.body if any(is_number(row[n]) for n in counted)]
    rows = [
        " ".join(filter(None, (c for n, c in enumerate(row) if n not in counted))) for row in body
    ]
    corner = " ".join(table.header[: counted[0]])
    across = corner if re.fullmatch(r"pred\w*", words(corner)) else ""  # As pandas prints it.
    columns = [f"{across} {table.header[n]}".strip() for n in counted]
    cells = [[row[n] for n in counted] for row in body]
    return read_matrix(rows, columns, cells, f"{table.caption} {corner}")


def matrix_beside(table: PrintedTable, label: int) -> tuple[Claim | None, list[int]]:
    """A matrix among the columns of a table of classes, and those columns."""
    labels = set(map(meaning, table.column(label))) - {""}
    places = [n for n in table.numeric if meaning(class_name(table.header[n])) in labels]
    columns = [table.header[n] for n in places]
    classes = {meaning(class_name(column)) for column in columns}
    rows = [row for _, row in table.body if meaning(row[label]) in classes]
    cells = [[row[n] for n in places] for row in rows]
    others = {cell for cell in table.column(label) if meaning(cell) not in classes}
    if any(
        cell and not (read_heading(cell).metric or read_heading(cell).average) for cell in others
    ):
        return None, []
    matrix = read_matrix([row[label] for row in rows], columns, cells, "")
    return matrix, places if matrix else []


def _as_recalls(table: PrintedTable) -> PrintedTable | None:
    """A matrix of shares has the recalls on its diagonal, if each row sums to the whole."""
    labels = [meaning(class_name(cell)) for cell in table.column(0)]
    if len(labels) < 2 or labels != [meaning(class_name(each)) for each in table.header[1:]]:
        return None
    try:
        sums = [sum(float(cell.strip("% ")) for cell in row[1:]) for _, row in table.body]
    except ValueError:
        return None
    if not any(all(abs(each / whole - 1) < 0.03 for each in sums) for whole in (1, 100)):
        return None
    body = [(line, [row[0], row[n], "..."]) for n, (line, row) in enumerate(table.body, start=1)]
    return PrintedTable(table.caption, ["class", "recall", "the shares off the diagonal"], body)


def _metrics(names: Sequence[str]) -> set[str]:
    return {heading.metric for heading in map(read_heading, names) if heading.is_plain}


def _turned(table: PrintedTable) -> PrintedTable | None:
    """With its rows as columns, if it is the rows that name the metrics."""
    named = (
        n for n in range(len(table.header)) if any(read_heading(c).metric for c in table.column(n))
    )
    if (names := next(named, None)) is None:
        return None
    sections, section = [], ""
    for _, row in table.body:  # Such as a model or a class that stands before its metrics.
        section = " ".join(filter(None, row[:names])) or section
        sections.append(section if not section.isdigit() else "")
    header = [
        f"{section} {name}".strip()
        for section, name in zip(sections, table.column(names), strict=True)
    ]
    body = [
        (
            table.body[0][0],
            ["" if _VALUE.fullmatch(words(table.header[n])) else table.header[n], *table.column(n)],
        )
        for n in table.numeric
        if n > names
    ]
    return PrintedTable(table.caption, ["", *header], body)


def _with_captions_metric(table: PrintedTable) -> PrintedTable:
    named = re.findall(
        r"(?i)sensitivity|specificity|accuracy|precision|recall|ppv|f1", table.caption
    )
    if len({each.metric for each in metrics_in(table.caption)}) != 1 or not named:
        return table
    header = [f"{named[0]} {h}" if n in table.numeric else h for n, h in enumerate(table.header)]
    return replace(table, header=header)
