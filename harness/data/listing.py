"""From a card and its folder to labelled samples with patient ids."""

import re
from collections import Counter
from pathlib import Path

from msgspec.structs import replace

from harness.common.class_names import class_of_label, folded, is_class_name, meaning
from harness.common.errors import InputError, bullet_list, counted
from harness.common.ids import patient_key
from harness.data.cards import Card, Folders, ImageTable, Lists, Mixture, Names, Patients, load_card
from harness.data.choices import Choices, folder_level, options, pick
from harness.data.layouts.findings import choose_finding
from harness.data.layouts.folders import image_files, read_folders
from harness.data.layouts.lists import is_list, read_lists, read_own_list
from harness.data.layouts.names import by_name, read_names
from harness.data.layouts.several_tables import add_details, combined, manifests_among
from harness.data.layouts.table import manifests_in
from harness.data.masks import add_masks
from harness.data.samples import Listing, Sample
from harness.data.tree import shallowest, stem, walk
from harness.storage.csv_files import read_table
from harness.storage.digests import digest

MANIFEST = "manifest.csv"
_WEB_SITE = re.compile(r"//(?:www\.)?([^/\s]+)")


def list_samples(root: Path, card: Card, choices: Choices) -> Listing:
    if isinstance(card.layout, Mixture):
        listing = _mix(root, card.layout)
        choose_finding(listing, choices)
        return listing
    listing = _read(root, card, choices)
    card = listing.card or card
    listing.samples = [_read_name(sample, card) for sample in listing.samples]
    choose_finding(listing, choices)
    _unify_labels(listing, card.discover_classes)
    _drop_repeats(listing, choices.needs_classes)
    if not listing.chosen.patient_from:
        listing.samples = _add_patients(root, listing.samples, card.patients)
    add_masks(root, listing)
    if card.only_with_masks:
        _drop_unmasked(listing)
    masks = {path for sample in listing.samples for path in sample.mask_files}
    for reason, paths in listing.passed_over.items():
        if listing.samples and (count := sum(path not in masks for path in paths)):
            listing.notes.append(f"Not used ({reason}): {counted(count, 'file')}.")
    return listing


def _read(root: Path, card: Card, choices: Choices) -> Listing:
    def from_table(table: str, card: Card) -> Listing:
        return combined(root, manifests_in(root, table, card, choices))

    layout = card.layout
    if isinstance(layout, ImageTable) and (root / layout.file).is_file():
        is_bare = not card.licence and is_list(root / layout.file)
        return read_own_list(root, layout.file) if is_bare else from_table(layout.file, card)
    if manifest := next((p.name for p in root.iterdir() if p.name.lower() == MANIFEST), None):
        return from_table(manifest, replace(card, layout=ImageTable(file=manifest)))
    if isinstance(layout, Lists):
        return read_lists(root, card, layout)
    if isinstance(layout, Names):
        return read_names(root, card, layout)
    if isinstance(layout, ImageTable):
        if table := shallowest(walk(root, card.skip), layout.file):
            return from_table(table, card)
        raise InputError(f"{root} lacks {layout.file}.")
    return _read_folder(root, card, choices)


def _read_folder(root: Path, card: Card, choices: Choices) -> Listing:
    """By its tables, if they label most images and no folder has the usual name of a class."""
    paths = walk(root, card.skip, whole=True)
    images, aside = image_files(root, paths)
    manifests, notes = ([], []) if card.licence else manifests_among(root, paths, card, choices)
    labelled = [manifest for manifest in manifests if manifest.is_labelled]
    if isinstance(card.layout, Folders) and (table := shallowest(paths, card.layout.details)):
        manifests = manifests_in(root, table, Card(title=""), choices)
    folders = {name for path in images for name in path.split("/")[:-1]}
    is_chosen = any(pick(choices.label_from, each.sheet.headings) for each in labelled)
    has_classes = len({meaning(name) for name in folders if is_class_name(name)}) > 1
    has_classes = (has_classes and not is_chosen) or folder_level(choices.label_from) is not None
    listed = {file for manifest in labelled for file in manifest.found}
    if has_classes or len(listed) <= len(images) / 2:
        listing = read_folders(images, aside, card, choices)
        if manifests and len({sample.label for sample in listing.samples}) < 2:
            return combined(root, manifests)  # Its error says what the tables lack.
        add_details(root, listing, manifests)
    else:
        listing = combined(root, manifests)
        listing.notes.insert(0, "The classes are those of the folder's tables.")
    listing.notes += notes
    return listing


