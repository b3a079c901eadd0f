"""Groups: the images of one patient, and all their near-duplicates."""

from collections.abc import Iterable

from harness.data.dataset import Dataset
from harness.data.duplicates import Pair


def group_names(dataset: Dataset, duplicates: Iterable[Pair]) -> list[str]:
    """Each sample's group, named after a file's digest so that no patient id is published."""
    leader = list(range(len(dataset.samples)))

    def find(row: int) -> int:
        while leader[row] != row:
            leader[row] = row = leader[leader[row]]
        return row

    def join(one: int, other: int) -> None:
        low, high = sorted((find(one), find(other)))
        leader[high] = low

    first_of_patient: dict[str, int] = {}
    first_of_file: dict[str, int] = {}
    for row, sample in enumerate(dataset.samples):
        join(row, first_of_file.setdefault(dataset.digests[row], row))
        if sample.patient:
            join(row, first_of_patient.setdefault(sample.patient.casefold(), row))
    for pair in duplicates:
        join(pair.a, pair.b)
    return ["g" + dataset.digests[find(row)][:12] for row in range(len(leader))]
