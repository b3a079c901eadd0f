"""Regions: showing a method only the lungs of each image, or only the rest."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from harness.common.errors import InputError, bullet_list
from harness.common.threads import map_in_threads
from harness.data.depth import Pixels
from harness.data.images import UnreadableError, decode, read_file
from harness.data.pixels import pixel_file
from harness.data.samples import Sample
from harness.data.split import LabelledDataset
from harness.storage.digests import digest

Mask = NDArray[np.bool_]
WHOLE, LUNGS, NO_LUNGS = REGIONS = ("whole", "lungs", "no-lungs")
_BOX = ((0.10, 0.85), (0.10, 0.90))
"""From top to bottom and from left to right. It holds 98% of the lungs' pixels in nlm-tb."""


class Region(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str = WHOLE
    by_masks: bool = False
    """If not, one fixed box stands for the lungs of every image."""

    def shown(self, pixels: Pixels, mask: Mask | None = None) -> Pixels:
        """One image or several, black outside the region."""
        if self.name == WHOLE:
            return pixels
        lungs = mask if self.by_masks else box(pixels.shape[-1])
        assert lungs is not None
        return pixels * (lungs if self.name == LUNGS else ~lungs)

    def of_files(self, pixels: Pixels, root: Path, samples: Sequence[Sample]) -> Pixels:
        masks = read_masks(root, samples, pixels.shape[-1]) if self.by_masks else None
        return self.shown(pixels, masks)


def choose_region(data: LabelledDataset, name: str) -> Region:
    """Masks are used only if every image has one, or masking would draw the class on it."""
    has_masks = all(data.dataset.samples[row].mask for row in data.rows)
    region = Region(name, by_masks=name == LUNGS or (name == NO_LUNGS and has_masks))
    require_masks(data, region)
    return region


def require_masks(data: LabelledDataset, region: Region) -> None:
    masked = np.array([bool(sample.mask) for sample in data.dataset.samples])
    if region.by_masks and not masked[data.rows].all():
        coverage = [
            f"{name}: {masked[own].sum():,} of {own.sum():,}"
            for label, name in enumerate(data.classes)
            if (own := data.labels == label).any()
        ]
        box_instead = " --region no-lungs works without masks." if region.name == LUNGS else ""
        raise InputError(
            f"The region '{region.name}' needs a lung mask for every image of "
            f"'{data.dataset.name}', since masking only some could give their class away. "
            f"These have one:{bullet_list(coverage)}\nPut each in a folder masks/ beside the "
            f"images' folder, under its image's name.{box_instead}"
        )


def region_key(data: LabelledDataset, region: Region) -> str:
    """A digest of the region and its masks; "" for whole images."""
    masks = [(row, data.dataset.mask_digests[row]) for row in data.rows.tolist() if region.by_masks]
    return "" if region.name == WHOLE else digest(region, masks)


def region_file(data: LabelledDataset, region: Region, key: str, size: int) -> Path:
    """As the data set's own pixel file. `key` is the `region_key`."""
    dataset = data.dataset

    def images() -> Iterator[Pixels]:
        whole = dataset.pixels(size)

        def shown(row: int) -> Pixels:
            if not region.by_masks or data.labels[row] < 0:
                return Region(region.name).shown(np.asarray(whole[row]))
            return region.shown(whole[row], _read_mask(dataset.root, dataset.samples[row], size))

        yield from map_in_threads(shown, range(len(whole)))

    if region.name == WHOLE:
        return dataset.pixel_file(size)
    return pixel_file([f"{each} {key}" for each in dataset.digests], size, images)


def box(size: int) -> Mask:
    inside = np.zeros((size, size), dtype=bool)
    inside[tuple(slice(round(low * size), round(high * size)) for low, high in _BOX)] = True
    return inside


def read_masks(root: Path, samples: Sequence[Sample], size: int) -> Mask:
    return np.stack(list(map_in_threads(lambda sample: _read_mask(root, sample, size), samples)))


def _read_mask(root: Path, sample: Sample, size: int) -> Mask:
    lungs = np.zeros((size, size), dtype=bool)
    for path in (root / name for name in sample.mask_files):
        try:
            grey = decode(read_file(path), size).pixels
        except UnreadableError as reason:
            raise InputError(f"Cannot use the lung mask {path}: {reason}.") from None
        # Low enough for masks that number each lung, and above the ripples of JPEG.
        marked = grey > grey.max() / 4
        if not marked.any() or np.r_[marked[0], marked[:, 0], marked[:, -1]].mean() > 0.9:
            raise InputError(
                f"The lung mask {path} is empty or inverted. "
                "Make the lungs bright on black, or remove it."
            )
        lungs |= marked
    return lungs
