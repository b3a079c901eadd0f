"""Other data sets to score a fitted model on."""

from dataclasses import dataclass

import numpy as np

from harness.common.class_names import (
    BACTERIAL,
    KNOWN_NOT_COVID,
    NON_COVID,
    PNEUMONIA,
    VIRAL,
    meaning,
)
from harness.common.errors import InputError
from harness.data.dataset import Dataset
from harness.data.duplicates import find_duplicates
from harness.data.groups import group_names
from harness.data.split import Indices, LabelledDataset, Split


@dataclass(frozen=True)
class ExternalSet:
    data: LabelledDataset
    """Labelled with the model's classes; images that cannot be used are left out."""
    duplicates_dropped: int
    unmatched_dropped: int


def external_set(other: Dataset, split: Split) -> ExternalSet:
    """`other` without the images that the first fold has seen, or whose class the model lacks."""
    own, fold = split.data, split.folds[0]
    matched = {name: _match(name, own.classes) for name in {s.label for s in other.samples}}
    indices: Indices = np.array([matched[sample.label] for sample in other.samples], dtype=np.intp)
    unmatched = int((indices < 0).sum())

    seen = {*fold.train.tolist(), *fold.val.tolist()}
    copies = {pair.a for pair in find_duplicates(other, own.dataset) if pair.b in seen}
    dropped = [row for row in copies if indices[row] >= 0]
    indices[dropped] = -1
    if (indices < 0).all():
        raise InputError(
            f"'{other.name}' has nothing to score: {len(dropped):,} of its images duplicate the "
            f"training data, and {unmatched:,} are in none of the classes {', '.join(own.classes)}."
        )
    duplicates = find_duplicates(other)
    data = LabelledDataset(other, own.classes, indices, group_names(other, duplicates), duplicates)
    return ExternalSet(data, len(dropped), unmatched)


def _match(label: str, classes: list[str]) -> int:
    """The class that means the same as `label`, or else includes it; -1 if there is none."""
    meanings, own = [meaning(name) for name in classes], meaning(label)
    fitting = [own, PNEUMONIA] if own in (BACTERIAL, VIRAL) else [own]
    if own in KNOWN_NOT_COVID:
        fitting.append(NON_COVID)
    return next((meanings.index(name) for name in fitting if name in meanings), -1)
