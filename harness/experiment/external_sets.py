"""Other data sets to score a fitted model on."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from harness.common.class_names import (
    BACTERIAL,
    KNOWN_NOT_COVID,
    NON_COVID,
    PNEUMONIA,
    VIRAL,
    meaning,
)
from harness.common.errors import InputError
from harness.data.copies.duplicates import find_duplicates
from harness.data.dataset import Dataset
from harness.data.shared_patients import Cohort, shared_patients
from harness.data.split import Indices, LabelledDataset, Split

SEPARATE_IDS = "If equal ids in the two sets are different people, add --separate-ids."


@dataclass(frozen=True)
class ExternalSet:
    data: LabelledDataset
    """Labelled with the model's classes; images that cannot be used are left out."""
    duplicates_dropped: int
    patients_dropped: int
    """Other images of patients that the model has seen."""
    unmatched_dropped: int


@dataclass(frozen=True)
class Seen:
    """The rows of a data set that a model was trained or validated on."""

    data: LabelledDataset
    rows: Indices
    digests: Collection[str] = ()
    """Of what it has seen, for images that the data set may since have lost."""


def external_set(other: Dataset, split: Split, separate_ids: bool) -> ExternalSet:
    """`other` without the pictures and patients of the first fold's training, or other classes."""
    fold = split.folds[0]
    seen = Seen(split.data, np.r_[fold.train, fold.val])
    return unseen_part(other, split.data.classes, seen, separate_ids)


def unseen_part(
    other: Dataset, classes: list[str], seen: Seen | Collection[str], separate_ids: bool
) -> ExternalSet:
    """`seen` may be only digests of files and pictures, which find exact copies alone."""
    matched = {name: match_class(name, classes) for name in {s.label for s in other.samples}}
    indices: Indices = np.array([matched[sample.label] for sample in other.samples], dtype=np.intp)
    whole = LabelledDataset(other, classes, indices, find_duplicates(other))
    exact = rows_among(other, seen.digests if isinstance(seen, Seen) else seen)
    leaks = np.array(whole.leaks(exact, np.arange(len(indices))))
    if isinstance(seen, Seen):
        found = _leaks(whole, seen.data, seen.rows, separate_ids)
        leaks = np.where((leaks == "copy") | (found == ""), leaks, found)
    copies, patients = (int((leaks[whole.rows] == kind).sum()) for kind in ("copy", "patient"))
    unmatched, data = (
        int((indices < 0).sum()),
        replace(whole, labels=np.where(leaks == "", indices, -1)),
    )
    if not len(data.rows):
        raise InputError(
            f"'{other.name}' has nothing to score: {copies:,} of its images duplicate the training "
            f"data, {patients:,} more are of its patients, and {unmatched:,} are in none of the "
            f"classes {', '.join(classes)}." + (f" {SEPARATE_IDS}" if patients else "")
        )
    return ExternalSet(data, copies, patients, unmatched)


def rows_among(dataset: Dataset, digests: Collection[str]) -> Indices:
    """Those whose file or picture has one of these digests."""
    known = set(digests)
    return np.flatnonzero([f.digest in known or f.picture in known for f in dataset.files])


def _leaks(
    other: LabelledDataset, own: LabelledDataset, seen: Indices, separate_ids: bool
) -> NDArray[np.str_]:
    """For each row of `other`: "copy" or "patient" if `seen` holds one or the same, else ""."""
    pairs = [pair[:2] for pair in find_duplicates(other.dataset, own.dataset)]
    kinds = own.leaks(seen, np.arange(len(own.labels)))
    cohorts = (Cohort(each.dataset.samples, each.dataset.card) for each in (other, own))
    shared = shared_patients(next(cohorts), next(cohorts), pairs, separate_ids)
    copied = {other.originals[a] for a, b in pairs if kinds[b] == "copy"}
    known = {other.groups[a] for a, b in pairs if kinds[b]}
    known |= {other.groups[a] for a, rows in shared if any(kinds[b] for b in rows)}
    return np.array(
        [
            "copy" if original in copied else "patient" if group in known else ""
            for original, group in zip(other.originals, other.groups, strict=True)
        ]
    )


def match_class(label: str, classes: list[str]) -> int:
    """The class that means the same as `label`, or else includes it; -1 if there is none."""
    meanings, own = [meaning(name) for name in classes], meaning(label)
    fitting = [own, PNEUMONIA] if own in (BACTERIAL, VIRAL) else [own]
    if own in KNOWN_NOT_COVID:
        fitting.append(NON_COVID)
    return next((meanings.index(name) for name in fitting if name in meanings), -1)