def _drop_repeats(listing: Listing, must_agree: bool) -> None:
    """A file that is in two parts stays in the later one, so that it is never trained on."""
    first: dict[str, Sample] = {}
    clashes, findings, in_several = [], dict[str, None](), dict[str, None]()
    for sample in listing.samples:
        earlier = first.setdefault(sample.path, sample)
        twice = f"{sample.path} is listed twice, with the"
        if earlier.label != sample.label:
            clashes.append(f"{twice} label '{earlier.label}' and '{sample.label}'")
            findings |= dict.fromkeys((earlier.label, sample.label))
        if patient_key(earlier.patient) != patient_key(sample.patient):
            clashes.append(f"{twice} patient '{earlier.patient}' and '{sample.patient}'")
        if earlier.split != sample.split:
            in_several[sample.path] = None
            later = max(earlier.split, sample.split, key=("", "train", "val", "test").index)
            first[sample.path] = replace(earlier, split=later)
    if clashes and must_agree:
        remedy = f"\nTo tell one finding from the rest, add one of:{options('label', findings)}"
        raise InputError(f"Some rows disagree:{bullet_list(clashes)}{remedy if findings else ''}")
    if repeats := len(listing.samples) - len(first):
        listing.notes.append(f"Counted once: {counted(repeats, 'repeated row')}.")
    if in_several:
        listing.notes.append(
            f"Listed in two parts of the official split, and kept only in the later: "
            f"{counted(len(in_several), 'file')}."
        )
    listing.samples, listing.in_several_parts = list(first.values()), list(in_several)


def _drop_unmasked(listing: Listing) -> None:
    sources = {sample.source for sample in listing.samples if sample.mask}
    kept = [sample for sample in listing.samples if sample.mask or sample.source not in sources]
    if count := len(listing.samples) - len(kept):
        listing.notes.append(f"Left out: {counted(count, 'image')} without a lung mask.")
    listing.samples = kept


def _unify_labels(listing: Listing, use_standard_names: bool) -> None:
    """Labels that mean the same are one class, under its commonest spelling."""
    counts = Counter(sample.label for sample in listing.samples)
    commonest = {meaning(label): label for label in sorted(counts, key=lambda x: (counts[x], x))}
    names = {x: meaning(x) if use_standard_names else commonest[meaning(x)] for x in sorted(counts)}
    listing.samples = [replace(sample, label=names[sample.label]) for sample in listing.samples]
    if changed := [f"{old} as {new}" for old, new in names.items() if folded(old) != folded(new)]:
        listing.notes.append(f"Classes are read so: {', '.join(changed)}.")


def _read_name(sample: Sample, card: Card) -> Sample:
    label, source = (by_name(r, sample.name) for r in (card.label_in_name, card.source_in_name))
    if card.source_in_url and (site := _WEB_SITE.search(sample.attributes.get("url", ""))):
        source = site[1].lower()
    return replace(sample, label=label or sample.label, source=source or sample.source)


def _add_patients(root: Path, samples: list[Sample], rule: Patients) -> list[Sample]:
    """By a card's own rules."""
    looked_up = {}
    if rule.table and (table := shallowest(walk(root), rule.table.file)):
        path, patient = (rule.table.columns[name] for name in ("path", "patient"))
        rows = read_table(root / table, (path, patient), {})
        looked_up = {stem(row.cells[path]): row.cells[patient] for row in rows}

    def identified(sample: Sample) -> Sample:
        name = stem(sample.name)
        if listed := sample.patient or looked_up.get(name):
            match = re.match(rule.in_id, listed) if rule.in_id else None
            origin = sample.patient_from or "a table"
            return replace(sample, patient=match[1] if match else listed, patient_from=origin)
        if rule.runs_of and (numbers := re.findall(r"\d+", name)):
            run = f"{sample.label} run {(int(numbers[-1]) - 1) // rule.runs_of}"
            return replace(sample, patient=run, patient_from="blocks of file numbers")
        return sample

    return list(map(identified, samples))


def _mix(root: Path, layout: Mixture) -> Listing:
    """A fixed pseudo-random draw from each card, whose folders lie in `root`."""
    mixed = Listing()
    for part in layout.parts:
        card = load_card(part.card)
        listing = list_samples(root / part.card, card, Choices())
        mixed.missing += [f"{part.card}/{missing}" for missing in listing.missing]
        labels = {sample.label for sample in listing.samples}
        classes = class_of_label(labels, card.classes, partial=True)
        shuffled = sorted(listing.samples, key=lambda sample: digest(sample.name))
        for label, count in part.take.items():
            chosen = [sample for sample in shuffled if classes.get(sample.label) == label][:count]
            mixed.samples += [
                Sample(
                    f"{part.card}/{sample.path}",
                    label,
                    sample.patient and f"{part.card}/{sample.patient}",
                    source=part.card,
                    attributes=sample.attributes,
                    patient_from=sample.patient_from,
                    mask=sample.mask and f"{part.card}/{sample.mask}",
                    other_mask=sample.other_mask and f"{part.card}/{sample.other_mask}",
                )
                for sample in chosen
            ]
    return mixed
