"""The pixel cache: all images of a set at one size, in one array on disk."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from harness.common.errors import InputError
from harness.data.depth import Pixels
from harness.data.images import UnreadableError, decode, read_file
from harness.data.scan import ImageFile, decoder_version
from harness.storage.cache import cached_folder
from harness.storage.digests import bytes_digest, digest


def pixel_file(digests: Sequence[str], size: int, images: Callable[[], Iterable[Pixels]]) -> Path:
    """A .npy file of shape (images, size, size)."""

    def build(folder: Path) -> None:
        header = {"descr": "|u1", "fortran_order": False, "shape": (len(digests), size, size)}
        # Plain writes: a full disk then raises an error, where a memory map would crash.
        with (folder / "pixels.npy").open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            for image in images():
                file.write(image.data)

    return cached_folder("pixels", digest(digests, size, decoder_version()), build) / "pixels.npy"


def decode_again(path: Path, scanned: ImageFile, size: int) -> Pixels:
    try:
        content = read_file(path)
        if bytes_digest(content) != scanned.digest:
            raise UnreadableError("it changed during this run")
        return decode(content, size).pixels
    except UnreadableError as reason:
        raise InputError(f"Cannot use {path}: {reason}.") from None
