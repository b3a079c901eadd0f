"""From a printed table to claims. Metrics may run either way, and so may models and classes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.common.class_names import is_class_name, meaning
from harness.reported.aligned import UNPLACED
from harness.reported.cells import Place, add_figure, is_blank, is_number, read_size, whole_number
from harness.reported.claims import AVERAGE, MAX_MODELS, MAX_RUNS, OVERALL, Claim
from harness.reported.grids import PrintedTable
from harness.reported.headings import (
    FOLDS,
    NOT_TEST,
    SUPPORT,
    Heading,
    metrics_in,
    read_heading,
    words,
)
from harness.reported.matrices import TOTAL, class_name, read_matrix
from harness.reported.sentences import class_of_sign

_MODEL = (
    r"models?( name)?",
    r"((cnn|dl|deep|pre ?trained|proposed|base) )?(models?|classifiers?|networks?|architectures?"
    r"|methods?|algorithms?|backbones?|approach(es)?|techniques?|cnns?)( \w+)?",
    r"study|studies|authors?|references?|readers?|name|experiments?|folds?|runs?|setting|configuration",
)
_CLASS = (
    r"class(es)?( name| label)?|labels?|category|categories|pathology|disease|diagnosis|condition"
)
_NOTES = ("source", "inferred", "method", "dataset", "runs")
_SETTING = re.compile(r"(\d|two|three|four|multi) ?class\w*|binary|.* vs .*")
_VALUE = re.compile(r"|values?|scores?|results?|performance|test( set)?|estimate( 95 ci)?|overall")
_INDEX = re.compile(r"|unnamed 0|index|no|s no|sr no|rank")


@dataclass(frozen=True)
class _Roles:
    """The columns that say whose figures a row holds."""

    model: list[int]
    label: int | None
    notes: dict[str, int]
    index: list[int]

    def __contains__(self, place: int) -> bool:
        return place in (*self.model, self.label, *self.notes.values(), *self.index)


def read_table(table: PrintedTable) -> list[Claim]:
    """Raises ValueError, which names the line, for a cell that cannot be what its heading says."""
    if not table.numeric:
        return []
    if not any(read_heading(heading).metric for heading in table.header):
        if matrix := _as_matrix(table):
            return [matrix]
        table = _turned(table) or _with_captions_metric(table)
    elif len(_metrics(table.column(0))) > len(_metrics(table.header)) + 1:
        table = _turned(table) or table
    return _Reader(table).claims()


def _metrics(names: Sequence[str]) -> set[str]:
    return {heading.metric for heading in map(read_heading, names) if heading.is_plain}


def _as_matrix(table: PrintedTable) -> Claim | None:
    """Columns or rows of metrics beside it are left to the other readers."""
    counted = [n for n in table.numeric if not read_heading(table.header[n]).metric]
    is_named = len(counted) > len(table.body) and not is_class_name(table.header[counted[0]])
    counted = (
        counted[1:] if is_named and not TOTAL.fullmatch(table.header[counted[-1]]) else counted
    )
    if not counted:
        return None
    body = [row for _, row in table.body if any(is_number(row[n]) for n in counted)]
    rows = [" ".join(filter(None, row[: counted[0]])) for row in body]
    cells = [[row[n] for n in counted] for row in body]
    around = " ".join([table.caption, *table.header[: counted[0]]])
    corner = table.header[0] if counted[0] and len(words(table.header[0]).split()) == 1 else ""
    columns = [
        f"{corner if 'pred' in corner.lower() else ''} {table.header[n]}".strip() for n in counted
    ]
    return read_matrix(rows, columns, cells, around)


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


class _Reader:
    def __init__(self, table: PrintedTable) -> None:
        self.table, self.headings = table, [read_heading(each) for each in table.header]
        self.roles = _roles(table, self.headings)
        self.found: dict[str, Claim] = {}
        self.is_of_folds = bool(FOLDS.search(words(table.caption)))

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
                if (key := (name.casefold(), meaning(label))) in rows:
                    if self.roles.label is not None:
                        raise ValueError(f"'{name or 'the table'}' has the class '{label}' twice")
                    name = f"{name} (row {number + 1})".strip()
                rows.add(key)
                self._read_row(name, label, row)
            except ValueError as error:
                raise ValueError(f"line {line}: {error}") from None
        claims = list(self.found.values())
        if len(claims) == 1 and (matrix := self._matrix_beside()):
            claims.append(matrix)
        return claims

    def _is_section(self, row: list[str]) -> bool:
        filled = {cell for cell in row if cell}
        is_class = self.roles.label is not None and is_class_name(row[self.roles.label])
        return len(filled) == 1 and not is_class and not is_number(min(filled))

    def _claim(self, name: str) -> Claim:
        if name.casefold() not in self.found:
            if len(self.found) == MAX_MODELS:
                raise ValueError(f"the table has more than the limit of {MAX_MODELS:,} models")
            last = words(name.rpartition(",")[2])
            is_mean = read_heading(last).average == AVERAGE or bool(
                re.search(r"\bcv\b|cross ?valid|\w fold", last)
            )
            is_mean = is_mean or (self.is_of_folds and not re.search(r"fold \d|^\d+$", last))
            is_part = (
                re.search(r"fold \d|^\d+$", last)
                or NOT_TEST.search(last)
                or read_heading(last).average
            )
            self.found[name.casefold()] = Claim(name, is_mean=is_mean, is_rival=not is_part)
        return self.found[name.casefold()]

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
        cells = [(n, c) for n, c in enumerate(row) if n not in self.roles and not is_blank(c)]
        for place, cell in cells:
            self._read_cell(claim, label, summary, place, cell)

    def _read_cell(self, claim: Claim, label: str, summary: Heading, place: int, cell: str) -> None:
        heading, text = self.headings[place], self.table.header[place]
        if self._is_support(place):
            if label != OVERALL:
                claim.add_class(
                    label, read_size(cell, "support") if whole_number(cell) != 0 else None
                )
            elif (
                not summary.metric or (whole_number(cell) or 0) > 1
            ):  # pandas repeats the accuracy here.
                claim.total = max(claim.total or 0, read_size(cell, "support"))
        elif self.roles.label is None and (name := self._counted_class(place)):
            claim.add_class(name, read_size(cell, text))
        elif summary.metric and is_number(cell) and not (heading.rest and not heading.metric):
            own = claim.add_class(summary.rest) if summary.rest else OVERALL
            add_figure(claim, Place(summary, own, summary.average or OVERALL), cell)
        elif heading.is_spread:
            claim.is_mean = True
        elif heading.metric and not self._is_training(heading):
            self._read_figure(claim, label, summary, heading, cell)
        elif not self._is_of_matrix(place) and (is_number(cell) or place in self.table.numeric):
            claim.is_mean |= bool(re.fullmatch(r"sd|std( dev)?", words(text)))
            claim.leave_unchecked(text or f"column {place + 1}")

    def _read_figure(
        self, claim: Claim, label: str, summary: Heading, heading: Heading, cell: str
    ) -> None:
        if heading.rest and label == OVERALL and is_class_name(heading.rest):
            claim.may_have_more_classes |= self.roles.label is None
            label = claim.add_class(heading.rest)
        elif heading.rest:  # Another data set or task, or a class that we do not know.
            claim = self._claim(", ".join(filter(None, [claim.model, heading.rest])))
            label = label if label == OVERALL else claim.add_class(label)
        if heading.average and label != OVERALL:
            label = OVERALL  # An overall figure, printed beside one class.
        average = (
            summary.average
            if summary.average not in ("", OVERALL)
            else heading.average or summary.average
        )
        claim.is_mean |= heading.average == AVERAGE and self.roles.label is None
        add_figure(claim, Place(heading, label, average if label == OVERALL else OVERALL), cell)
        if heading.metric == "accuracy" and self._is_shared(heading) and claim.figures:
            claim.figures[-1] = replace(claim.figures[-1], label=OVERALL)

    def _is_shared(self, heading: Heading) -> bool:
        """Whether a column of class rows gives one value for each model, in a merged cell."""
        if self.roles.label is None:
            return False
        labels, cells = (
            self.table.column(self.roles.label),
            self.table.column(self.headings.index(heading)),
        )
        own = [
            cell
            for label, cell in zip(labels, cells, strict=True)
            if not read_heading(label).average
        ]
        models = len({row[n] for _, row in self.table.body for n in self.roles.model} - {""}) or 1
        return len(own) == len(cells) > models and (
            sum(map(bool, own)) <= models or len(set(own)) <= models
        )

    def _is_training(self, heading: Heading) -> bool:
        """Whether it is of training or validation data, beside figures that are not."""
        is_other = [
            bool(NOT_TEST.search(words(each.rest)))
            for each in (heading, *self.headings)
            if each.metric
        ]
        return is_other[0] and not all(is_other)

    def _is_support(self, place: int) -> bool:
        plain = words(self.table.header[place].replace("#", "n "))
        is_vague = plain == "size" and self.roles.label is None
        return bool(SUPPORT.fullmatch(plain)) and not is_vague

    def _counted_class(self, place: int) -> str:
        text = self.table.header[place]
        name = re.sub(r"(?i)^(n|no\.? of|#)[ _]+|[ _]+\(?(n|images|cases)\)?$", "", text)
        are_counts = all(
            (whole_number(c) or 0) > 1 for c in self.table.column(place) if not is_blank(c)
        )
        return class_of_sign(words(text)) or (name if are_counts and is_class_name(name) else "")

    def _is_of_matrix(self, place: int) -> bool:
        name = meaning(class_name(self.table.header[place]))
        return self._matrix_beside() is not None and name in map(
            meaning, self.table.column(self.roles.label or 0)
        )

    def _matrix_beside(self) -> Claim | None:
        if self.roles.label is None:
            return None
        labels = self.table.column(self.roles.label)
        names = {meaning(label) for label in labels} - {""}
        places = [
            n for n in self.table.numeric if meaning(class_name(self.table.header[n])) in names
        ]
        columns = [self.table.header[n] for n in places]
        rows = [
            (label, row)
            for label, (_, row) in zip(labels, self.table.body, strict=True)
            if meaning(label) in {meaning(class_name(c)) for c in columns}
        ]
        return read_matrix(
            [label for label, _ in rows], columns, [[row[n] for n in places] for _, row in rows], ""
        )

    def _read_notes(self, claim: Claim, row: list[str]) -> None:
        notes = {name: row[n] for name, n in self.roles.notes.items() if not is_blank(row[n])}
        if "runs" in notes:
            claim.runs = max(claim.runs, read_size(notes["runs"], "runs", MAX_RUNS))
        claim.inferred |= notes.get("inferred", "no").lower() not in ("no", "false", "0")
        for name in ("source", "method", "dataset"):
            setattr(claim, name, getattr(claim, name) or notes.get(name, ""))


def _roles(table: PrintedTable, headings: Sequence[Heading]) -> _Roles:
    plain = [words(heading) for heading in table.header]
    free = [n for n, heading in enumerate(headings) if not heading.metric]

    def first(pattern: str) -> int | None:
        return next((n for n in free if re.fullmatch(pattern, plain[n])), None)

    texts = [
        n for n in free if any(c and not is_number(c) and not is_blank(c) for c in table.column(n))
    ]
    texts = [n for n in texts if n not in table.numeric or n == 0]
    model = next(
        (n for pattern in _MODEL if (n := first(pattern)) is not None and plain[n] != "runs"), None
    )
    notes = {
        name: plain.index(name) for name in _NOTES if name in plain and plain.index(name) != model
    }
    label = first(_CLASS)
    if label is not None and _are_settings(table.column(label)):
        label = None
    elif label is None:
        unnamed = [n for n in [*texts, *free[:1]] if n != model and n not in notes.values()]
        label = next((n for n in unnamed if _are_classes(table, n)), None)
    others = [n for n in free if n not in (model, label) and not SUPPORT.fullmatch(plain[n])]
    names = [] if model is None else [model]
    if model is None and label is None:
        names = [n for n in others if n in texts or (n == 0 and not plain[0])][:1]
    # Further columns join the name where that keeps two rows apart.
    for place in sorted(others, key=lambda n: (n not in texts, n)):
        may_name = place in texts or re.fullmatch(
            rf"folds?|runs?|epochs?|seed|{_CLASS}", plain[place]
        )
        if (
            place not in names
            and may_name
            and _repeats(table, names, label) > _repeats(table, [*names, place], label)
        ):
            names.append(place)
    index = [n for n in free[:1] if n == 0 and _INDEX.fullmatch(plain[n])]
    return _Roles(sorted(names), label, notes, index)


def _repeats(table: PrintedTable, names: list[int], label: int | None) -> int:
    keys, above = set(), dict.fromkeys(names, "")
    for _, row in table.body:
        above = {n: row[n] or above[n] for n in names}
        keys.add((*above.values(), "" if label is None else meaning(row[label])))
    return len(table.body) - len(keys)


def _are_settings(cells: list[str]) -> bool:
    """As where a column "Classes" says how many a model has."""
    filled = [words(cell) for cell in cells if cell]
    are_counts = all(cell.isdigit() for cell in filled) and not {"0", "1"} & set(filled)
    return are_counts or any(map(_SETTING.fullmatch, filled))


def _are_classes(table: PrintedTable, place: int) -> bool:
    cells = [cell for cell in table.column(place) if cell]
    summaries = [h for h in map(read_heading, cells) if h.is_plain or (h.average and not h.rest)]
    if (
        any(h.metric or h.average not in (AVERAGE, OVERALL) for h in summaries)
        or "avg / total" in cells
    ):
        return True
    return sum(map(is_class_name, cells)) > (len(cells) - len(summaries)) / 3 or (
        "support" in map(words, table.header) and cells[:2] == ["0", "1"] and len(table.header) == 5
    )
