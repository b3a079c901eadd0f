"""Finding the files of a data set among what else is in its folder."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from harness.common.errors import InputError, bullet_list
from harness.data.samples import check_count

_LITTER = re.compile(
    r"\..*|__MACOSX|__pycache__|@eaDir|\$RECYCLE\.BIN|System Volume Information"
    r"|Thumbs\.db|desktop\.ini|DICOMDIR",
    re.IGNORECASE,
)
_MASKS = re.compile(r"(.*[ _-])?(lung)?masks?", re.IGNORECASE)


def walk(root: Path, skip: Sequence[str] = ()) -> list[str]:
    """The files below `root`, sorted, without system litter, masks and the `skip` folders."""
    found: list[str] = []
    visited = set()
    for folder, subfolders, names in os.walk(root, followlinks=True, onerror=_refuse):
        real = os.path.realpath(folder)
        if real in visited:  # A link back to a folder that was already read.
            subfolders.clear()
            continue
        visited.add(real)
        prefix = Path(folder).relative_to(root).as_posix() + "/"
        prefix = prefix.removeprefix("./")
        subfolders[:] = sorted(
            name
            for name in subfolders
            if not _LITTER.fullmatch(name)
            and not _MASKS.fullmatch(name)
            and not any(f"/{prefix}{name}".endswith(f"/{end}") for end in skip)
        )
        found += [prefix + name for name in names if not _LITTER.fullmatch(name)]
        check_count(len(found), root)
    if garbled := [ascii(path) for path in found if re.search("[\ud800-\udfff]", path)]:
        raise InputError(f"These names in {root} are not UTF-8. Rename them:{bullet_list(garbled)}")
    return sorted(found)


def shallowest(paths: Iterable[str], name: str) -> str | None:
    """The file of this name that is nearest the top, since archives add folders of their own."""
    matches = [path for path in paths if path.rpartition("/")[2] == name]
    return min(matches, key=lambda path: path.count("/"), default=None)


def stem(name: str) -> str:
    return name.rpartition(".")[0] or name


def _refuse(error: OSError) -> None:
    raise InputError(f"Cannot read {error.filename}: {error.strerror}.")


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class NotFoundError(Exception):
    """A listed name matches no file, or several."""


class Locator:
    """Matches paths as people type them: with backslashes, in another case, without a suffix."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._folders: dict[PurePosixPath, dict[str, list[str]]] = {}

    def find(self, written: str) -> str:
        path = PurePosixPath(written.replace("\\", "/"))
        if path.is_relative_to(self.root):
            path = path.relative_to(self.root)
        if not os.path.isfile(self.root / path):  # noqa: PTH113 - Path raises on overlong names
            found = PurePosixPath(path.anchor)
            for part in path.parts[bool(path.anchor) :]:
                found /= part if part == ".." else self._entry(found, part)
            path = found
        return str(path)

    def _entry(self, folder: PurePosixPath, name: str) -> str:
        if folder not in self._folders:
            entries = defaultdict(list)
            if (self.root / folder).is_dir():
                for entry in sorted(path.name for path in (self.root / folder).iterdir()):
                    for key in {_folded(entry), _folded(stem(entry))}:
                        entries[key].append(entry)
            self._folders[folder] = entries
        matches = self._folders[folder].get(_folded(name), [])
        if name in matches:
            return name
        if len(matches) != 1:
            raise NotFoundError(f"could be {' or '.join(matches)}" if matches else "no such file")
        return matches[0]
