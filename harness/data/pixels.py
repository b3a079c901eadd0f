"""The pixel cache: all images of a set at one size, in one array on disk."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from harness.common.errors import InputError
from harness.common.threads import map_in_threads
from harness.data.images import Pixels, UnreadableError, decode, read_file
from harness.data.scan import decoder_version
from harness.storage.cache import cached_folder
from harness.storage.digests import bytes_digest, digest


def pixel_file(
    root: Path,
    paths: Sequence[str],
    digests: Sequence[str],
    size: int,
    decoded: Mapping[str, Pixels],
) -> Path:
    """A .npy file of shape (images, size, size). Images in `decoded`, by digest, are not read."""

    def pixels(row: int) -> Pixels:
        if digests[row] in decoded:
            return decoded[digests[row]]
        path = root / paths[row]
        try:
            content = read_file(path)
            if bytes_digest(content) != digests[row]:
                raise UnreadableError("it changed during this run")
            return decode(content, size).pixels
        except UnreadableError as reason:
            raise InputError(f"Cannot use {path}: {reason}.") from None

    def build(folder: Path) -> None:
        header = {"descr": "|u1", "fortran_order": False, "shape": (len(paths), size, size)}
        # Plain writes: a full disk then raises an error, where a memory map would crash.
        with (folder / "pixels.npy").open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            for image in map_in_threads(pixels, range(len(paths))):
                file.write(image.data)

    return cached_folder("pixels", digest(digests, size, decoder_version()), build) / "pixels.npy"
