"""Finding each image's lung mask, in a folder of masks beside it or above it."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from harness.common.errors import counted
from harness.data.images import has_image_suffix
from harness.data.samples import Listing
from harness.data.tree import stem, walk

_LUNG_MASKS = re.compile(r"((lungs?|manual)[ _-]?)?masks?", re.IGNORECASE)
_ONE_LUNG = re.compile(r"(left|right)[ _-]?(lung)?[ _-]?(masks?)?", re.IGNORECASE)
_ENDING = re.compile(r"[ _-](lungs?[ _-]?)?mask$")


def masks_among(paths: Iterable[str]) -> dict[str, str]:
    """Files named as `x_mask.png` beside an `x.png`, and that image."""
    images = {stem(path).casefold(): path for path in paths if has_image_suffix(path)}
    named = {path: _ENDING.sub("", name) for name, path in images.items() if _ENDING.search(name)}
    return {mask: images[name] for mask, name in named.items() if name in images}


def add_masks(root: Path, listing: Listing) -> None:
    """A mask has its image's name, with any suffix and perhaps `_mask`. The nearest one wins."""

    @cache
    def masks_in(folder: str) -> dict[str, list[str]]:
        """The masks in this folder's own folders of masks, by the name of their image."""
        found = defaultdict(list)
        for name in filter(_LUNG_MASKS.fullmatch, _subfolders(root / folder)):
            inner = root / folder / name
            for path in map(PurePosixPath, walk(inner) or walk(inner, whole=True)):
                if has_image_suffix(path.name):
                    found[_ENDING.sub("", path.stem.casefold())].append(str(folder / (name / path)))
        return found

    @cache
    def masks_near(folder: str) -> list[dict[str, list[str]]]:
        path = PurePosixPath(folder)
        return [found for each in (path, *path.parents) if (found := masks_in(str(each)))]

    claims, unclear = defaultdict(list), 0
    aside = [path for paths in listing.passed_over.values() for path in paths]
    beside = {
        image: mask
        for mask, image in masks_among([*aside, *(s.path for s in listing.samples)]).items()
    }
    for row, sample in enumerate(listing.samples):
        folder, _, name = sample.path.rpartition("/")
        name = stem(name).casefold()
        near = [] if sample.mask else next((m[name] for m in masks_near(folder) if name in m), [])
        # A folder of masks may repeat the folders of the images.
        fitting = [mask for mask in near if _lies_like(mask, folder)]
        if not sample.mask and beside.get(sample.path):
            fitting = [beside[sample.path]]
        sides = [_side(mask) for mask in fitting]
        if sides in ([""], ["left", "right"]):
            claims[tuple(fitting)].append(row)
        elif len(fitting) > 1:
            unclear += 1
    for (mask, *other), rows in claims.items():
        if len(rows) == 1:
            sample = listing.samples[rows[0]]
            listing.samples[rows[0]] = replace(sample, mask=mask, other_mask="".join(other))
        else:
            unclear += len(rows)
    if unclear:
        listing.notes.append(f"No lung mask for {counted(unclear, 'image')}: several names match.")


def _lies_like(mask: str, image_folder: str) -> bool:
    folders = mask.split("/")[:-1]
    telling = {f for f in folders if not (_LUNG_MASKS.fullmatch(f) or _ONE_LUNG.fullmatch(f))}
    return telling <= set(image_folder.split("/"))


def _side(mask: str) -> str:
    """Which lung its folder is for; "" if it shows both."""
    match = _ONE_LUNG.fullmatch(PurePosixPath(mask).parent.name)
    return match[1].lower() if match else ""


def _subfolders(folder: Path) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entry.name for entry in entries if entry.is_dir())
    except OSError:  # A folder above the images need not be readable.
        return []
