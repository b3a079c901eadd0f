"""Other data sets to score a fitted model on."""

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


def external_set(other: Dataset, split: Split, separate_ids: bool) -> ExternalSet:
    """`other` without the pictures and patients of the first fold's training, or other classes."""
    own, fold = split.data, split.folds[0]
    matched = {name: _match(name, own.classes) for name in {s.label for s in other.samples}}
    indices: Indices = np.array([matched[sample.label] for sample in other.samples], dtype=np.intp)
    whole = LabelledDataset(other, own.classes, indices, find_duplicates(other))
    leaks = _leaks(whole, own, np.r_[fold.train, fold.val], separate_ids)
    copies, patients = (int((leaks[whole.rows] == kind).sum()) for kind in ("copy", "patient"))
    unmatched, data = (
        int((indices < 0).sum()),
        replace(whole, labels=np.where(leaks == "", indices, -1)),
    )
    if not len(data.rows):
        raise InputError(
            f"'{other.name}' has nothing to score: {copies:,} of its images duplicate the training "
            f"data, {patients:,} more are of its patients, and {unmatched:,} are in none of the "
            f"classes {', '.join(own.classes)}." + (f" {SEPARATE_IDS}" if patients else "")
        )
    return ExternalSet(data, copies, patients, unmatched)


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


def _match(label: str, classes: list[str]) -> int:
    """The class that means the same as `label`, or else includes it; -1 if there is none."""
    meanings, own = [meaning(name) for name in classes], meaning(label)
    fitting = [own, PNEUMONIA] if own in (BACTERIAL, VIRAL) else [own]
    if own in KNOWN_NOT_COVID:
        fitting.append(NON_COVID)
    return next((meanings.index(name) for name in fitting if name in meanings), -1)
