"""What two lists, tables or folders share: files, patients and copies. The images may be absent."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import msgspec

from harness.common.class_names import folded
from harness.common.errors import InputError
from harness.common.ids import patient_key
from harness.data.choices import Choices, require_taken
from harness.data.copies.duplicates import find_duplicates
from harness.data.dataset import Dataset, read_listed, steps_to_obtain
from harness.data.listing import list_samples
from harness.data.locations import Location
from harness.data.patients import exported_from, identify_patients
from harness.data.samples import Sample
from harness.data.shared_patients import Cohort, shared_patients


class Finding(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: Literal["file", "copy", "patient"]
    a: list[str]
    b: list[str]
    """The images in each set."""
    patient: str = ""
    similarity: float | None = None


class SetSize(msgspec.Struct, frozen=True):
    name: str
    images: int
    at_hand: int
    """Only these could be compared by their pixels."""
    with_patient: int


class OverlapReport(msgspec.Struct, frozen=True):
    sets: list[SetSize]
    findings: list[Finding]


@dataclass(frozen=True)
class _Side:
    location: Location
    dataset: Dataset | None
    samples: list[Sample]
    """Those of `dataset` first, and then those whose images are absent."""
    chosen: Choices

    @property
    def at_hand(self) -> int:
        return len(self.dataset.samples) if self.dataset else 0


def find_overlap(
    first: Location, second: Location, patient_from: str, separate_ids: bool
) -> OverlapReport:
    choices = Choices(patient_from=patient_from, needs_classes=False)
    one, other = _read(first, choices), _read(second, choices)
    offered = (
        name for side in (one, other) for sample in side.samples for name in sample.attributes
    )
    require_taken(choices, [one.chosen, other.chosen], offered)

    files = set(_same_files(one, other))
    pairs = find_duplicates(one.dataset, other.dataset) if one.dataset and other.dataset else []
    copies = dict.fromkeys(_same_exports(one, other)) | {(a, b): value for a, b, value in pairs}
    findings = [Finding("file", [one.samples[a].path], [other.samples[b].path]) for a, b in files]
    findings += [
        Finding("copy", [one.samples[a].path], [other.samples[b].path], similarity=similarity)
        for (a, b), similarity in copies.items()
        if (a, b) not in files
    ]
    findings += _patients(one, other, [*files, *copies], separate_ids)
    findings.sort(key=lambda each: (("file", "copy", "patient").index(each.kind), each.a, each.b))
    sizes = [
        SetSize(
            side.location.name,
            len(side.samples),
            side.at_hand,
            sum(bool(s.patient) for s in side.samples),
        )
        for side in (one, other)
    ]
    return OverlapReport(sizes, findings)


def _read(location: Location, choices: Choices) -> _Side:
    if not location.is_present():
        raise InputError(
            f"'{location.name}' is not in {location.root}.\n{steps_to_obtain(location)}"
        )
    listing = list_samples(location.root, location.card, choices)
    if not listing.samples and not listing.absent:
        raise InputError(f"'{location.name}' lists no images.")
    dataset = read_listed(location, listing, True, choices) if listing.samples else None
    read = dataset.samples if dataset else []
    paths = {sample.path for sample in read}
    rest = list(
        {s.path: s for s in (*listing.samples, *listing.absent) if s.path not in paths}.values()
    )
    rest, _ = identify_patients(rest, [""] * len(rest), location, listing.chosen, choices)
    return _Side(location, dataset, [*read, *rest], listing.chosen)


def _same_files(one: _Side, other: _Side) -> Iterator[tuple[int, int]]:
    """By their bytes where both are at hand, and otherwise where one path ends as the other."""
    if one.dataset and other.dataset:
        yield from _linked(one.dataset.digests, other.dataset.digests)
    turned = ((a, b) for b, a in _ending_alike(other, one))
    for a, b in (*_ending_alike(one, other), *turned):
        if a >= one.at_hand or b >= other.at_hand:
            yield a, b


def _ending_alike(longer: _Side, shorter: _Side) -> Iterator[tuple[int, int]]:
    def names(sample: Sample) -> tuple[str, ...]:
        return tuple(folded(sample.path).replace("\\", "/").removeprefix("./").split("/"))

    places = {names(sample): row for row, sample in enumerate(shorter.samples)}
    for row, own in enumerate(map(names, longer.samples)):
        yield from ((row, places[own[n:]]) for n in range(len(own)) if own[n:] in places)


def _same_exports(one: _Side, other: _Side) -> Iterator[tuple[int, int]]:
    """Without the pixels, names that were exported from one picture still show a copy."""
    ours, theirs = ([exported_from(s.name) for s in side.samples] for side in (one, other))
    return ((a, b) for a, b in _linked(ours, theirs) if a >= one.at_hand or b >= other.at_hand)


def _linked(ours: list[str], theirs: list[str]) -> Iterator[tuple[int, int]]:
    """Rows with equal keys: each with the other side's first, which is enough to list them all."""
    firsts = [
        {key: row for row, key in reversed(list(enumerate(keys))) if key} for keys in (ours, theirs)
    ]
    yield from ((row, firsts[1][key]) for row, key in enumerate(ours) if key in firsts[1])
    yield from ((firsts[0][key], row) for row, key in enumerate(theirs) if key in firsts[0])


def _patients(
    one: _Side, other: _Side, copies: list[tuple[int, int]], separate_ids: bool
) -> Iterator[Finding]:
    cohorts = [Cohort(side.samples, side.location.card) for side in (one, other)]
    shared = defaultdict[str, tuple[list[int], set[int]]](lambda: ([], set()))
    for row, theirs in shared_patients(cohorts[0], cohorts[1], copies, separate_ids):
        own, others = shared[patient_key(one.samples[row].patient) or one.samples[row].path]
        own.append(row)
        others.update(theirs)
    for own, others in shared.values():
        a, b = (
            sorted(one.samples[r].path for r in own),
            sorted(other.samples[r].path for r in others),
        )
        yield Finding("patient", a, b, one.samples[own[0]].patient)
