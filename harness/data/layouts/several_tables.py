"""The tables in a folder, or the sheets of a workbook, as one data set."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from harness.common.errors import InputError, bullet_list, counted
from harness.data.cards import Card
from harness.data.choices import Choices, pick
from harness.data.images import has_image_suffix
from harness.data.layouts.parts import split_name
from harness.data.layouts.table import Manifest, manifests_in
from harness.data.samples import Listing
from harness.storage.csv_files import places_of
from harness.storage.sheets import WORKBOOKS

_MOST_TABLES, _DEEPEST = 20, 2
_OUR_SPLIT = ["path", "label", "group", "split"]


def manifests_among(
    root: Path, paths: Sequence[str], card: Card, choices: Choices
) -> tuple[list[Manifest], list[str]]:
    """The tables near the top of a folder that list its images, and notes on those that fail."""
    tables = [
        path
        for path in paths
        if path.lower().endswith((".csv", ".tsv", *WORKBOOKS))
        and path.count("/") <= _DEEPEST
        and not re.search(r"submission|~\$", path.rpartition("/")[2], re.IGNORECASE)
    ]
    manifests, notes = [], []
    for table in tables if len(tables) <= _MOST_TABLES else []:
        try:
            manifests += manifests_in(root, table, card, choices)
        except InputError:  # Its words may quote the table, and notes are published.
            notes.append(f"Not used: the table {table}. Given as the data set, it says why.")
    return [each for each in manifests if each.found and not _is_output(each)], notes


def _is_output(manifest: Manifest) -> bool:
    """A split or predictions that were saved among the images must not change how they are read."""
    header = manifest.sheet.header
    return header[:4] == _OUR_SPLIT or bool(
        places_of(header, r"y?pred(iction|icted)?(label|class)?")
    )


def combined(root: Path, manifests: Sequence[Manifest]) -> Listing:
    """Tables of different images are joined. A short one about the same images is passed over."""
    taken, notes = _without_rivals(root, manifests)
    whole = Listing(notes=notes)
    for manifest in taken:
        names = (
            *manifest.sheet.path.parent.parts[-1:],
            manifest.sheet.path.stem,
            manifest.sheet.name,
        )
        parts = [part for name in names if (part := split_name(name)[0])]
        listing = manifest.listing(parts[-1] if parts and len(taken) > 1 else "")
        whole.samples += listing.samples
        whole.missing += listing.missing
        whole.absent += listing.absent
        whole.notes += listing.notes
        whole.card, whole.chosen = whole.card or listing.card, _either(whole.chosen, listing.chosen)
    listed = {file for manifest in taken for file in manifest.found}
    if unlisted := _count_unlisted(root, listed, {sample.mask for sample in whole.samples}):
        whole.notes.append(f"Not used: {counted(unlisted, 'unlisted image')}.")
    return whole


def add_details(root: Path, listing: Listing, manifests: Sequence[Manifest]) -> None:
    """Give images that folders have labelled the patients and attributes that tables hold."""
    for manifest in manifests:
        details = manifest.listing(with_labels=False)
        by_path = {sample.path: sample for sample in details.samples}
        for row, sample in enumerate(listing.samples):
            if listed := by_path.get(sample.path):
                known = listed if listed.patient else sample
                listing.samples[row] = replace(
                    sample,
                    patient=known.patient,
                    patient_from=known.patient_from,
                    split=sample.split or listed.split,
                    source=listed.source or sample.source,
                    attributes=sample.attributes | listed.attributes,
                    mask=listed.mask or sample.mask,
                )
        listing.chosen = _either(listing.chosen, details.chosen)
        listing.notes.append(
            f"The classes are the folders'; {name_of(manifest, root)} adds the rest."
        )


def name_of(manifest: Manifest, root: Path) -> str:
    return manifest.sheet.where.removeprefix(f"{root}/")


def _without_rivals(root: Path, manifests: Sequence[Manifest]) -> tuple[list[Manifest], list[str]]:
    def preference(manifest: Manifest) -> tuple[bool, bool, int]:
        is_chosen = bool(pick(manifest.choices.label_from, manifest.sheet.headings))
        return is_chosen, manifest.is_labelled, len(manifest.found)

    if len(manifests) == 1:
        return list(manifests), []
    first, *others = sorted(manifests, key=preference, reverse=True)
    taken, notes, listed = [first], [], set(first.found)
    for manifest in others:
        shared = len(listed & manifest.found)
        is_alike = preference(manifest)[:2] == preference(first)[:2]
        if is_alike and shared <= len(manifest.found) / 2:
            taken.append(manifest)
            listed |= manifest.found
        elif is_alike and shared > len(listed) / 2:
            raise _rivals(first, manifest)
        else:
            notes.append(f"Not used: the table {name_of(manifest, root)}.")
    return taken, notes


def _rivals(one: Manifest, other: Manifest) -> InputError:
    sheets = (one.sheet, other.sheet)
    if one.sheet.path == other.sheet.path:
        remedy = "Keep one."
    else:
        remedy = "Give one as the data set:" + bullet_list(
            [shlex.quote(str(s.path)) for s in sheets]
        )
    return InputError(f"{sheets[0].where} and {sheets[1].where} label the same images. {remedy}")


def _either(one: Choices, other: Choices) -> Choices:
    return Choices(one.label_from or other.label_from, one.patient_from or other.patient_from)


def _count_unlisted(root: Path, listed: set[str], masks: set[str]) -> int:
    return sum(
        folder + path.name not in listed and folder + path.name not in masks
        for folder in {path[: path.rfind("/") + 1] for path in listed}
        for path in (root / folder).iterdir()
        if has_image_suffix(path.name) and not path.name.startswith(".")
    )
