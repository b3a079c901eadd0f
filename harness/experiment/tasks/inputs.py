"""Making a stage's input arrays."""

import mmap
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from harness.plugin import Array, Method, Stage
from harness.storage.digests import digest
from harness.storage.folders import cache_dir

_CHUNK_PIXELS = 2**23
_KEPT = 3
_gathered: dict[str, Array] = {}


@dataclass(frozen=True)
class Images:
    """Some rows of a file of pixels, or of attributes."""

    key: str
    file: Path
    rows: Array
    combinations: Array | None = None
    size: int | None = None
    """A side to which they are shrunk."""

    def shrunk(self, size: int) -> "Images":
        return replace(self, key=digest(self.key, size), size=size)


@dataclass(frozen=True)
class Features:
    """An upstream stage's, in a file."""

    file: Path
    rows: Array | None = None
    """All, if None."""

    def read(self) -> Array:
        return np.load(self.file) if self.rows is None else np.load(self.file, "r")[self.rows]


Inputs = Images | tuple[Features, ...]


def make_inputs(method: Method, stage: Stage, inputs: Inputs) -> Array:
    """A read-only array with only the rows asked for, and no trace of where they came from."""
    if isinstance(inputs, Images):
        array = _gathered.pop(inputs.key, None)
        _gathered[inputs.key] = array = _gather(method, inputs) if array is None else array
        if len(_gathered) > _KEPT:
            del _gathered[next(iter(_gathered))]
        return array
    features = stage.join([each.read() for each in inputs])
    features.flags.writeable = False
    return features


def enhance(method: Method, images: Array) -> Array:
    function = method.input.enhance
    return np.stack([function(image) for image in images]).astype(np.uint8) if function else images


def _gather(method: Method, images: Images) -> Array:
    """Into a nameless file, so that a part larger than memory is paged, not held."""
    pixels = np.load(images.file, mmap_mode="r")
    step = max(1, _CHUNK_PIXELS // pixels[0].size)
    with tempfile.TemporaryFile(dir=cache_dir()) as file:
        for start in range(0, len(images.rows), step):
            chunk = np.asarray(pixels[images.rows[start : start + step]])
            chunk = enhance(method, _shrunk(chunk, images.size) if images.size else chunk)
            if images.combinations is not None and method.augmentation:
                from harness.torchnet.augment import augment_offline

                numbers = images.combinations[start : start + step]
                seed = int(digest(images.rows[start : start + step].tolist())[:7], 16)
                chunk = augment_offline(chunk, method.augmentation, numbers, seed)
            file.write(np.ascontiguousarray(chunk).data)
        file.flush()
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return np.frombuffer(mapped, pixels.dtype).reshape(len(images.rows), *chunk.shape[1:])


def _shrunk(images: Array, size: int) -> Array:
    import cv2

    return np.stack([cv2.resize(i, (size, size), interpolation=cv2.INTER_AREA) for i in images])
