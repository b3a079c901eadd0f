"""A data set that has been listed, read and found to be whole."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from harness.common.errors import InputError, bullet_list, counted
from harness.data.cards import Card
from harness.data.images import Pixels
from harness.data.listing import list_samples
from harness.data.locations import Location
from harness.data.pixels import pixel_file
from harness.data.samples import Sample
from harness.data.scan import THUMBNAIL, ImageFile, scan
from harness.storage.digests import digest


@dataclass
class Dataset:
    """Samples are in the order of their files' digests, which says nothing of class or name."""

    location: Location
    samples: list[Sample]
    files: list[ImageFile]
    notes: list[str]
    """What a reader of any score on this data should know."""
    skipped: list[str]
    _pixel_files: dict[int, Path] = field(default_factory=dict)
    _fresh_thumbnails: dict[str, Pixels] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.location.name

    @property
    def root(self) -> Path:
        return self.location.root

    @property
    def card(self) -> Card:
        return self.location.card

    @cached_property
    def digests(self) -> list[str]:
        return [file.digest for file in self.files]

    @cached_property
    def fingerprint(self) -> str:
        listed = [(s.path, s.label, s.patient.casefold(), s.split) for s in self.samples]
        return digest(self.digests, listed)

    def pixel_file(self, size: int) -> Path:
        if size not in self._pixel_files:
            paths = [sample.path for sample in self.samples]
            decoded = self._fresh_thumbnails if size == THUMBNAIL else {}
            self._pixel_files[size] = pixel_file(self.root, paths, self.digests, size, decoded)
            decoded.clear()
        return self._pixel_files[size]

    def pixels(self, size: int) -> Pixels:
        return np.load(self.pixel_file(size), mmap_mode="r")


def load_dataset(location: Location, skip_unreadable: bool = False) -> Dataset:
    for part in location.parts():
        if not part.is_present():
            raise InputError(f"'{part.name}' is not in {part.root}.\n{steps_to_obtain(part)}")
    listing = list_samples(location.root, location.card)
    scanned = scan(location.root, [sample.path for sample in listing.samples])
    skipped = listing.missing + scanned.unreadable
    if skipped and not skip_unreadable:
        raise InputError(
            f"{counted(len(skipped), 'file')} of '{location.name}' cannot be used:"
            f"{bullet_list(skipped)}\nMend them, or pass --skip-unreadable to go on without them."
            + (
                f"\n{steps_to_obtain(location)}"
                if listing.missing and location.card.downloads
                else ""
            )
        )

    files = scanned.files
    samples = [_with_tags(each, files[each.path]) for each in listing.samples if each.path in files]
    if not samples:
        raise InputError(
            f"No labelled images in {location.root}. Expected a folder for each class, "
            "or a manifest CSV with the columns path and label."
        )
    samples.sort(key=lambda sample: (files[sample.path].digest, sample.label, sample.path))
    ordered_files = [files[sample.path] for sample in samples]
    notes = [
        *differences_from_card(samples, location.card),
        *_size_notes(ordered_files),
        *listing.notes,
        *([f"Skipped: {counted(len(skipped), 'missing or unreadable file')}."] if skipped else []),
        *_patient_notes(samples, location.card),
        *location.card.confounds,
    ]
    return Dataset(
        location, samples, ordered_files, notes, skipped, _fresh_thumbnails=scanned.thumbnails
    )


def _with_tags(sample: Sample, file: ImageFile) -> Sample:
    """What a DICOM file says fills in what the table does not."""
    attributes = file.attributes | sample.attributes
    return replace(sample, patient=sample.patient or file.patient, attributes=attributes)


def steps_to_obtain(location: Location) -> str:
    links = [
        f"https://www.kaggle.com/datasets/{item.kaggle}" if item.kaggle else item.url
        for item in location.card.downloads
    ]
    return (
        f"`harness data get {location.name}` downloads it. To do that by hand, download these and "
        f"unpack them, as they are, into {location.root}:{bullet_list(links)}\n"
        "If you have it already, set HARNESS_DATA or --data-dir to the folder above "
        f"{location.name}/."
    )


def differences_from_card(samples: list[Sample], card: Card) -> list[str]:
    counts = Counter(sample.label for sample in samples)
    differences = [
        f"{label} {counts[label]:,} of {card.counts.get(label, 0):,}"
        if counts[label]
        else f"no {label}"
        for label in sorted({*counts, *card.counts})
        if card.counts and counts[label] != card.counts.get(label)
    ]
    if not differences and card.total in (0, len(samples)):
        return []
    detail = f" ({'; '.join(differences)})" if differences else ""
    return [
        "This copy differs from the published set: "
        f"{len(samples):,} of {card.total:,} images{detail}."
    ]


def _size_notes(files: list[ImageFile]) -> list[str]:
    longest = max(max(file.width, file.height) for file in files)
    return [f"No image in this copy is larger than {longest} px."] if longest < 512 else []


def _patient_notes(samples: list[Sample], card: Card) -> list[str]:
    notes = [card.patients.caveat] if card.patients.caveat else []
    unknown = sum(not sample.patient for sample in samples)
    if unknown == len(samples):
        return ["No patient ids: a split by group is free of duplicates only."]
    if unknown:
        notes.append(
            f"No patient id for {counted(unknown, 'image')}: only their copies are grouped."
        )
    return notes
