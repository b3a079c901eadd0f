"""What every layout reader returns."""

from dataclasses import dataclass, field

import msgspec

from harness.common.errors import InputError
from harness.data.cards import Card
from harness.data.choices import Choices

MAX_IMAGES = 500_000
UNLABELLED = "unlabelled"
FOLDER_NAMES, FILE_NAMES, TAGS = "folder names", "file names", "DICOM tags"
INFERRED = (FOLDER_NAMES, FILE_NAMES, TAGS)
"""Where a patient comes from if no table lists one."""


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
    patient_from: str = ""
    """Where its patient's id was found, in words."""
    tagged_patient: str = ""
    """A second id of its patient, from its DICOM tags."""
    other_mask: str = ""
    """The other lung's, where each has a file of its own."""

    @property
    def mask_files(self) -> list[str]:
        return list(filter(None, (self.mask, self.other_mask)))

    @property
    def columns(self) -> dict[str, str]:
        """Its attributes, and its source if it has one."""
        return self.attributes | ({"source": self.source} if self.source else {})

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


@dataclass
class Listing:
    samples: list[Sample] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    """Listed files that cannot be found, each with the reason."""
    notes: list[str] = field(default_factory=list)
    absent: list[Sample] = field(default_factory=list)
    """The rows of those files, with their paths as written."""
    in_several_parts: list[str] = field(default_factory=list)
    """Files that are listed in two parts of the official split."""
    passed_over: dict[str, list[str]] = field(default_factory=dict)
    """Files that are no samples, though they may be masks, by the reason."""
    chosen: Choices = field(default_factory=Choices)
    """Those of the user's choices that it took up."""
    card: Card | None = None
    """The card whose table it turned out to be."""

    def add(self, listed: Sample, file: str | Exception) -> None:
        """`file` is where its image was found, or why it was not."""
        if isinstance(file, str):
            self.samples.append(msgspec.structs.replace(listed, path=file))
        else:
            self.absent.append(listed)
            self.missing.append(f"{listed.path}: {file}")


def check_count(count: int, where: object) -> None:
    if count > MAX_IMAGES:
        raise InputError(f"{where} holds more than the limit of {MAX_IMAGES:,} images.")
