"""The cache: folders named by all that shapes them, and sealed with their files' checksums."""

import shutil
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec
from filelock import FileLock

from harness.files import write_atomically
from harness.folders import cache_dir

T = TypeVar("T")
SEAL = "seal.json"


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
    return folder


def cached_value(kind: str, key: str, value_type: type[T], compute: Callable[[], T]) -> T:
    """The value for `key`, computed unless it is there and undamaged."""

    def build(folder: Path) -> None:
        (folder / "value").write_bytes(msgspec.msgpack.encode(compute()))

    content = (cached_folder(kind, key, build) / "value").read_bytes()
    return msgspec.msgpack.decode(content, type=value_type)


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
