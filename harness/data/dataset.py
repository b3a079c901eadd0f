"""A data set that has been listed, read and found to be whole."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from harness.common.errors import InputError, bullet_list, counted
from harness.common.threads import map_in_threads
from harness.data.cards import Card
from harness.data.choices import NO_CHOICES, Choices, require_taken
from harness.data.depth import Pixels
from harness.data.listing import list_samples
from harness.data.locations import Location
from harness.data.patients import identify_patients
from harness.data.pixels import decode_again, pixel_file
from harness.data.samples import Listing, Sample
from harness.data.scan import THUMBNAIL, ImageFile, scan, thumbnail_shelf
from harness.data.tree import name_digests
from harness.storage.digests import digest, file_digest
from harness.storage.shelf import Records


@dataclass
class Dataset:
    """Samples are in the order of a digest of their names, which says nothing of their class."""

    location: Location
    samples: list[Sample]
    files: list[ImageFile]
    name_digests: list[str]
    """What splits go by: no change of format, compression, tags or outer folders alters them."""
    notes: list[str]
    """What a reader of any score on this data should know."""
    skipped: list[str]
    chosen: Choices
    """Those of the user's choices that it took up."""
    in_several_parts: list[str]
    _pixel_files: dict[int, Path] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The same images under other labels are another data set."""
        return "-".join(filter(None, (self.location.name, self.chosen.label_from)))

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
    def mask_digests(self) -> list[list[str]]:
        return [[file_digest(self.root / path) for path in s.mask_files] for s in self.samples]

    @cached_property
    def fingerprint(self) -> str:
        rows = sorted(zip(self.digests, self.samples, strict=True), key=_by_content)
        listed = [(s.path, s.label, s.patient.casefold(), s.split) for _, s in rows]
        return digest(sorted(self.digests), listed)

    @cached_property
    def thumbnails(self) -> Records:
        pictures = [file.picture for file in self.files]
        return thumbnail_shelf(self.root).get(pictures, lambda row: self.decode(row, THUMBNAIL))

    def decode(self, row: int, size: int) -> Pixels:
        return decode_again(self.root / self.samples[row].path, self.files[row], size)

    def pixel_file(self, size: int) -> Path:
        def images() -> Iterable[Pixels]:
            rows = range(len(self.samples))
            if size == THUMBNAIL:
                return map(self.thumbnails.__getitem__, rows)
            return map_in_threads(lambda row: self.decode(row, size), rows)

        if size not in self._pixel_files:
            self._pixel_files[size] = pixel_file(self.digests, size, images)
        return self._pixel_files[size]

    def pixels(self, size: int) -> Pixels:
        return np.load(self.pixel_file(size), mmap_mode="r")


def load_datasets(
    locations: Sequence[Location], skip_unreadable: bool, choices: Choices
) -> list[Dataset]:
    """The sets of one command. Each choice must be taken up by at least one."""
    datasets = [load_dataset(location, skip_unreadable, choices) for location in locations]
    names = (n for each in datasets for s in each.samples for n in (s.label, *s.attributes))
    require_taken(choices, [dataset.chosen for dataset in datasets], names)
    return datasets


def load_dataset(
    location: Location, skip_unreadable: bool = False, choices: Choices = NO_CHOICES
) -> Dataset:
    for part in location.parts():
        if not part.is_present():
            raise InputError(f"'{part.name}' is not in {part.root}.\n{steps_to_obtain(part)}")
    listing = list_samples(location.root, location.card, choices)
    return read_listed(location, listing, skip_unreadable, choices)


def read_listed(
    location: Location, listing: Listing, skip_unreadable: bool, choices: Choices
) -> Dataset:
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
    samples = [
        replace(each, attributes=files[each.path].attributes | each.attributes)
        for each in listing.samples
        if each.path in files
    ]
    if not samples:
        raise InputError(
            f"No labelled images in {location.root}. Expected a folder for each class, "
            "or a table with the columns path and label."
        )
    tags = [files[sample.path].patient for sample in samples]
    samples, patient_notes = identify_patients(samples, tags, location, listing.chosen, choices)
    names = name_digests([sample.path for sample in samples])
    samples.sort(key=lambda sample: names[sample.path])
    ordered_files = [files[sample.path] for sample in samples]
    notes = [
        *differences_from_card(samples, location.card),
        *_size_notes(ordered_files),
        *listing.notes,
        *([f"Skipped: {counted(len(skipped), 'missing or unreadable file')}."] if skipped else []),
        *patient_notes,
        *filter(None, [location.card.patients.caveat]),
        *location.card.confounds,
    ]
    digests = sorted(names.values())
    return Dataset(
        location,
        samples,
        ordered_files,
        digests,
        notes,
        skipped,
        listing.chosen,
        listing.in_several_parts,
    )


def _by_content(row: tuple[str, Sample]) -> tuple[str, str, str]:
    return row[0], row[1].label, row[1].path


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
