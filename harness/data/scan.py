"""Reading every file once: its digest, its size, and whether it can be decoded."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from harness.common.threads import map_in_threads
from harness.data.images import Pixels, UnreadableError, decode, read_file
from harness.storage.digests import bytes_digest, digest
from harness.storage.files import write_atomically
from harness.storage.folders import cache_dir
from harness.storage.opened_files import stamp
from harness.storage.versions import TRAINERS, source_digest, versions

THUMBNAIL = 56


class ImageFile(msgspec.Struct, frozen=True, array_like=True):
    digest: str
    width: int
    height: int
    format: str
    patient: str
    attributes: dict[str, str]
    stamp: tuple[int, int, int] | None
    """The file is read again when this changes."""


@dataclass
class Scan:
    files: dict[str, ImageFile] = field(default_factory=dict)
    unreadable: list[str] = field(default_factory=list)
    thumbnails: dict[str, Pixels] = field(default_factory=dict)
    """Those decoded just now, by digest, so that the pixel cache need not decode them again."""


def decoder_version() -> str:
    return digest(TRAINERS["decoder"], versions("pillow", "pydicom"))


def scan(root: Path, paths: Sequence[str]) -> Scan:
    code = source_digest("data/scan.py", "data/images.py", "data/attributes.py")
    index = cache_dir() / "files" / digest(str(root), decoder_version(), code)
    known, result = _read_index(index), Scan()
    for path in paths:
        if path in known and known[path].stamp == stamp(f"{root}/{path}"):
            result.files[path] = known[path]

    fresh = [path for path in paths if path not in result.files]
    for path, outcome in zip(
        fresh, map_in_threads(lambda p: _inspect(root / p), fresh), strict=True
    ):
        if isinstance(outcome, str):
            result.unreadable.append(f"{path}: {outcome}")
        else:
            result.files[path], result.thumbnails[outcome[0].digest] = outcome
    if result.thumbnails:
        content = msgspec.msgpack.encode(known | result.files)
        write_atomically(index, bytes_digest(content).encode() + content)
    return result


def _inspect(path: Path) -> tuple[ImageFile, Pixels] | str:
    before = stamp(path)
    try:
        content = read_file(path)
        image = decode(content, THUMBNAIL)
    except UnreadableError as reason:
        return str(reason)
    facts = (image.width, image.height, image.format, image.patient, image.attributes)
    return ImageFile(bytes_digest(content), *facts, before), image.pixels


def _read_index(path: Path) -> dict[str, ImageFile]:
    stored = path.read_bytes() if path.is_file() else b""
    checksum, content = stored[:32], stored[32:]
    if checksum != bytes_digest(content).encode():
        return {}
    return msgspec.msgpack.decode(content, type=dict[str, ImageFile])
