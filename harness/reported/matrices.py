"""Printed confusion matrices."""

import re
from collections.abc import Sequence

from harness.common.class_names import meaning
from harness.reported.cells import whole_number
from harness.reported.claims import MAX_CLASSES, MAX_SUPPORT, Claim

_PREDICTED = r"pred(icted|ictions?)?|output|test result"
_TRUE = r"true|actual|truth|ground[ _]truth|target|reference|real"
_AXIS = re.compile(rf"(?i)(?<![a-z])({_PREDICTED}|{_TRUE}|label|class)(?![a-z])[\s:_]*")
TOTAL = re.compile(r"(?i)(grand )?totals?|sum|all|support")


def class_name(heading: str) -> str:
    """Without words such as "predicted"."""
    return _AXIS.sub("", heading).strip(" :_()/\\") or heading


def read_matrix(
    rows: Sequence[str], columns: Sequence[str], cells: Sequence[Sequence[str]], around: str
) -> Claim | None:
    """If the cells are counts, and the columns are the rows' classes. Either may lack names."""
    kept_rows, kept_columns = (
        [n for n, name in enumerate(names) if not TOTAL.fullmatch(class_name(name))]
        for names in (rows, columns)
    )
    names = [class_name(rows[n]) for n in kept_rows]
    across = {meaning(class_name(columns[n])): n for n in kept_columns}
    if all(names) and "" not in across:
        if across.keys() != set(map(meaning, names)):
            return None
        kept_columns = [across[meaning(name)] for name in names]
    elif not all(names):
        names = [class_name(columns[n]) or f"class {i + 1}" for i, n in enumerate(kept_columns)]
    counts = [[whole_number(cells[row][column]) for column in kept_columns] for row in kept_rows]
    matrix = [[count for count in row if count is not None] for row in counts]
    if (
        len(matrix) < 2
        or {len(row) for row in matrix} != {len(matrix)}
        or len(set(names)) != len(matrix)
    ):
        return None
    if not any(map(any, matrix)):
        return None
    if len(matrix) > MAX_CLASSES or sum(map(sum, matrix)) > MAX_SUPPORT:
        raise ValueError(f"a matrix may have {MAX_CLASSES} classes and {MAX_SUPPORT:,} images")

    claim = Claim("", dict.fromkeys(names), matrix=matrix)
    _check_totals(claim, cells, kept_rows, kept_columns)
    down = _side(" ".join(rows)) or {"true": "predicted", "predicted": "true"}.get(
        _side(" ".join(columns)), ""
    )
    stated = re.search(r"(?i)rows?\W+(?:are |is )?(?:the )?(\w+)|(\w+)\W*[\\/↓]", around)
    down = down or (_side(stated[1] or stated[2]) if stated else "")
    claim.matrix, claim.may_be_transposed = (
        transposed(matrix) if down == "predicted" else matrix,
        not down,
    )
    return claim


def transposed(matrix: list[list[int]]) -> list[list[int]]:
    return [list(column) for column in zip(*matrix, strict=True)]


def _side(text: str) -> str:
    if re.search(rf"(?i)(?<![a-z])({_PREDICTED})(?![a-z])", text):
        return "predicted"
    return "true" if re.search(rf"(?i)(?<![a-z])({_TRUE})(?![a-z])", text) else ""


def _check_totals(
    claim: Claim, cells: Sequence[Sequence[str]], rows: list[int], columns: list[int]
) -> None:
    def count(row: int, column: int) -> int:
        return whole_number(cells[row][column]) or 0

    for row, line in enumerate(cells):
        for column, cell in enumerate(line):
            if cell and (row not in rows or column not in columns):
                summed = sum(
                    count(r, c)
                    for r in ([row] if row in rows else rows)
                    for c in ([column] if column in columns else columns)
                )
                if whole_number(cell) != summed:
                    claim.leave_unchecked(f"the total {cell}, where the cells sum to {summed:,}")
