"""What a data set holds, and how much of its class can be told without looking at a lung."""

from collections import Counter
from collections.abc import Sequence

import msgspec
import numpy as np

from harness.common.categories import MOST_CATEGORIES, categories, largest
from harness.common.ids import patient_key
from harness.data.partition import partition
from harness.data.split import Indices, LabelledDataset
from harness.data.thumbnails import cell_means, outer_cells
from harness.scoring import metrics
from harness.scoring.predictions import Array, confusion_matrix

FOLDS = 5
SHORTCUT_SHARE = 0.4
"""A clue is a shortcut when it covers this much of the way from chance to the best score."""
_USUAL_ATTRIBUTES = ("source", "view", "sex", "age")
_SEES_LUNGS = "thumbnail"


class ClassCount(msgspec.Struct, frozen=True):
    images: int
    patients: int
    groups: int
    masks: int


class Shortcut(msgspec.Struct, frozen=True):
    clue: str
    balanced_accuracy: float
    accuracy: float
    warning: bool


class Overlap(msgspec.Struct, frozen=True):
    """Of the official test images, those with a copy in training, and others whose patient is."""

    test_images: int
    copies: int
    patients: int


class DataReport(msgspec.Struct, frozen=True):
    name: str
    fingerprint: str
    classes: dict[str, ClassCount]
    attributes: dict[str, int]
    """How many images have each."""
    cohort: dict[str, dict[str, dict[str, int]]]
    """Images by attribute, category and class. An attribute of one value, or many, is left out."""
    largest_group: int
    duplicate_pairs: int
    conflicts: list[tuple[str, str]]
    """Duplicates whose labels disagree."""
    official_overlap: Overlap | None
    in_several_parts: list[str]
    """Files that the official split lists in two of its parts."""
    shortcuts: list[Shortcut]
    unusable: list[str]
    notes: list[str]


def check_dataset(data: LabelledDataset) -> DataReport:
    samples = data.dataset.samples
    members = {
        name: np.flatnonzero(data.labels == index) for index, name in enumerate(data.classes)
    }
    conflicts = [(samples[a].path, samples[b].path) for a, b, _ in data.conflicts()]
    return DataReport(
        name=data.dataset.name,
        fingerprint=data.dataset.fingerprint,
        classes={
            name: ClassCount(
                len(rows),
                len({patient_key(samples[row].patient) for row in rows} - {""}),
                len({data.groups[row] for row in rows}),
                sum(bool(samples[row].mask) for row in rows),
            )
            for name, rows in members.items()
        },
        attributes=dict(Counter(name for row in data.rows for name in samples[row].attributes)),
        cohort=_cohort(data),
        largest_group=max(Counter(data.groups).values()),
        duplicate_pairs=len(data.duplicates),
        conflicts=[(min(paths), max(paths)) for paths in conflicts],
        official_overlap=_official_overlap(data),
        in_several_parts=data.dataset.in_several_parts,
        shortcuts=_shortcuts(data),
        unusable=data.dataset.skipped,
        notes=[data.grouping, *data.dataset.notes],
    )


def _cohort(data: LabelledDataset) -> dict[str, dict[str, dict[str, int]]]:
    known, labels = [data.dataset.samples[row].columns for row in data.rows], data.labels[data.rows]
    present, table = {name: None for each in known for name in each}, {}
    for name in filter(present.__contains__, dict.fromkeys([*_USUAL_ATTRIBUTES, *present])):
        found = categories(name, [each.get(name, "") for each in known])
        found = largest(found) if name in _USUAL_ATTRIBUTES else found
        if name in _USUAL_ATTRIBUTES or 1 < len(found) <= MOST_CATEGORIES:
            table[name] = {
                each: {c: int((labels[places] == n).sum()) for n, c in enumerate(data.classes)}
                for each, places in found.items()
            }
    return table


def _official_overlap(data: LabelledDataset) -> Overlap | None:
    is_test = np.array([data.dataset.samples[row].split == "test" for row in data.rows], dtype=bool)
    if not is_test.any():
        return None
    leaks = Counter(data.leaks(data.rows[~is_test], data.rows[is_test]))
    return Overlap(int(is_test.sum()), leaks["copy"], leaks["patient"])


def _shortcuts(data: LabelledDataset) -> list[Shortcut]:
    """Each clue alone, scored on held-out groups."""
    rows, dataset, classes = data.rows, data.dataset, len(data.classes)
    labels, groups = data.labels[rows], [data.groups[row] for row in rows]
    fold = partition(groups, labels.tolist(), [1 / FOLDS] * FOLDS, seed=0)
    held_out = [fold == index for index in np.unique(fold)]
    if classes < 2 or any(len(set(labels[~held].tolist())) < classes for held in held_out):
        return []

    samples, files = [dataset.samples[row] for row in rows], [dataset.files[row] for row in rows]
    suffixes = [sample.path.rpartition(".")[2] if "." in sample.path else "" for sample in samples]
    cells = np.concatenate([cell_means(dataset.thumbnails[row][None]) for row in rows])
    sides = np.log([(file.width, file.height, file.width / file.height) for file in files])
    clues = {
        **{
            name: _categories(name, values)
            for name in _USUAL_ATTRIBUTES
            if any(values := [sample.columns.get(name, "") for sample in samples])
        },
        "file format": _categories(
            "format", [f"{f.format} {s}" for f, s in zip(files, suffixes, strict=True)]
        ),
        "image size": sides,
        "border": outer_cells(cells),
        _SEES_LUNGS: cells,
    }

    found: list[Shortcut] = []
    for clue, features in clues.items():
        predicted = np.empty_like(labels)
        for held in held_out:
            predicted[held] = _predict(
                clue, features[~held], labels[~held], features[held], classes
            )
        scores = metrics.overall(confusion_matrix(labels, predicted, classes))
        balanced = float(scores["balanced_accuracy"])
        warning = balanced > 1 / classes + SHORTCUT_SHARE * (1 - 1 / classes)
        if clue == _SEES_LUNGS:  # It may see real disease, so alone it proves no shortcut.
            warning = warning and any(each.warning for each in found)
        found.append(Shortcut(clue, balanced, float(scores["accuracy"]), warning))
    return found


def _categories(heading: str, values: Sequence[str]) -> Indices:
    numbers = np.empty(len(values), dtype=np.intp)
    for number, places in enumerate(categories(heading, values).values()):
        numbers[places] = number
    return numbers


def _predict(clue: str, train: Array, labels: Indices, held: Array, classes: int) -> Indices:
    if train.ndim == 1:  # Each category stands for the class that has most of its images there.
        counts = np.zeros((max(train.max(), held.max()) + 1, classes))
        np.add.at(counts, (train, labels), 1)
        return (counts / counts.sum(axis=0)).argmax(axis=1)[held]
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.tree import DecisionTreeClassifier
    from threadpoolctl import threadpool_limits

    if clue == "image size":
        model = DecisionTreeClassifier(max_depth=6, class_weight="balanced", random_state=0)
    else:
        regression = LogisticRegression(class_weight="balanced", max_iter=1000, tol=1e-3)
        model = make_pipeline(StandardScaler(), regression)
    with threadpool_limits(1):  # On so little work, threads only wait for each other.
        return model.fit(train, labels).predict(held)
