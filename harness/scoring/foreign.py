"""Predictions that were made elsewhere: labels, probabilities or both."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from harness.common.categories import category
from harness.common.class_names import meaning, squash
from harness.common.errors import InputError, bullet_list, counted
from harness.common.ids import NO_LABEL, NO_VALUE, patient_key
from harness.scoring.lone_probability import LONE, name_lone_probability, read_probability
from harness.scoring.predictions import Array, Predictions
from harness.scoring.subgroups import means
from harness.storage.csv_files import HEADINGS, CsvRecord, read_table

MAX_CLASSES = 100
_PROBABILITY = r"(?i)(?:p|prob|proba|probability)[_ (](.+?)\)?"
_HEADINGS = {
    "path": HEADINGS["path"],
    "label": r"(y?true|actual|gold|groundtruth|truth|target)(label|class)?|class",
    "predicted": r"y?pred(iction|icted)?(label|class)?",
    "group": f"{HEADINGS['patient']}|{HEADINGS['group']}",
    "fold": r"(cv|k|test|outer)?fold(id|no|number|index)?",
    LONE: r"y?(pred(icted)?)?(prob|proba|probs|probability)|yscore",
}
_TRUTH = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_OUR_OWN = ("source", "leak")


@dataclass(frozen=True)
class Expected:
    """The test images of a split: each one's class and group, by path."""

    classes: list[str]
    images: Mapping[str, tuple[str, str]]


def count_folds(path: Path) -> tuple[int, int]:
    """How many folds a file has, and how many rows."""
    rows = read_table(path, ["path"], {"path": _HEADINGS["path"], "fold": _HEADINGS["fold"]})
    return len(np.unique(_folds(rows))), len(rows)


def read_predictions(
    path: Path,
    expected: Expected | None = None,
    say: Callable[[str], None] = lambda note: None,
    by: str | None = None,
) -> Predictions:
    """`say` is told of what is not used, or is read in a way that the file does not state."""
    rows = read_table(path, ["path" if expected else "label"], _HEADINGS, also=_PROBABILITY)
    if not rows:
        raise InputError(f"{path} has no rows.")
    _require_classes(path, rows)
    paths = [row.cells.get("path", "").replace("\\", "/") for row in rows]
    if expected:
        paths = _cover(path, paths, expected)
        groups = [expected.images[each][1] for each in paths]
    else:
        _require_no_repeats(path, rows, paths)
        groups = _groups(rows, paths)
    names = expected.classes if expected else [row.cells["label"] for row in rows]
    _spell_alike(rows, names)
    for note in name_lone_probability(path, rows, names):
        say(f"{path}: {note}")
    others = {h: None for row in rows for h in row.others}
    if unused := [h for h in others if squash(h) not in _OUR_OWN and not means(h, by or "")]:
        say(f"{path}: these columns are not used: {', '.join(unused)}.")

    columns = {h: match[1] for h in rows[0].cells if (match := re.fullmatch(_PROBABILITY, h))}
    if not columns and "predicted" not in rows[0].cells:
        raise InputError(f"{path} needs a column 'predicted', or a column p_CLASS for each class.")
    written = [
        row.cells[name] for name in ("label", "predicted") for row in rows if name in row.cells
    ]
    spellings = {meaning(name): name for name in reversed([*written, *columns.values()]) if name}
    classes = expected.classes if expected else sorted(spellings.values(), key=str.casefold)
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"{path} has {len(classes):,} classes; from 2 to {MAX_CLASSES} can be scored."
        )
    true = [expected.images[each][0] for each in paths] if expected else None
    labels = _labels(path, rows, classes, true)
    places = {meaning(name): place for place, name in enumerate(classes)}
    of_columns = {heading: places.get(meaning(name)) for heading, name in columns.items()}
    probabilities = _probabilities(path, rows, of_columns, classes)
    if "predicted" in rows[0].cells or probabilities is None:
        predicted = _column(path, rows, "predicted", classes)
    else:
        predicted = probabilities.argmax(axis=1)
    if not expected and not set(labels.tolist()) & {*predicted.tolist(), *of_columns.values()}:
        raise InputError(f"{path}: the labels and the predictions share no class. Name them alike.")
    if strangers := [classes[n] for n in np.setdiff1d(predicted, labels)]:
        say(f"{path}: no image is labelled {', '.join(strangers)}, so each such answer is wrong.")
    attributes = {h: np.array([row.others.get(h, "") for row in rows]) for h in others}
    blank, folds, files = np.full(len(rows), ""), _folds(rows), np.array(paths, dtype=object)
    sources = next((attributes.pop(h) for h in others if squash(h) == "source"), blank)
    identity = (files, labels, predicted, np.array(groups), folds, sources, blank)
    return Predictions(classes, *identity, probabilities, _are_sources(folds, sources), attributes)


