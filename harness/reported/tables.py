"""From a printed table to claims, row by row."""

import re

from harness.common.class_names import folded, is_class_name, meaning
from harness.reported.aligned import UNPLACED
from harness.reported.cells import Place, add_figure, is_blank, is_number, read_size, whole_number
from harness.reported.claims import AVERAGE, MAX_MODELS, MAX_RUNS, OVERALL, Claim
from harness.reported.grids import PrintedTable
from harness.reported.headings import FOLDS, NOT_TEST, Heading, read_heading, words
from harness.reported.roles import find_roles
from harness.reported.turning import as_matrix, matrix_beside, with_metrics_on_top

_ONE_FOLD = re.compile(r"fold ?\d|^\d+$")
_ALL_FOLDS = re.compile(r"\bcv\b|cross ?valid|\w fold")


def read_table(table: PrintedTable) -> list[Claim]:
    """Raises ValueError, which names the line, for a cell that cannot be what its heading says."""
    if not table.numeric:
        return []
    if matrix := as_matrix(table):
        return [matrix]
    return _Reader(with_metrics_on_top(table)).claims()


def _model_key(name: str) -> str:
    return folded(name).rstrip(".")


class _Reader:
    def __init__(self, table: PrintedTable) -> None:
        self.table, self.roles = table, find_roles(table)
        label = self.roles.label
        self.matrix, self.of_matrix = (None, []) if label is None else matrix_beside(table, label)
        self.found: dict[str, Claim] = {}

    def claims(self) -> list[Claim]:
        rows, section, above = set[tuple[str, str]](), "", [""] * len(self.table.header)
        for number, (line, row) in enumerate(self.table.body):
            if self._is_section(row):
                section = next(filter(None, row))
                continue
            # A merged cell is saved in its first row only.
            above = [
                cell or (above[n] if n in self.roles.model else "") for n, cell in enumerate(row)
            ]
            name = ", ".join(filter(None, [section, *(above[n] for n in self.roles.model)]))
            label = "" if self.roles.label is None else row[self.roles.label]
            try:
                if (key := (_model_key(name), meaning(label))) in rows:
                    if self.roles.label is not None:
                        raise ValueError(f"'{name or 'the table'}' has the class '{label}' twice")
                    name = f"{name} (row {number + 1})".strip()
                rows.add(key)
                self._read_row(name, label, row)
            except ValueError as error:
                raise ValueError(f"line {line}: {error}") from None
        for claim in self.found.values():
            # With no size and no summary, nothing shows that every class is listed.
            is_bare = not any(claim.supports.values()) and all(
                f.label != OVERALL for f in claim.figures
            )
            claim.may_have_more_classes |= is_bare
        return [*self.found.values(), *filter(None, [self.matrix])]

    def _is_section(self, row: list[str]) -> bool:
        filled = {cell for cell in row if cell}
        is_class = self.roles.label is not None and is_class_name(row[self.roles.label])
        return len(filled) == 1 and not is_class and not is_number(min(filled))

    def _claim(self, name: str) -> Claim:
        if _model_key(name) not in self.found:
            if len(self.found) == MAX_MODELS:
                raise ValueError(f"the table has more than the limit of {MAX_MODELS:,} models")
            last = words(name.rpartition(",")[2])
            is_average, is_fold = read_heading(last).average == AVERAGE, _ONE_FOLD.search(last)
            of_folds = _ALL_FOLDS.search(last) or FOLDS.search(words(self.table.caption))
            self.found[_model_key(name)] = Claim(
                name,
                is_mean=is_average or bool(of_folds and not is_fold),
                is_rival=not (is_average or is_fold or NOT_TEST.search(last)),
            )
        return self.found[_model_key(name)]

    def _read_row(self, name: str, label: str, row: list[str]) -> None:
        claim, summary = self._claim(name), read_heading(label)
        self._read_notes(claim, row)
        if UNPLACED in row[1:] or re.match(r"samples? av", words(label)):
            claim.leave_unchecked(f"the row '{label or name}'")
            claim.may_have_more_classes = True
            return
        if self.roles.label is None:
            summary, label = Heading(), OVERALL
        elif not label:
            raise ValueError(f"the class is empty. Write '{OVERALL}' for accuracy and averages")
        elif summary.is_plain or (summary.average and not summary.rest):
            label = OVERALL
        elif re.search(r"\b(auc|auroc|loss|std|sd)\b", words(label)) or summary.metric:
            claim.leave_unchecked(f"the row '{label}'")
            return
        else:
            label = claim.add_class(label)
        for place in self.roles.values:
            if not is_blank(row[place]) and place not in self.of_matrix:
                self._read_cell(claim, label, summary, place, row[place])

    def _read_cell(self, claim: Claim, label: str, summary: Heading, place: int, cell: str) -> None:
        """`summary` is what the row's own name says, as in "accuracy" or "macro avg"."""
        text = self.table.header[place]
        heading = read_heading(text)
        if place in self.roles.supports:
            count = whole_number(cell)
            if label != OVERALL:
                claim.add_class(label, None if count == 0 else read_size(cell, "support"))
            elif not summary.metric or (count or 0) > 1:  # pandas repeats the accuracy here.
                claim.total = max(claim.total or 0, read_size(cell, "support"))
        elif place in self.roles.class_sizes:
            claim.add_class(self.roles.class_sizes[place], read_size(cell, text))
        elif summary.metric and (heading.metric or not heading.rest):
            own = claim.add_class(summary.rest) if summary.rest else OVERALL
            add_figure(claim, Place(summary, own, summary.average or OVERALL), cell)
        elif heading.metric and not heading.is_spread and place not in self.roles.not_test:
            self._read_figure(claim, label, summary, place, cell)
        else:
            claim.is_mean |= heading.is_spread or bool(re.fullmatch(r"sd|std( dev)?", words(text)))
            claim.leave_unchecked(text or f"column {place + 1}")

    def _read_figure(
        self, claim: Claim, label: str, summary: Heading, place: int, cell: str
    ) -> None:
        heading = read_heading(self.table.header[place])
        if label == OVERALL and is_class_name(heading.rest):
            claim.may_have_more_classes |= self.roles.label is None
            label = claim.add_class(heading.rest)
        elif heading.rest:  # Another data set or task, or a class that we do not know.
            claim = self._claim(", ".join(filter(None, [claim.model, heading.rest])))
            label = label if label == OVERALL else claim.add_class(label)
        claim.is_mean |= heading.average == AVERAGE and self.roles.label is None
        if label == OVERALL:
            average = heading.average if summary.average in ("", OVERALL) else summary.average
            add_figure(claim, Place(heading, OVERALL, average or summary.average), cell)
        elif heading.average or place in self.roles.shared:
            add_figure(claim, Place(heading, OVERALL, heading.average or OVERALL, label), cell)
        else:
            add_figure(claim, Place(heading, label, OVERALL), cell)

    def _read_notes(self, claim: Claim, row: list[str]) -> None:
        notes = {name: row[n] for name, n in self.roles.notes.items() if not is_blank(row[n])}
        if "runs" in notes:
            claim.runs = max(claim.runs, read_size(notes["runs"], "runs", MAX_RUNS))
        claim.inferred |= notes.get("inferred", "no").lower() not in ("no", "false", "0")
        for name in ("source", "method", "dataset"):
            setattr(claim, name, getattr(claim, name) or notes.get(name, ""))
