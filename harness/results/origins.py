"""Where a result's data lies, which tells two data sets of one name apart."""

import os
from pathlib import Path

import msgspec

from harness.data.dataset import Dataset
from harness.data.listing import MANIFEST
from harness.data.locations import Location, locate
from harness.storage.folders import data_dir


class Origin(msgspec.Struct, frozen=True, omit_defaults=True):
    card: str = ""
    path: str = ""
    """A folder or manifest or, with `card`, a --data-dir; absolute, or relative to --out."""

    @classmethod
    def of(cls, dataset: Dataset, out: Path) -> "Origin":
        card, given = dataset.location.card_name, dataset.location.given_path
        if given is None:
            return cls(card)
        path = given.resolve()
        path = path.parent if path.name.lower() == MANIFEST else path
        # A project that holds its data can then move as a whole.
        is_near = not given.is_absolute() or path.is_relative_to(Path.cwd())
        return cls(card, os.path.relpath(path, out.resolve()) if is_near else str(path))

    def resolved(self, out: Path) -> Path:
        """The same for all ways of naming one data set."""
        return ((out / self.path).resolve() if self.path else data_dir()) / self.card

    def locate(self, out: Path) -> Location:
        path = (out / self.path).resolve() if self.path else None
        return locate(self.card, path) if self.card else locate(self.resolved(out))

    @property
    def text(self) -> str:
        return Path(self.path, self.card).as_posix()


def as_typed(path: Path) -> str:
    """A path as a user would give it from here, and so that it is not taken for a name."""
    if not path.is_relative_to(Path.cwd()):
        return str(path)
    relative = path.relative_to(Path.cwd())
    return str(relative) if len(relative.parts) != 1 else f"./{relative}"
