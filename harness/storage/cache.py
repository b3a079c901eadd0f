"""The cache: folders named by all that shapes them, and sealed with their files' checksums."""

import fcntl
import os
import shutil
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from filelock import FileLock

from harness.common.errors import InputError
from harness.storage.digests import bytes_digest, digest
from harness.storage.files import naming, write_atomically
from harness.storage.folders import cache_dir

SEAL = "seal.json"
KINDS = (
    *("pixels", "models", "outputs", "trials", "timings", "weights"),
    *("files", "duplicates", "phantoms", "methods", "verdicts", "scratch", "frames"),
    *("thumbnails", "keypoints", "indexes", "seen", "scores"),
)
"""The only folders that are measured and pruned, whatever else HARNESS_CACHE holds."""


@dataclass(frozen=True)
class CacheEntry:
    kind: str
    key: str
    cache: Path = field(default_factory=cache_dir)

    @property
    def folder(self) -> Path:
        return self.cache / self.kind / self.key

    def exists(self) -> bool:
        """Whether it is there and undamaged. That counts as a use, by which pruning goes."""
        try:
            is_intact = (self.folder / SEAL).read_bytes() == _checksums(self.folder)
        except OSError:
            return False
        with suppress(PermissionError):  # Another user's entry.
            os.utime(self.folder)
        return is_intact

    @contextmanager
    def filling(self) -> Iterator[bool]:
        """Gives whether the folder is empty. If so, fill it: it is sealed when the block ends."""
        if self.exists():
            yield False
            return
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder.with_suffix(".lock")):
            if self.exists():  # Another run built it while this one waited.
                yield False
                return
            shutil.rmtree(self.folder, ignore_errors=True)
            self.folder.mkdir()
            try:
                with naming(self.folder):
                    yield True
                write_atomically(self.folder / SEAL, _checksums(self.folder))
            except BaseException:
                shutil.rmtree(self.folder, ignore_errors=True)
                raise

    @property
    def checksum(self) -> str:
        """Of its content. An entry that is built again under the same key has another."""
        return digest(self.key, (self.folder / SEAL).read_text())

    def write(self, value: object) -> None:
        (self.folder / "value").write_bytes(msgspec.msgpack.encode(value))

    def read[T](self, value_type: type[T]) -> T:
        return msgspec.msgpack.decode((self.folder / "value").read_bytes(), type=value_type)

    def forget(self) -> None:
        (self.folder / SEAL).unlink(missing_ok=True)


def cached_folder(kind: str, key: str, build: Callable[[Path], object]) -> Path:
    """The folder for `key`, filled by `build` unless it is there and undamaged."""
    entry = CacheEntry(kind, key)
    with entry.filling() as is_empty:
        if is_empty:
            build(entry.folder)
    return entry.folder


def cached_value[T](kind: str, key: str, value_type: type[T], compute: Callable[[], T]) -> T:
    entry = CacheEntry(kind, key)
    cached_folder(kind, key, lambda _: entry.write(compute()))
    return entry.read(value_type)


def remember(kind: str, key: str, value: object) -> None:
    """Keep a value that, unlike an entry, is replaced as things change."""
    content = msgspec.msgpack.encode(value)
    write_atomically(cache_dir() / kind / key, bytes_digest(content).encode() + content)


def mark_used(kind: str, key: str) -> None:
    """Puts off the pruning of a remembered value."""
    with suppress(PermissionError, FileNotFoundError):
        os.utime(cache_dir() / kind / key)


def recall[T](kind: str, key: str, value_type: type[T]) -> T:
    """What was last remembered; an empty value if that is absent or damaged."""
    path = cache_dir() / kind / key
    stored = path.read_bytes() if path.is_file() else b""
    checksum, content = stored[:32], stored[32:]
    if checksum != bytes_digest(content).encode():
        return value_type()
    mark_used(kind, key)
    return msgspec.msgpack.decode(content, type=value_type)


@contextmanager
def scratch_cache() -> Iterator[Path]:
    """A cache of its own, which is deleted afterwards."""
    (cache_dir() / "scratch").mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="check-", dir=cache_dir() / "scratch") as folder:
        yield Path(folder)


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
    return list((cache_dir() / kind).glob("check-*" if kind == "scratch" else "[0-9a-f]" * 32))


def _bytes(entry: Path) -> int:
    return sum(path.stat().st_size for path in (entry, *entry.rglob("*")) if path.is_file())


def _checksums(folder: Path) -> bytes:
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path != folder / SEAL)
    return msgspec.json.encode({str(path.relative_to(folder)): _crc(path) for path in files})


def _crc(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum
