"""Per-image predictions: the record from which every score is computed."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.storage.csv_files import write_table
from harness.storage.sheets import unescape

Array = NDArray[Any]
_COLUMNS = ("path", "label", "predicted", "group", "fold", "source", "leak")


@dataclass(frozen=True)
class Predictions:
    classes: list[str]
    paths: Array
    labels: Array
    """Indices into `classes`, as is `predicted`."""
    predicted: Array
    groups: Array
    folds: Array
    sources: Array
    leaks: Array
    """Is "copy" or "patient" where training held a copy of the image, or the same patient."""
    probabilities: Array | None
    by_source: bool = False
    """Whether each fold is a hospital. AUCs are then taken within each, and averaged."""
    attributes: dict[str, Array] = field(default_factory=dict)
    """Other columns, by their headings. They are never stored."""

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def confusion(self) -> Array:
        return confusion_matrix(self.labels, self.predicted, len(self.classes))

    @cached_property
    def _grouping(self) -> tuple[Array, Array]:
        return np.unique(self.groups, return_inverse=True)

    @property
    def group_names(self) -> Array:
        return self._grouping[0]

    @property
    def group_index(self) -> Array:
        """Into `group_names`."""
        return self._grouping[1]

    def count_groups(self, chosen: Array) -> int:
        return int(np.count_nonzero(np.bincount(self.group_index[chosen])))

    @property
    def hospitals(self) -> list["Predictions"]:
        """The parts within which an AUC is taken: those that hold more than one class."""
        parts = [self]
        if self.by_source:
            parts = [self.where(self.folds == fold) for fold in np.unique(self.folds)]
        return [part for part in parts if part.labels.min() < part.labels.max()]

    @property
    def correct(self) -> Array:
        return self.labels == self.predicted

    def where(self, chosen: Array) -> "Predictions":
        attributes = {name: column[chosen] for name, column in self.attributes.items()}
        arrays = {name: column[chosen] for name, column in self._arrays().items()}
        return replace(self, attributes=attributes, **arrays)

    @classmethod
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        columns = [part._arrays() for part in parts]
        whole: dict[str, Any] = {n: np.concatenate([c[n] for c in columns]) for n in columns[0]}
        return replace(parts[0], attributes={}, **whole)

    def columns(self) -> dict[str, Array]:
        """As they are stored, by their headings."""
        assert self.probabilities is not None
        names = np.array(self.classes)
        identity = (self.paths, names[self.labels], names[self.predicted], self.groups, self.folds)
        headings = [*_COLUMNS, *(f"p_{name}" for name in self.classes)]
        values = (*identity, self.sources, self.leaks, *self.probabilities.T)
        return dict(zip(headings, values, strict=True))

    def to_csv(self) -> str:
        columns = self.columns()
        return write_table(list(columns), zip(*(c.tolist() for c in columns.values()), strict=True))

    @classmethod
    def from_csv(cls, text: str) -> "Predictions":
        """Read what `to_csv` wrote. For other people's files, see `harness.scoring.foreign`."""
        header, *rows = csv.reader(io.StringIO(text))
        classes = [heading.removeprefix("p_") for heading in header[len(_COLUMNS) :]]
        index = {name: place for place, name in enumerate(classes)}
        columns: list[Sequence[str]] = list(zip(*rows, strict=True))
        if "'" in text:
            columns = [[unescape(cell) for cell in column] for column in columns]
        paths, labels, predicted, groups, folds, sources, leaks, *probabilities = columns
        return cls(
            classes,
            np.array(paths, dtype=object),
            np.array([index[name] for name in labels]),
            np.array([index[name] for name in predicted]),
            np.array(groups),
            np.array(folds, dtype=np.intp),
            np.array(sources),
            np.array(leaks),
            np.array(probabilities, dtype=np.float64).T,
        )

    def _arrays(self) -> dict[str, Any]:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


def confusion_matrix(labels: Array, predicted: Array, classes: int) -> Array:
    """Rows are the true classes."""
    return np.bincount(labels * classes + predicted, minlength=classes**2).reshape(classes, classes)


def rounded(probabilities: Array) -> Array:
    """To the six significant digits that are stored."""
    return np.char.mod("%.6g", probabilities).astype(np.float64)
