"""A single column of probabilities, which does not say whose they are."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.common.class_names import NON_COVID, NORMAL, meaning
from harness.common.errors import InputError
from harness.storage.csv_files import CsvRecord

LONE = "probability"
_NEGATIVE = (NORMAL, NON_COVID, "0", "-1", "false", "no", "negative", "neg", "control", "benign")
_FRACTION = re.compile(r"[01]?[.,]\d*[1-9]\d*|\d(?:[.,]\d+)?[eE]-\d+|[\d.,]+ ?%")


def name_lone_probability(
    path: Path, rows: Sequence[CsvRecord], labels: Sequence[str]
) -> Iterator[str]:
    """Turn it, or fractions in the column `predicted`, into a column p_CLASS. Says how."""
    classes = {meaning(label): label for label in labels}
    answers = {row.cells.get("predicted", "") for row in rows}
    if any(_FRACTION.fullmatch(each) and meaning(each) not in classes for each in answers):
        if LONE in rows[0].cells:
            raise InputError(
                f"{path} has probabilities among its predictions too. Keep one column."
            )
        for row in rows:
            row.cells[LONE] = row.cells.pop("predicted")
    if LONE not in rows[0].cells:
        return
    if any(name.lower().startswith(("p_", "prob_")) for name in rows[0].cells):
        yield "the column of probabilities that names no class is not used."
        return
    if len(classes) != 2:
        raise InputError(
            f"{path} has one column of probabilities, but {len(classes)} classes. "
            "Give a column p_CLASS for each, or delete it and give the classes in 'predicted'."
        )
    values = [read_probability(path, row, LONE) for row in rows]
    if "predicted" in rows[0].cells:
        name, values, note = _by_answers(path, rows, values, classes)
    else:
        positive = [label for key, label in classes.items() if key not in _NEGATIVE]
        if len(positive) != 1:
            raise _whose(path, classes)
        (name,), (other,) = positive, set(classes.values()) - set(positive)
        note = f"the probabilities are read as those of {name}, which is predicted above 0.5."
        for row, value in zip(rows, values, strict=True):
            row.cells["predicted"] = name if value > 0.5 else other
    for row, value in zip(rows, values, strict=True):
        row.cells[f"p_{name}"] = repr(value)
    yield note


def read_probability(path: Path, row: CsvRecord, heading: str) -> float:
    text = row.cells[heading]
    try:
        value = float(text.removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else 1)
    except ValueError:
        value = -1
    if not 0 <= value <= 1:
        raise InputError(
            f"{path}, line {row.line}: {heading} is '{text}', not a probability from 0 to 1."
        )
    return value


def _by_answers(
    path: Path, rows: Sequence[CsvRecord], values: list[float], classes: dict[str, str]
) -> tuple[str, list[float], str]:
    """The predictions show whose they are: one class's, or each row's predicted class's."""
    answers = [meaning(row.cells["predicted"]) for row in rows]
    for key, name in classes.items():
        own, rest = (
            [v for v, a in zip(values, answers, strict=True) if (a == key) == is_own]
            for is_own in (True, False)
        )
        if own and rest and min(own) > max(rest) and min(values) < 0.5:
            return name, values, f"the probabilities are read as those of {name}."
    if min(values) < 0.5 or len(set(answers)) < 2:
        raise _whose(path, classes)
    key, name = next(iter(classes.items()))
    turned = [v if a == key else 1 - v for v, a in zip(values, answers, strict=True)]
    return name, turned, "each probability is read as that of the predicted class."


def _whose(path: Path, classes: dict[str, str]) -> InputError:
    headings = " or ".join(f"p_{name}" for name in classes.values())
    return InputError(
        f"{path} does not say whose probabilities it holds. Head their column {headings}."
    )
