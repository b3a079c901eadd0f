"""Each row's class: from a column of labels, or from columns of ones and zeros."""

import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

from harness.common.class_names import is_class_name, squash
from harness.common.errors import InputError, counted
from harness.common.ids import NO_LABEL
from harness.data.attributes import standard_names
from harness.data.choices import options, pick
from harness.data.layouts.columns import SPELLINGS, determines
from harness.data.layouts.findings import absent
from harness.storage.csv_files import places_of, single_spaced
from harness.storage.sheets import Sheet

_STATES = {
    **dict.fromkeys(("1", "true", "yes", "y", "x"), "present"),
    **dict.fromkeys(("0", "false", "no", "n"), "absent"),
    **dict.fromkeys(NO_LABEL, "blank"),
    "-1": "uncertain",
}
_MINUS = "\N{MINUS SIGN}"
_UNLABELLED = re.compile(r"unlabell?ed")


@dataclass(frozen=True)
class Labels:
    of_rows: list[str]
    """Empty for a row that is left out, which the notes count."""
    places: list[int]
    notes: list[str] = field(default_factory=list)
    chosen: str = ""


def has_labels(sheet: Sheet, taken: Collection[int | None], choice: str) -> bool:
    named = places_of(sheet.header, *SPELLINGS["label"]) or pick(choice, sheet.headings)
    return bool(named or _indicators(sheet, taken))


def read_labels(sheet: Sheet, taken: Collection[int | None], choice: str) -> Labels:
    """`taken` are the columns that have other jobs."""
    named = places_of(sheet.header, *SPELLINGS["label"])
    if chosen := pick(choice, sheet.headings):
        place, indicators = sheet.headings.index(chosen), _indicators(sheet, ())
        if place in indicators and not places_of([chosen], *SPELLINGS["label"]):
            first = choice if pick(choice, [chosen]) == choice else choice.split(",")[0].strip()
            return _one_indicator(sheet, place, indicators, pick(first, [chosen]) or first, chosen)
        _require_no_stray_mark(sheet, place)
        return Labels(label_cells(sheet, place), [place], chosen=chosen)
    if named:
        place = _among_rivals(sheet, named)
        return Labels(label_cells(sheet, place), [place])
    indicators = _indicators(sheet, taken)
    if len(indicators) == 1 and is_class_name(name := sheet.headings[min(indicators)]):
        return _one_indicator(sheet, min(indicators), indicators, name, "")
    if one_hot := _one_hot(sheet, indicators):
        return one_hot
    raise _needs_choice(sheet, taken, indicators)


def label_cells(sheet: Sheet, place: int) -> list[str]:
    cells = list(map(single_spaced, sheet.column(place)))
    for (line, _), cell in zip(sheet.lines, cells, strict=True):
        if cell.lower() in NO_LABEL:
            raise InputError(
                f"{sheet.where}, line {line}: the label is {repr(cell) if cell else 'empty'}. "
                "Give the row a class, or delete it."
            )
    return cells


def _among_rivals(sheet: Sheet, places: list[int]) -> int:
    """Where they say the same, the one that says it in words."""
    first, *others = (sheet.column(place) for place in places)
    if not all(determines(first, other) and determines(other, first) for other in others):
        rivals = options("label", (sheet.headings[place] for place in places))
        raise InputError(f"{sheet.where} has several columns of classes. Add one of:{rivals}")
    return min(places, key=lambda place: "".join(sheet.column(place)).isdigit())


def _indicators(sheet: Sheet, taken: Collection[int | None]) -> dict[int, list[str]]:
    """Columns that mark a finding as present or not, and each row's state."""
    standard, found = standard_names(sheet.headings), {}
    for place, heading in enumerate(sheet.header):
        if place not in taken and heading and heading not in standard:
            cells = [cells[place] for _, cells in sheet.lines]
            if all(map(_state, set(cells))) and any(cells):
                found[place] = list(map(_state, cells))
    return found


@lru_cache(maxsize=256)
def _state(cell: str) -> str:
    with suppress(ValueError):
        cell = f"{float(cell.replace(',', '.').replace(_MINUS, '-')):g}"
    return _STATES.get(cell.lower(), "")


def _require_no_stray_mark(sheet: Sheet, place: int) -> None:
    """One slip in a column of ones and zeros must not turn it into a column of names."""
    stray = [(line, cells[place]) for line, cells in sheet.lines if not _state(cells[place])]
    if len(stray) == 1 and len(sheet.lines) > 3 and not re.fullmatch(r"\d+", stray[0][1]):
        raise InputError(
            f"{sheet.where}, line {stray[0][0]}: {sheet.headings[place]} is '{stray[0][1]}', "
            "where the other rows have 1, 0 or -1."
        )


def _one_indicator(
    sheet: Sheet, place: int, indicators: dict[int, list[str]], finding: str, chosen: str
) -> Labels:
    states, notes = indicators[place], []
    counts = Counter(states)
    if counts["blank"] and counts["absent"] and sum("blank" in s for s in indicators.values()) < 2:
        label_cells(sheet, place)  # Only in a table of many findings does a blank mean "not seen".
    if counts["blank"]:
        notes.append(
            f"An empty cell counts as {absent(finding)}: {counted(counts['blank'], 'row')}."
        )
    if counts["uncertain"]:
        notes.append(f"Left out: {counted(counts['uncertain'], 'row')} marked -1, as uncertain.")
    labels = {"present": finding, "uncertain": ""}
    return Labels([labels.get(state, absent(finding)) for state in states], [place], notes, chosen)


def _one_hot(sheet: Sheet, indicators: dict[int, list[str]]) -> Labels | None:
    """If no row has two, and nearly all have one."""
    names, labels = [sheet.headings[place] for place in indicators], []
    for states in zip(*indicators.values(), strict=True):
        if states.count("present") > 1 or "uncertain" in states:
            return None
        labels.append(names[states.index("present")] if "present" in states else "")
    if len(names) < 2 or labels.count("") > len(labels) / 10:
        return None
    labels = ["" if _UNLABELLED.fullmatch(squash(label)) else label for label in labels]
    notes = (
        [f"Left out: {counted(left, 'row')} with no class."] if (left := labels.count("")) else []
    )
    return Labels(labels, list(indicators), notes)


def _needs_choice(
    sheet: Sheet, taken: Collection[int | None], indicators: dict[int, list[str]]
) -> InputError:
    if len(indicators) > 1:
        return InputError(
            f"{sheet.where} marks several findings, and an image can have only one class. "
            "To tell one finding from the rest, add one of:"
            + options("label", (sheet.headings[place] for place in indicators))
        )
    fitting = [
        heading
        for place, heading in enumerate(sheet.headings)
        if place not in taken and 1 < len({cells[place] for _, cells in sheet.lines}) <= 100
    ]
    remedy = f"Add one of:{options('label', fitting)}" if fitting else "Add a column 'label'."
    return InputError(f"{sheet.where} does not say which column holds the classes. {remedy}")
