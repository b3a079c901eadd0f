"""Splits: which images a method trains, validates and is tested on."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from harness.common.class_names import class_of_label, meaning
from harness.common.errors import InputError, counted, unknown
from harness.data.copies.duplicates import Pair, find_duplicates
from harness.data.dataset import Dataset
from harness.data.groups import describe_grouping, group_names, originals
from harness.data.partition import Seed, partition
from harness.storage.digests import digest

Indices = NDArray[np.intp]

MAX_CLASSES = 100


@dataclass(frozen=True)
class Fold:
    """Rows of the data set, in an order that says nothing of their class."""

    train: Indices
    val: Indices
    test: Indices
    combinations: dict[str, Indices] = field(default_factory=dict)
    """For a part that was augmented in advance, the combination of levels that each row has."""

    def parts(self) -> dict[str, Indices]:
        return {"train": self.train, "val": self.val, "test": self.test}


@dataclass(frozen=True)
class LabelledDataset:
    """A data set with its classes chosen and its groups found."""

    dataset: Dataset
    classes: list[str]
    labels: Indices
    """An index into `classes` for each row, or -1 for an image that is left out."""
    duplicates: list[Pair]

    @cached_property
    def originals(self) -> Indices:
        """For each row, the first that shows the same picture."""
        return np.array(originals(self.dataset, self.duplicates), dtype=np.intp)

    @cached_property
    def groups(self) -> list[str]:
        return group_names(self.dataset, self.originals.tolist())

    @property
    def grouping(self) -> str:
        samples, rows = self.dataset.samples, self.rows
        return describe_grouping([samples[r] for r in rows], [self.groups[r] for r in rows])

    @property
    def rows(self) -> Indices:
        return np.flatnonzero(self.labels >= 0)

    def group_counts(self, rows: Indices) -> list[int]:
        """How many groups hold each class among these rows."""
        pairs = {(self.groups[row], int(self.labels[row])) for row in rows}
        counts = Counter(label for _, label in pairs)
        return [counts[label] for label in range(len(self.classes))]

    def has_default_classes(self) -> bool:
        """Whether leaving out --classes would label the images alike."""
        samples = self.dataset.samples
        default = _class_of(self.dataset, None)
        chosen = [self.classes[label] if label >= 0 else None for label in self.labels]
        return chosen == [default.get(sample.label) for sample in samples]

    def conflicts(self) -> list[Pair]:
        """Duplicates whose labels disagree."""
        samples = self.dataset.samples
        return [pair for pair in self.duplicates if samples[pair.a].label != samples[pair.b].label]

    def deal(self, rows: Indices, shares: Sequence[float], seed: Seed) -> list[Indices]:
        groups = [self.groups[row] for row in rows]
        part = partition(groups, self.labels[rows].tolist(), shares, seed)
        return [rows[part == index] for index in range(len(shares))]

    def leaks(self, seen: Indices, test: Indices) -> list[str]:
        """For each test row: "copy" or "patient" if `seen` holds one of it or the same, else ""."""
        pictures, groups = set(self.originals[seen].tolist()), {self.groups[row] for row in seen}
        return [
            "copy"
            if self.originals[row] in pictures
            else "patient"
            if self.groups[row] in groups
            else ""
            for row in test.tolist()
        ]

    @cached_property
    def digest(self) -> str:
        """Of all that a result records of the data, which is more than its fingerprint holds."""
        sources = [sample.source for sample in self.dataset.samples]
        labelling = (self.classes, self.labels.tolist(), self.groups, self.originals.tolist())
        return digest(
            self.dataset.fingerprint, labelling, sources, self.notes(), self.dataset.skipped
        )

    def notes(self) -> list[str]:
        notes = [self.grouping, *self.dataset.notes]
        if conflicts := {self.originals[pair.a] for pair in self.conflicts()}:
            notes.append(
                f"Labels disagree among the copies of {counted(len(conflicts), 'picture')}."
            )
        return notes


@dataclass(frozen=True)
class Split:
    data: LabelledDataset
    folds: list[Fold]
    notes: list[str] = field(default_factory=list)
    """What a reader of any score on this split should know."""

    def __post_init__(self) -> None:
        if len(self.data.classes) < 2:
            name, only = self.data.dataset.name, self.data.classes[0]
            raise InputError(f"'{name}' has one class, {only}. Training needs two or more.")
        for fold in self.folds:
            _require_every_class(self.data, fold)

    @cached_property
    def fingerprint(self) -> str:
        arrays = [(*fold.parts().values(), *fold.combinations.values()) for fold in self.folds]
        parts, data = [[rows.tolist() for rows in fold] for fold in arrays], self.data
        return digest(
            data.dataset.fingerprint, data.classes, data.labels.tolist(), data.groups, parts
        )


def label_dataset(
    dataset: Dataset,
    classes: int | None = None,
    say: Callable[[str], None] = lambda message: None,
    only: Sequence[str] = (),
) -> LabelledDataset:
    class_of = _only(_class_of(dataset, classes), only)
    names = sorted(set(class_of.values()), key=str.casefold)
    if len(names) > MAX_CLASSES:
        raise InputError(
            f"'{dataset.name}' has {len(names):,} classes, above the limit of {MAX_CLASSES}. "
            f"The first are {', '.join(names[:3])}."
        )
    index = {label: names.index(name) for label, name in class_of.items()}
    labels = np.array([index.get(sample.label, -1) for sample in dataset.samples], dtype=np.intp)
    return LabelledDataset(dataset, names, labels, find_duplicates(dataset, say=say))


def _class_of(dataset: Dataset, classes: int | None) -> dict[str, str]:
    count = dataset.card.classes if classes is None else classes
    return class_of_label({s.label for s in dataset.samples}, count, partial=classes is None)


def _only(class_of: dict[str, str], wanted: Sequence[str]) -> dict[str, str]:
    for name in wanted:
        if meaning(name) not in map(meaning, class_of.values()):
            raise unknown("class", name, class_of.values())
    kept = set(map(meaning, wanted or class_of.values()))
    return {label: name for label, name in class_of.items() if meaning(name) in kept}


def _require_every_class(data: LabelledDataset, fold: Fold) -> None:
    for part, rows in fold.parts().items():
        for label in set(range(len(data.classes))) - set(data.labels[rows].tolist()):
            groups = Counter(data.groups[row] for row in np.flatnonzero(data.labels == label))
            raise InputError(
                f"The class '{data.classes[label]}' cannot be split: with "
                f"{counted(groups.total(), 'image')} in {counted(len(groups), 'group')} (patients "
                f"and their duplicates), none is left for the {part} part. "
                f"Add images or drop the class. {data.grouping}"
            )
