"""What each column of a printed table is for."""

import re
from dataclasses import dataclass

from harness.common.class_names import folded, is_class_name, meaning
from harness.reported.cells import is_blank, is_number, whole_number
from harness.reported.claims import AVERAGE, OVERALL
from harness.reported.grids import PrintedTable
from harness.reported.headings import NOT_TEST, SUPPORT, read_heading, words
from harness.reported.sentences import class_of_sign

_MODEL = (
    r"models?( name)?",
    r"((cnn|dl|deep|pre ?trained|proposed|base) )?(models?|classifiers?|networks?|architectures?"
    r"|methods?|algorithms?|backbones?|approach(es)?|techniques?|cnns?)( \w+)?",
    r"study|studies|authors?|references?|readers?|name|experiments?|folds?|run|setting|configuration",
)
_CLASS = (
    r"class(es)?( name| label)?|labels?|category|categories|pathology|disease|diagnosis|condition"
)
_NOTES = ("source", "inferred", "method", "dataset", "runs")
_SETTING = re.compile(r"(\d|two|three|four|multi) ?class\w*|binary|.* vs .*")
_SETTING_HEADING = re.compile(rf"folds?|runs?|epochs?|seed|{_CLASS}")
_INDEX = re.compile(r"|unnamed 0|index|no|s no|sr no|rank")


@dataclass(frozen=True)
class Roles:
    """Each is of places in the header."""

    model: list[int]
    label: int | None
    notes: dict[str, int]
    values: list[int]
    """All that do not say whose figures a row holds. The fields below are among them."""
    supports: set[int]
    class_sizes: dict[int, str]
    not_test: set[int]
    """Of training or validation data, beside figures that are not."""
    shared: set[int]
    """Accuracies that stand once beside all the classes of a model."""


def find_roles(table: PrintedTable) -> Roles:
    plain, headings = list(map(words, table.header)), list(map(read_heading, table.header))
    free = [n for n, heading in enumerate(headings) if not heading.metric]
    texts = [n for n in free if (n == 0 or n not in table.numeric) and _has_text(table.column(n))]

    def first(*patterns: str) -> int | None:
        return next((n for p in patterns for n in free if re.fullmatch(p, plain[n])), None)

    model, label = first(*_MODEL), first(_CLASS)
    notes = {plain[n]: n for n in reversed(free) if plain[n] in _NOTES and n != model}
    if label is None:
        unnamed = [n for n in [*texts, *free[:1]] if n != model and n not in notes.values()]
        label = next((n for n in unnamed if _are_classes(table, n)), None)
    elif _are_settings(table.column(label)):
        label = None
    supports = {n for n in free if _is_support(table.header[n], label is not None)}
    others = [n for n in free if n not in (model, label, *supports)]
    names = [] if model is None else [model]
    if model is None and label is None:
        names = [n for n in others if n in texts or (n == 0 and not plain[0])][:1]
    # Further columns join the name where that keeps two rows apart.
    may_name = [n for n in others if n in texts or _SETTING_HEADING.fullmatch(plain[n])]
    for place in sorted(may_name, key=lambda n: n not in texts):
        if _repeats(table, names, label) > _repeats(table, [*names, place], label):
            names.append(place)

    index = [0] if 0 in free and _INDEX.fullmatch(plain[0]) else []
    values = [n for n in range(len(plain)) if n not in (*names, label, *notes.values(), *index)]
    measured = [n for n in values if headings[n].metric]
    not_test = {n for n in measured if NOT_TEST.search(words(headings[n].rest))}
    accuracies = [n for n in measured if headings[n].metric == "accuracy"]
    return Roles(
        model=sorted(names),
        label=label,
        notes=notes,
        values=values,
        supports=supports,
        class_sizes={
            n: name for n in others if label is None and (name := _counted_class(table, n))
        },
        not_test=not_test if len(not_test) < len(measured) else set(),
        shared={n for n in accuracies if label is not None and _is_shared(table, n, label, names)},
    )


def _has_text(cells: list[str]) -> bool:
    return any(not is_number(cell) and not is_blank(cell) for cell in cells)


def _is_support(heading: str, has_class_rows: bool) -> bool:
    plain = words(heading.replace("#", "n "))
    return bool(SUPPORT.fullmatch(plain)) and (has_class_rows or plain != "size")


def _counted_class(table: PrintedTable, place: int) -> str:
    heading, cells = table.header[place], table.column(place)
    name = re.sub(r"(?i)^(n|no\.? of|#)[ _]+|[ _]+\(?(n|images|cases)\)?$", "", heading)
    if not all((whole_number(cell) or 0) > 0 for cell in cells if not is_blank(cell)):
        return ""
    return class_of_sign(words(heading)) or (name if is_class_name(name) else "")


def _is_shared(table: PrintedTable, place: int, label: int, names: list[int]) -> bool:
    if any(read_heading(cell).average for cell in set(table.column(label))):
        return False
    models = len({row[n] for _, row in table.body for n in names} - {""}) or 1
    return len(set(table.column(place)) - {""}) <= models < len(table.body)


def _repeats(table: PrintedTable, names: list[int], label: int | None) -> int:
    keys, above = set(), dict.fromkeys(names, "")
    for _, row in table.body:
        above = {n: folded(row[n]) or above[n] for n in names}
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
