"""Class folders, with or without train, val and test folders."""

from collections import defaultdict
from pathlib import Path

from harness.common.errors import counted
from harness.data.cards import Card
from harness.data.images import is_image
from harness.data.layouts.labelling import Labeller
from harness.data.samples import PART_NAMES, Listing, Sample
from harness.data.tree import walk

FEWEST_PATIENT_FOLDERS = 5
"""Fewer folders than this within a class are taken for subtypes or sources."""


def read_folders(root: Path, card: Card) -> Listing:
    paths = [path for path in walk(root, card.skip) if is_image(root / path)]
    folders = {path: _folders_without_part(path) for path in paths}
    labeller = Labeller(card.labels)
    depth = 0 if card.labels else _class_depth(set(folders.values()))

    classed: list[tuple[str, str, str]] = []
    subfolders = defaultdict(set)
    for path, names in folders.items():
        for level in range(depth, len(names)):
            if label := labeller.match(names[level]):
                below = [name for name in names[level + 1 :] if name.lower() != "images"]
                classed.append((path, label, below[0] if below else ""))
                subfolders[label].update(below[:1])
                break

    by_patient = {label for label in subfolders if len(subfolders[label]) >= FEWEST_PATIENT_FOLDERS}
    listing = Listing(
        [
            Sample(path, label, subfolder if label in by_patient else "", _part(path))
            for path, label, subfolder in classed
        ]
    )
    if by_patient:
        listing.notes.append("The folders within a class are taken for patients.")
    if classed and (stray := len(paths) - len(classed)):
        listing.notes.append(f"Not used: {counted(stray, 'image')} outside the class folders.")
    return listing


def _folders_without_part(path: str) -> tuple[str, ...]:
    return tuple(name for name in path.split("/")[:-1] if name.lower() not in PART_NAMES)


def _part(path: str) -> str:
    names = (name.lower() for name in reversed(path.split("/")[:-1]))
    return next((PART_NAMES[name] for name in names if name in PART_NAMES), "")


def _class_depth(folders: set[tuple[str, ...]]) -> int:
    """The first level at which folders differ; any above it only wrap the data."""
    depth = 0
    while len({names[depth] for names in folders if len(names) > depth}) == 1:
        depth += 1
    return depth if any(len(names) > depth for names in folders) else max(depth - 1, 0)
