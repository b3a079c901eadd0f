"""A nearest-neighbour index of keypoints, which knows the picture that each came from."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.data.copies.keypoints import MOST, Floats, descriptors
from harness.storage.shelf import Records

Numbers = NDArray[np.int64]

AT_ONCE = 512
"""Pictures whose descriptors are in memory together."""
_EXACT_BELOW = 100
_PROBES = 10
_INDEX, _PICTURES = "index.faiss", "pictures.npz"


class KeypointIndex:
    def __init__(self, index: Any, pictures: list[str], trained_on: int) -> None:
        self._index, self._trained_on = index, trained_on
        self.pictures = pictures
        """By their number in the index. Some may since have left the data set."""

    @classmethod
    def of(cls, pictures: list[str], keypoints: Records, earlier: Path | None) -> "KeypointIndex":
        """The earlier index with the new pictures added, unless the set has outgrown it."""
        index = cls.load(earlier) if earlier else None
        if index is None or not index._suits(pictures):
            index = cls(_trained(keypoints), [], len(pictures))
        known = set(index.pictures)
        new = [number for number, picture in enumerate(pictures) if picture not in known]
        for start in range(0, len(new), AT_ONCE):
            some = new[start : start + AT_ONCE]
            vectors, owners = stacked(keypoints, some)
            index._index.add_with_ids(vectors, owners + len(index.pictures))
            index.pictures += [pictures[number] for number in some]
        return index

    @classmethod
    def load(cls, folder: Path) -> "KeypointIndex":
        import faiss

        index = faiss.deserialize_index(np.fromfile(folder / _INDEX, np.uint8))
        with np.load(folder / _PICTURES) as saved:
            return cls(index, saved["pictures"].astype(str).tolist(), int(saved["trained_on"]))

    def save(self, folder: Path) -> None:
        import faiss

        (folder / _INDEX).write_bytes(faiss.serialize_index(self._index).data)
        pictures = np.array(self.pictures, dtype=bytes)
        np.savez(folder / _PICTURES, pictures=pictures, trained_on=self._trained_on)

    def nearest(self, vectors: Floats, count: int) -> Numbers:
        """For each descriptor, the pictures of its nearest ones; -1 where there are too few."""
        return self._index.search(vectors, count)[1]

    def _suits(self, pictures: list[str]) -> bool:
        held = len({*self.pictures, *pictures})
        return held <= 2 * self._trained_on and held <= 1.25 * len(pictures)


def stacked(keypoints: Records, numbers: Sequence[int]) -> tuple[Floats, Numbers]:
    """These pictures' descriptors, and for each the place in `numbers` of its picture."""
    each = [descriptors(keypoints[number]) for number in numbers]
    return np.concatenate(each), np.repeat(np.arange(len(each)), [len(own) for own in each])


def _trained(keypoints: Records) -> Any:
    import faiss

    cells = int((len(keypoints) * MOST) ** 0.6 / 2)
    sample, _ = stacked(keypoints, range(0, len(keypoints), max(1, 2 * len(keypoints) // cells)))
    if len(keypoints) < _EXACT_BELOW or len(sample) < 10 * cells + 1000:
        return faiss.index_factory(128, "IDMap,Flat")
    index = faiss.index_factory(128, f"PCAR64,IVF{cells},PQ32x4fs")
    lists = faiss.extract_index_ivf(index)
    lists.nprobe, lists.cp.niter, lists.cp.min_points_per_centroid = _PROBES, 4, 1
    index.train(sample)
    return index
