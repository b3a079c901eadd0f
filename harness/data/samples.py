"""What every layout reader returns."""

from dataclasses import dataclass, field

import msgspec

from harness.common.errors import InputError

MAX_IMAGES = 500_000
PART_NAMES = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "dev": "val",
    "test": "test",
    "testing": "test",
}


class Sample(msgspec.Struct, frozen=True):
    path: str
    """Relative to the data folder, with forward slashes."""
    label: str
    patient: str = ""
    split: str = ""
    """The part that the data set itself puts it in, if any."""
    source: str = ""
    attributes: dict[str, str] = {}
    """Its `age`, `sex` and `view`, and any other column of its table, as written."""
    mask: str = ""
    """The file of its lung mask, as a path like its own, if the data has one."""


@dataclass
class Listing:
    samples: list[Sample] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    """Listed files that cannot be found, each with the reason."""
    notes: list[str] = field(default_factory=list)


def check_count(count: int, where: object) -> None:
    if count > MAX_IMAGES:
        raise InputError(f"{where} holds more than the limit of {MAX_IMAGES:,} images.")
