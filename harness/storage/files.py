"""Writing files: whole or not at all, and never over one that the harness did not write."""

import os
import re
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path

from harness.common.errors import InputError

SIGNATURE = "Written by cxr-harness"
COMMITTED = ".committed"
_MARKS = (
    rb"# Leaderboard\s+Written by `harness leaderboard`",
    rb"<!doctype html>.{,600}<title>cxr-harness report</title>",
    rb"\x89PNG.{,200}Creator\0SIGNATURE",
    rb"<\?xml.{,1000}<dc:title>SIGNATURE</dc:title>",
    rb"%PDF.*/Creator \(SIGNATURE\)[^%]*%%EOF\s*\Z",
    rb"SIGNATURE",
)
"""How the pages, pictures and logs that we write begin."""
_OURS = re.compile(b"|".join(_MARKS).replace(b"SIGNATURE", SIGNATURE.encode()), re.DOTALL)


def write_output(path: Path, content: bytes) -> None:
    """Write a page, picture or log."""
    if not is_free(path):
        raise InputError(
            f"{path} exists, and the harness did not write it. Name another file, or remove it."
        )
    if not (path.is_file() and path.read_bytes() == content):
        write_atomically(path, content)


def free_path(usual: Path, is_usable: Callable[[Path], bool] | None = None) -> Path:
    """Where an output goes if nobody named a file: beside `usual`, if somebody else has that."""
    endings = chain(["", "-harness"], (f"-harness-{number}" for number in count(2)))
    paths = (usual.with_stem(usual.stem + ending) for ending in endings)
    return next(filter(is_usable or is_free, paths))


def write_atomically(path: Path, content: bytes) -> None:
    """Readers see the old file or the new one, whatever happens to this process or the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with naming(path):
            _write(draft, content)
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_together(folder: Path, files: Mapping[str, bytes | None]) -> None:
    """Write some files of a folder, and delete those given as None: all of that or nothing.

    They are first written apart. One renaming commits them, and `finish_writing` then moves them
    into place, after a kill too. The caller holds a lock against other writers and readers.
    """
    draft = folder / ".draft"
    finish_writing(folder)
    draft.mkdir(parents=True)
    try:
        for name, content in files.items():
            with naming(folder / name):
                _write(draft / (f"{name}.deleted" if content is None else name), content or b"")
        draft.rename(folder / COMMITTED)
    finally:
        finish_writing(folder)


def finish_writing(folder: Path) -> None:
    for place in filter(Path.is_dir, (folder / ".draft", folder / COMMITTED)):
        for file in place.iterdir():
            if place.name == COMMITTED and file.suffix == ".deleted":
                (folder / file.stem).unlink(missing_ok=True)
            elif place.name == COMMITTED:
                file.replace(folder / file.name)
            file.unlink(missing_ok=True)
        place.rmdir()


def is_free(path: Path) -> bool:
    """Whether nothing is there, or else only what the harness wrote."""
    if not path.is_file():
        return not path.exists() and not path.is_symlink()
    with path.open("rb") as file:
        content = file.read(2**24 if path.suffix.lower() == ".pdf" else 2**11)
    return not content or _OURS.match(content) is not None


def _write(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """A failed write says why, but not where."""
    try:
        yield
    except OSError as error:
        if error.filename or not error.errno:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None
