"""Reading every file once: its digest, its size, and whether it can be decoded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from harness.common.threads import map_in_threads
from harness.data.depth import Pixels
from harness.data.images import UnreadableError, decode, read_file
from harness.storage.cache import recall, remember
from harness.storage.digests import bytes_digest, digest
from harness.storage.opened_files import stamp
from harness.storage.shelf import Shelf
from harness.storage.versions import TRAINERS, source_digest, versions

THUMBNAIL = 128


class ImageFile(msgspec.Struct, frozen=True, array_like=True):
    digest: str
    picture: str
    """A digest of its thumbnail, which is the same in any lossless format and with any tags."""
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


def decoder_version() -> str:
    return digest(TRAINERS["decoder"], versions("pillow", "pydicom"))


def thumbnail_shelf(root: Path) -> Shelf:
    """By `ImageFile.picture`."""
    return Shelf("thumbnails", digest(ascii(root)), np.dtype((np.uint8, (THUMBNAIL, THUMBNAIL))))


def scan(root: Path, paths: Sequence[str]) -> Scan:
    code = source_digest("data/scan.py", "data/images.py", "data/dicom.py", "data/depth.py")
    key = digest(ascii(root), decoder_version(), code)
    known, result = recall("files", key, dict[str, ImageFile]), Scan()
    for path in paths:
        if path in known and known[path].stamp == stamp(f"{root}/{path}"):
            result.files[path] = known[path]
    fresh = [path for path in paths if path not in result.files]

    def thumbnails() -> Iterator[tuple[str, Pixels]]:
        outcomes = map_in_threads(lambda path: _inspect(root / path), fresh)
        for path, outcome in zip(fresh, outcomes, strict=True):
            if isinstance(outcome, str):
                result.unreadable.append(f"{path}: {outcome}")
            else:
                result.files[path], thumbnail = outcome
                yield result.files[path].picture, thumbnail

    if thumbnail_shelf(root).put(thumbnails()):
        remember("files", key, known | result.files)
    return result


def _inspect(path: Path) -> tuple[ImageFile, Pixels] | str:
    before = stamp(path)
    try:
        content = read_file(path)
        image = decode(content, THUMBNAIL)
    except UnreadableError as reason:
        return str(reason)
    picture = bytes_digest(image.pixels.tobytes())
    facts = (image.width, image.height, image.format, image.patient, image.attributes)
    return ImageFile(bytes_digest(content), picture, *facts, before), image.pixels