def _folds(rows: Sequence[CsvRecord]) -> Array:
    """From 0. Shorter names come first, so that 10 follows 9."""
    written = [meaning(row.cells.get("fold", "")) for row in rows]
    order = sorted(set(written), key=lambda name: (len(name), name))
    places = {name: place for place, name in enumerate(order)}
    return np.array([places[name] for name in written], dtype=np.intp)


def _are_sources(folds: Array, sources: Array) -> bool:
    """Whether each fold is one source, and no other fold is."""
    names = [category("source", source) for source in sources.tolist()]
    pairs = set(zip(folds.tolist(), names, strict=True))
    return all(names) and 1 < len(pairs) == len(set(names)) == folds.max() + 1


def _require_classes(path: Path, rows: Sequence[CsvRecord]) -> None:
    for row in rows:
        for name in ("label", "predicted"):
            if name in row.cells and row.cells[name].lower() in NO_LABEL:
                raise InputError(
                    f"{path}, line {row.line}: the {name} '{row.cells[name]}' is no class. "
                    "Fill it in, or delete the row."
                )


def _spell_alike(rows: Sequence[CsvRecord], classes: Sequence[str]) -> None:
    """True and 1 are one answer, where labels and predictions are written differently."""
    truths = {meaning(name): name for name in classes}
    if not truths.keys() <= _TRUTH.keys():
        return
    names = {_TRUTH[key]: name for key, name in truths.items()}
    for row in rows:
        if (answer := meaning(row.cells.get("predicted", ""))) in _TRUTH:
            row.cells["predicted"] = names.get(_TRUTH[answer], row.cells["predicted"])


def _require_no_repeats(path: Path, rows: Sequence[CsvRecord], paths: Sequence[str]) -> None:
    """Only our own files may repeat an image, where a paper's protocol tests copies of it."""
    if _is_ours(rows[0]):
        return
    counts = Counter((p, row.cells.get("fold")) for p, row in zip(paths, rows, strict=True) if p)
    if repeated := [f"{name} ({n:,} times)" for (name, _), n in counts.items() if n > 1]:
        raise InputError(
            f"{path} lists some images more than once, which would count them twice:"
            f"{bullet_list(repeated, 5)}\nKeep one row for each, or number the repeats in 'fold'."
        )


def _groups(rows: Sequence[CsvRecord], paths: Sequence[str]) -> list[str]:
    """An image of no known patient is a group of its own. A group has its first spelling."""
    spellings: dict[str, str] = {}
    return [
        (path or f"line {row.line}")
        if (group := row.cells.get("group", "")).lower() in NO_VALUE
        else spellings.setdefault(group if _is_ours(row) else patient_key(group), group)
        for row, path in zip(rows, paths, strict=True)
    ]


def _is_ours(row: CsvRecord) -> bool:
    return set(_OUR_OWN) <= set(row.header)


def _labels(
    path: Path, rows: Sequence[CsvRecord], classes: list[str], true: list[str] | None
) -> Array:
    if true is None:
        return _column(path, rows, "label", classes)
    labels = np.array([classes.index(name) for name in true])
    given = _column(path, rows, "label", classes) if "label" in rows[0].cells else labels
    wrong = [
        f"line {rows[i].line}: {rows[i].cells['path']} is {true[i]}"
        for i in np.flatnonzero(given != labels).tolist()
    ]
    if wrong:
        raise InputError(f"{path} has labels that differ from the data set's:{bullet_list(wrong)}")
    return labels


def _column(path: Path, rows: Sequence[CsvRecord], name: str, classes: list[str]) -> Array:
    places = {meaning(each): place for place, each in enumerate(classes)}
    for row in rows:
        if meaning(row.cells[name]) not in places:
            raise InputError(
                f"{path}, line {row.line}: the {name} '{row.cells[name]}' is not one of "
                f"{', '.join(classes)}."
            )
    return np.array([places[meaning(row.cells[name])] for row in rows])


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
    values[:, places] = [
        [read_probability(path, row, heading) for heading in columns] for row in rows
    ]
    if len(places) == 1:
        values[:, 1 - places[0]] = 1 - values[:, places[0]]
    sums = values.sum(axis=1)
    for place in np.flatnonzero(np.abs(sums - 1) > 0.011 * len(classes)).tolist():
        raise InputError(
            f"{path}, line {rows[place].line}: the probabilities sum to {sums[place]:.3g}, not 1."
        )
    return values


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
