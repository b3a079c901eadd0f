"""Data set cards: TOML files that say where a set comes from and how it is laid out."""

from collections.abc import Iterable
from functools import cache

import msgspec

from harness.common.class_names import squash
from harness.common.errors import InputError
from harness.storage.folders import shipped


class _Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class _Layout(_Section, tag_field="reader", frozen=True, kw_only=True):
    pass


class Folders(_Layout, tag="folders", frozen=True, kw_only=True):
    """Class folders, with or without train, val and test folders."""

    details: str = ""
    """A table that gives the images attributes."""


class Names(_Layout, tag="names", frozen=True, kw_only=True):
    """Images in any folders, with their classes from `label_in_name`."""

    facts: dict[str, str] = {}
    """Each attribute is the first group of this expression in a .txt file of the image's name."""


class Lists(_Layout, tag="lists", frozen=True, kw_only=True):
    """Text files of `patient file label [source]` rows."""

    files: dict[str, str]
    """The list of each part."""


class ImageTable(_Layout, tag="table", frozen=True, kw_only=True):
    """A table with one row per image."""

    file: str
    columns: dict[str, str] = {}
    """The heading of each of path, label, patient, split and source."""
    folder: str = ""
    label: str = ""
    """The label of all images, where there is no such column."""
    where: dict[str, list[str]] = {}
    """Only rows with one of these values in each of these columns."""
    recognised_by: list[str] = []
    """A table with all these headings is this one, under whatever name it is given."""


class Ingredient(_Section, frozen=True, kw_only=True):
    card: str
    take: dict[str, int]
    """How many images of each class."""


class Mixture(_Layout, tag="mixture", frozen=True, kw_only=True):
    """Images drawn from other cards."""

    parts: list[Ingredient]


class Phantoms(_Layout, tag="phantoms", frozen=True, kw_only=True):
    """Generated images."""

    patients: dict[str, int]
    size: int
    seed: int


class Patients(_Section, frozen=True, kw_only=True):
    """Where patient ids come from, if not from a column or a name as it stands."""

    in_id: str = ""
    """A regular expression that cuts a listed id down to its first group."""
    table: ImageTable | None = None
    """A table to look file names up in."""
    in_names: bool = False
    """Whether the files' names hold ids, in a pattern that the harness knows."""
    runs_of: int = 0
    """Stand-in patients: blocks of this many consecutive file numbers in a class."""
    caveat: str = ""


class Download(_Section, frozen=True, kw_only=True):
    kaggle: str = ""
    url: str = ""
    sha256: str = ""
    bytes: int = 0
    """Checked where no checksum is known."""


class Card(_Section, frozen=True, kw_only=True):
    title: str
    layout: Folders | Names | Lists | ImageTable | Mixture | Phantoms = Folders()
    credit: str = ""
    licence: str = ""
    size: str = ""
    downloads: list[Download] = []
    skip: list[str] = []
    """Folders that hold no data, as the ends of their paths."""
    labels: dict[str, str] = {}
    """Regular expressions on the set's own labels, and the class of each; "" drops the image."""
    label_in_name: dict[str, str] = {}
    """Regular expressions on the file's name that give a finer class."""
    source_in_name: dict[str, str] = {}
    """Regular expressions on the file's name that give its source."""
    source_in_url: bool = False
    """Whether an image's source is the web site in its column `url`."""
    only_with_masks: bool = False
    """Whether images without a lung mask are left out, where their source has masks."""
    discover_classes: bool = False
    """Whether the class folders, whatever they are, get their standard names."""
    classes: int | None = None
    """The default number of classes, where it is not the number of labels."""
    counts: dict[str, int] = {}
    images: int = 0
    """The total, where the counts of the classes are not known."""
    patients: Patients = Patients()
    duplicate_similarity: float | None = None
    confounds: list[str] = []
    external: list[str] = []
    """The sets that an audit suggests testing transfer on."""
    default: bool = False
    """Whether an audit suggests this set where a paper's own has no card."""
    synthetic: bool = False
    pretrained: bool = True

    @property
    def total(self) -> int:
        return self.images or sum(self.counts.values())


@cache
def card_names() -> list[str]:
    return sorted(path.stem for path in shipped("datasets").glob("*.toml"))


def card_of_table(header: Iterable[str]) -> Card | None:
    headings = set(map(squash, header))
    for card in map(load_card, card_names()):
        signs = getattr(card.layout, "recognised_by", [])
        if signs and headings.issuperset(map(squash, signs)):
            return card
    return None


@cache
def load_card(name: str) -> Card:
    path = shipped("datasets") / f"{name}.toml"
    try:
        return msgspec.toml.decode(path.read_bytes(), type=Card)
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: {error}.") from None
