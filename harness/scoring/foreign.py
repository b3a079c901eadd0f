"""Predictions that were made elsewhere: labels, probabilities or both."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from harness.common.class_names import meaning
from harness.common.errors import InputError, bullet_list, counted
from harness.scoring.predictions import Array, Predictions
from harness.storage.csv_files import HEADINGS, CsvRecord, read_table

MAX_CLASSES = 100
_PROBABILITY = r"(?i)(?:p|prob|proba|probability)[_ (](.+?)\)?"
_HEADINGS = {
    "path": HEADINGS["path"],
    "label": r"(y?true|actual|gold|groundtruth|truth|target)(label|class)?|class",
    "predicted": r"y?pred(iction|icted)?(label|class)?",
    "group": f"{HEADINGS['patient']}|{HEADINGS['group']}",
    "fold": "",
}


@dataclass(frozen=True)
class Expected:
    """The test images of a split: each one's class and group, by path."""

    classes: list[str]
    images: Mapping[str, tuple[str, str]]


def read_predictions(path: Path, expected: Expected | None = None) -> Predictions:
    rows = read_table(path, ["path" if expected else "label"], _HEADINGS, also=_PROBABILITY)
    if not rows:
        raise InputError(f"{path} has no rows.")
    columns = {h: match[1] for h in rows[0].cells if (match := re.fullmatch(_PROBABILITY, h))}
    if not columns and "predicted" not in rows[0].cells:
        raise InputError(f"{path} needs a column 'predicted', or a column p_CLASS for each class.")

    paths = [row.cells.get("path", "").replace("\\", "/") for row in rows]
    groups = [
        r.cells.get("group") or p or f"line {r.line}" for r, p in zip(rows, paths, strict=True)
    ]
    if expected:
        paths = _cover(path, paths, expected)
        groups = [expected.images[each][1] for each in paths]
    written = [
        row.cells[name] for name in ("label", "predicted") for row in rows if name in row.cells
    ]
    spellings = {meaning(name): name for name in reversed([*written, *columns.values()]) if name}
    classes = expected.classes if expected else sorted(spellings.values(), key=str.casefold)
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"{path} has {len(classes):,} classes; from 2 to {MAX_CLASSES} can be scored."
        )
    places = {meaning(name): place for place, name in enumerate(classes)}
    index = {name: places.get(meaning(name)) for name in {*written, *columns.values()}}

    def column(name: str) -> Array:
        for row in rows:
            if index[row.cells[name]] is None:
                raise InputError(
                    f"{path}, line {row.line}: the {name} '{row.cells[name]}' is not one of "
                    f"{', '.join(classes)}."
                )
        return np.array([index[row.cells[name]] for row in rows])

    labels = (
        np.array([classes.index(expected.images[p][0]) for p in paths])
        if expected
        else column("label")
    )
    if (
        expected
        and "label" in rows[0].cells
        and (wrong := np.flatnonzero(column("label") != labels)).size
    ):
        lines = [f"line {rows[i].line}: {paths[i]} is {classes[labels[i]]}" for i in wrong]
        raise InputError(f"{path} has labels that differ from the data set's:{bullet_list(lines)}")
    probabilities = _probabilities(
        path, rows, {h: index[name] for h, name in columns.items()}, classes
    )
    if "predicted" in rows[0].cells or probabilities is None:
        predicted = column("predicted")
    else:
        predicted = probabilities.argmax(axis=1)
    if not expected and not set(labels.tolist()) & {
        *predicted.tolist(),
        *map(index.get, columns.values()),
    }:
        raise InputError(f"{path}: the labels and the predictions share no class. Name them alike.")
    blank = np.full(len(rows), "")
    folds = np.unique([row.cells.get("fold", "") for row in rows], return_inverse=True)[1]
    return Predictions(
        classes,
        np.array(paths, dtype=object),
        labels,
        predicted,
        np.array(groups),
        folds,
        blank,
        blank,
        probabilities,
    )


def _probabilities(
    path: Path, rows: Sequence[CsvRecord], columns: Mapping[str, int | None], classes: list[str]
) -> Array | None:
    if not columns:
        return None
    places = [place for place in columns.values() if place is not None]
    if len(set(places)) < len(columns) or (len(places) < len(classes) and len(classes) > 2):
        raise InputError(
            f"{path} has the columns {', '.join(columns)}, "
            f"but needs one for each of {', '.join(classes)}."
        )
    values = np.zeros((len(rows), len(classes)))
    values[:, places] = [[_number(path, row, heading) for heading in columns] for row in rows]
    if len(places) == 1:
        values[:, 1 - places[0]] = 1 - values[:, places[0]]
    sums = values.sum(axis=1)
    for place in np.flatnonzero(np.abs(sums - 1) > 0.011 * len(classes)).tolist():
        raise InputError(
            f"{path}, line {rows[place].line}: the probabilities sum to {sums[place]:.3g}, not 1."
        )
    return values


def _number(path: Path, row: CsvRecord, heading: str) -> float:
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


def _cover(path: Path, written: list[str], expected: Expected) -> list[str]:
    """The test image that each row means. Together they must be all of them, once each."""
    by_name: dict[str, list[str]] = {}
    for image in expected.images:
        by_name.setdefault(PurePosixPath(image).name, []).append(image)

    def resolved(text: str) -> str:
        namesakes = by_name.get(PurePosixPath(text).name, [])
        same = [
            each
            for each in namesakes
            if f"/{text}".endswith(f"/{each}") or each.endswith(f"/{text}")
        ]
        return same[0] if len(same) == 1 and text not in expected.images else text

    paths = [resolved(text) for text in written]
    counts = Counter(paths)
    faults = {
        "missing": [image for image in expected.images if image not in counts],
        "not in the test part": [each for each in counts if each not in expected.images],
        "listed more than once": [each for each, count in counts.items() if count > 1],
    }
    listed = [
        f"\n{counted(len(f), 'image')} {kind}:{bullet_list(f, 5)}"
        for kind, f in faults.items()
        if f
    ]
    if listed:
        raise InputError(f"{path} does not cover the split's test images exactly.{''.join(listed)}")
    return paths
