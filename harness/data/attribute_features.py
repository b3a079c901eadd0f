"""What is known of each image without looking at it, as a row of numbers."""

from pathlib import Path

import numpy as np

from harness.common.categories import category, years
from harness.data.dataset import Dataset
from harness.data.samples import Sample
from harness.data.scan import ImageFile
from harness.storage.cache import cached_folder
from harness.storage.digests import digest

_BITS = 16
"""A category is given as bits of its digest, so that it has the same code in any data set."""


def attributes_key(dataset: Dataset) -> str:
    return digest(list(map(_facts, dataset.samples, dataset.files)))


def attribute_file(dataset: Dataset) -> Path:
    """A .npy file of age, width, height and their ratio, then source, view and sex in bits."""

    def build(folder: Path) -> None:
        rows = [
            [age, width, height, width / height, *(bit for name in names for bit in _bits(name))]
            for age, width, height, names in map(_facts, dataset.samples, dataset.files)
        ]
        np.save(folder / "attributes.npy", np.array(rows, dtype=np.float32))

    return cached_folder("pixels", attributes_key(dataset), build) / "attributes.npy"


def _facts(sample: Sample, file: ImageFile) -> tuple[float, int, int, list[str]]:
    known = sample.columns
    age = years(known.get("age", ""))
    names = [category(name, known.get(name, "")) for name in ("source", "view", "sex")]
    return -1 if age is None else min(age, 150), file.width, file.height, names


def _bits(name: str) -> list[int]:
    code = int(digest(name), 16) if name else 0
    return [code >> place & 1 for place in range(_BITS)]
