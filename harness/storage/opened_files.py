"""The files that a plugin opened, each with a digest by which a change to it shows."""

import os
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path

from harness.storage.code import code_digest
from harness.storage.digests import digest, file_digest

OpenedFiles = dict[str, str]
"""By path, relative to the current folder: projects that share a cache each have their own."""

ABSENT, CHANGED = "absent", "changed while in use"


def stamp(path: str | Path) -> tuple[int, int, int] | None:
    """Size, inode and ctime: one of them changes whenever a file does."""
    try:
        status = os.stat(path)  # noqa: PTH116 - pathlib would double the time of a cached scan
    except (OSError, ValueError):
        return None
    return (status.st_size, status.st_ino, status.st_ctime_ns)


def present_digests(paths: Iterable[str]) -> OpenedFiles:
    return {path: present_digest(Path(path).absolute()) for path in paths}


def present_digest(path: Path) -> str:
    try:
        return _digest(path, stamp(path))
    except OSError:
        return ABSENT


def merged(one: Mapping[str, str], other: Mapping[str, str]) -> OpenedFiles:
    both = {**one, **other}
    return {
        path: both[path] if one.get(path, both[path]) == both[path] else CHANGED for path in both
    }


@lru_cache(maxsize=100_000)
def _digest(path: Path, its_stamp: object) -> str:
    if path.is_dir():
        return digest(sorted(ascii(each.name) for each in path.iterdir()))
    return code_digest(path.read_bytes()) if path.suffix == ".py" else file_digest(path)
