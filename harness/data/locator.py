"""Finding the file that a row of a table names."""

import os
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path, PurePosixPath

from harness.common.class_names import folded
from harness.data.images import is_image
from harness.data.tree import stem, walk, without_suffix


class NotFoundError(Exception):
    """A listed name matches no file, or several."""

    @classmethod
    def among(cls, matches: list[str]) -> "NotFoundError":
        return cls(f"could be {' or '.join(matches[:5])}" if matches else "no such file")


class Locator:
    """Matches paths as people type them: with backslashes, in another case, without a suffix."""

    def __init__(self, root: Path, folder: str | Path) -> None:
        """Listed paths start in `folder`, and those that are found in `root`."""
        self.root, self.folder = root, PurePosixPath(folder)
        self._folders: dict[PurePosixPath, dict[str, list[str]]] = {}

    def find(self, written: str) -> str:
        """The file at this very path."""
        path = self.folder / written.replace("\\", "/")
        if path.is_relative_to(self.root):
            path = path.relative_to(self.root)
        if not os.path.isfile(self.root / path):  # noqa: PTH113 - Path raises on overlong names
            found = PurePosixPath(path.anchor)
            for part in path.parts[bool(path.anchor) :]:
                found /= part if part == ".." else self._entry(found, part)
            if not (self.root / (path := found)).is_file():
                raise NotFoundError("a folder, not a file")
        return str(path)

    def search(self, written: str, hints: Iterable[str]) -> str:
        """The image, at any depth, whose path ends as the written one does, or the other way round.

        Between namesakes, the one wins whose folders are most of the `hints`.
        """
        if not self._by_name:
            raise NotFoundError.among([])
        *folders, name = folded(written).replace("\\", "/").removeprefix("./").split("/")
        matches = [
            (path, own)
            for path, own in self._by_name.get((_plain(name), *folders[-2:]), [])
            if all(a == b for a, b in zip(reversed(own), reversed(folders), strict=False))
        ] or [
            (path, own)
            for depth in (1, 0)
            if depth < len(folders)
            for path, own in self._by_name.get((_plain(name), *folders[len(folders) - depth :]), [])
            if len(own) == depth
        ]
        if len(matches) > 1:
            words = set(map(folded, hints))
            scores = [len(words.intersection(own)) for _, own in matches]
            best = max(scores)
            matches = [each for each, score in zip(matches, scores, strict=True) if score == best]
        if len(matches) != 1:
            raise NotFoundError.among([path for path, _ in matches])
        return matches[0][0]

    @cached_property
    def _by_name(self) -> dict[tuple[str, ...], list[tuple[str, list[str]]]]:
        """Images and their folders, by name: with and without a suffix, and up to two folders."""
        index, start = defaultdict(list), self.root / self.folder
        prefix = "" if start == self.root else f"{self.folder}/"
        for path in walk(start) if start.is_dir() else []:
            if is_image(start, path):
                *folders, name = folded(path).split("/")
                for form in {_plain(name), _plain(without_suffix(name))}:
                    for depth in range(min(2, len(folders)) + 1):
                        index[form, *folders[len(folders) - depth :]].append(
                            (prefix + path, folders)
                        )
        return index

    def _entry(self, folder: PurePosixPath, name: str) -> str:
        if folder not in self._folders:
            entries = defaultdict(list)
            if (self.root / folder).is_dir():
                for entry in sorted(path.name for path in (self.root / folder).iterdir()):
                    for key in {folded(entry), folded(stem(entry))}:
                        entries[key].append(entry)
            self._folders[folder] = entries
        matches = self._folders[folder].get(folded(name), [])
        if name in matches:
            return name
        if len(matches) != 1:
            raise NotFoundError.among(matches)
        return matches[0]


def _plain(name: str) -> str:
    """A spreadsheet takes a name of digits alone for a number."""
    digits = name.removesuffix(".0")
    return digits.lstrip("0") if digits.isdigit() else name
