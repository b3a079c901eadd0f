"""Groups: the images of one patient, and all their copies."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from harness.common.disjoint_sets import DisjointSets
from harness.common.errors import counted
from harness.common.ids import patient_key
from harness.data.copies.duplicates import Pair
from harness.data.dataset import Dataset
from harness.data.patients import exported_from, placeholder, surely_named_patient
from harness.data.samples import INFERRED, Sample

BY_IMAGE = (
    "No patient is known, so this data is split by image, and one patient may be in both "
    "training and test. Only copies of one picture are kept together."
)


def originals(dataset: Dataset, duplicates: Iterable[Pair]) -> list[int]:
    """For each row, the first that shows the same picture, by its pixels or its name."""
    copies = DisjointSets(len(dataset.samples), (pair[:2] for pair in duplicates))
    stems = [exported_from(sample.name) for sample in dataset.samples]
    common = placeholder(stems, dataset.samples)
    _join_equals(copies, ((row, stem) for row, stem in enumerate(stems) if stem != common))
    return copies.leaders()


def group_names(dataset: Dataset, originals: Sequence[int]) -> list[str]:
    """Each sample's group. It is named by a digest of a file's name, never of a patient's id."""
    groups = DisjointSets(len(originals), enumerate(originals))
    _join_equals(groups, _patient_keys(dataset.samples))
    return ["g" + dataset.name_digests[leader][:12] for leader in groups.leaders()]


def describe_grouping(samples: Sequence[Sample], groups: Sequence[str]) -> str:
    origins = Counter(sample.patient_from for sample in samples if sample.patient)
    if not origins:
        return BY_IMAGE
    patients = len({patient_key(sample.patient) for sample in samples} - {""})
    sentence = (
        f"Grouped by patient, from {' and '.join(sorted(origins))}, and by copy: "
        f"{counted(patients, 'patient')}, {counted(len(set(groups)), 'group')}."
    )
    if unknown := len(samples) - origins.total():
        sentence += f" Split by image, since no patient is known: {counted(unknown, 'image')}."
    return sentence


def _patient_keys(samples: Sequence[Sample]) -> Iterator[tuple[int, str]]:
    for row, sample in enumerate(samples):
        yield row, patient_key(sample.patient)
        if sample.patient_from in INFERRED:  # A table has the last word.
            yield row, patient_key(sample.tagged_patient)
            yield row, patient_key(surely_named_patient(sample.name))


def _join_equals(sets: DisjointSets, keys: Iterable[tuple[int, str]]) -> None:
    first: dict[str, int] = {}
    for row, key in keys:
        if key:
            sets.join(row, first.setdefault(key, row))
