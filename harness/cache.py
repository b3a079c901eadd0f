"""The cache: folders named by all that shapes them, and sealed with their files' checksums."""

import fcntl
import os
import shutil
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec
from filelock import FileLock

from harness.errors import InputError
from harness.files import write_atomically
from harness.folders import cache_dir

T = TypeVar("T")
SEAL = "seal.json"
KINDS = (
    *("pixels", "models", "outputs", "trials", "timings", "weights"),
    *("files", "duplicates", "phantoms", "methods", "verdicts"),
)
"""The only folders that are measured and pruned, whatever else HARNESS_CACHE holds."""


def cached_folder(kind: str, key: str, build: Callable[[Path], object]) -> Path:
    """The folder for `key`, filled by `build` unless it is there and undamaged."""
    folder = cache_dir() / kind / key
    if not _is_intact(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f"{key}.lock")):
            if not _is_intact(folder):  # Another run may have built it while this one waited.
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                try:
                    build(folder)
                    write_atomically(folder / SEAL, _checksums(folder))
                except BaseException:
                    shutil.rmtree(folder, ignore_errors=True)
                    raise
    os.utime(folder)  # Pruning goes by the last use.
    return folder


def existing_folder(kind: str, key: str) -> Path | None:
    folder = cache_dir() / kind / key
    return folder if _is_intact(folder) else None


def forget(kind: str, key: str) -> None:
    (cache_dir() / kind / key / SEAL).unlink(missing_ok=True)


def cached_value(kind: str, key: str, value_type: type[T], compute: Callable[[], T]) -> T:
    """The value for `key`, computed unless it is there and undamaged."""

    def build(folder: Path) -> None:
        (folder / "value").write_bytes(msgspec.msgpack.encode(compute()))

    return _read_value(cached_folder(kind, key, build), value_type)


def existing_value(kind: str, key: str, value_type: type[T]) -> T | None:
    """The value for `key`, if it is there and undamaged. That counts as a use."""
    if (folder := existing_folder(kind, key)) is None:
        return None
    os.utime(folder)
    return _read_value(folder, value_type)


def _read_value(folder: Path, value_type: type[T]) -> T:
    return msgspec.msgpack.decode((folder / "value").read_bytes(), type=value_type)


@contextmanager
def in_use(alone: bool = False) -> Iterator[None]:
    """Runs share the cache; pruning needs it alone."""
    cache_dir().mkdir(parents=True, exist_ok=True)
    with (cache_dir() / "in-use.lock").open("a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
        except BlockingIOError:
            raise InputError("A run is using the cache. Prune it when that has ended.") from None
        yield


def cache_usage() -> dict[str, tuple[int, int]]:
    """For each kind of entry, how many there are and their bytes."""
    sizes = {kind: [_bytes(entry) for entry in _entries(kind)] for kind in KINDS}
    return {kind: (len(each), sum(each)) for kind, each in sizes.items() if each}


def prune_cache(unused_days: float = 30) -> int:
    """Delete what has not been used for so long, and return the bytes freed."""
    freed, oldest = 0, time.time() - unused_days * 86400
    with in_use(alone=True):
        for entry in (entry for kind in KINDS for entry in _entries(kind)):
            if entry.stat().st_mtime <= oldest:
                freed += _bytes(entry)
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
                entry.with_suffix(".lock").unlink(missing_ok=True)
    return freed


def _entries(kind: str) -> list[Path]:
    return list((cache_dir() / kind).glob("[0-9a-f]" * 32))


def _bytes(entry: Path) -> int:
    return sum(path.stat().st_size for path in (entry, *entry.rglob("*")) if path.is_file())


def _is_intact(folder: Path) -> bool:
    try:
        return (folder / SEAL).read_bytes() == _checksums(folder)
    except OSError:
        return False


def _checksums(folder: Path) -> bytes:
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path != folder / SEAL)
    return msgspec.json.encode({str(path.relative_to(folder)): _crc(path) for path in files})


def _crc(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum
