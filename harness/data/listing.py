"""From a card and its folder to labelled samples with patient ids."""

import re
from collections import Counter
from pathlib import Path

from msgspec.structs import replace

from harness.common.class_names import class_of_label, meaning
from harness.common.errors import InputError, counted
from harness.data.cards import Card, ImageTable, Lists, Mixture, Patients, load_card
from harness.data.layouts.folders import read_folders
from harness.data.layouts.labelling import Labeller
from harness.data.layouts.lists import read_lists
from harness.data.layouts.table import parse_table, read_table_layout
from harness.data.masks import add_masks
from harness.data.samples import Listing, Sample
from harness.data.tree import shallowest, stem, walk
from harness.storage.digests import digest

MANIFEST = "manifest.csv"


def list_samples(root: Path, card: Card) -> Listing:
    if isinstance(card.layout, Mixture):
        return _mix(root, card.layout)
    listing = _read(root, card)
    _drop_repeats(listing)
    samples = _unify_case(listing.samples)
    if card.discover_classes:
        names = {label: meaning(label) for label in sorted({sample.label for sample in samples})}
        samples = [replace(sample, label=names[sample.label]) for sample in samples]
        mapping = ", ".join(f"{folder} as {name}" for folder, name in names.items())
        listing.notes.append(f"The class folders are read so: {mapping}.")
    samples = [_read_name(sample, card) for sample in samples]
    listing.samples = _add_patients(root, samples, card.patients)
    add_masks(root, listing)
    return listing


def _read(root: Path, card: Card) -> Listing:
    layout = card.layout
    if isinstance(layout, ImageTable) and (root / layout.file).is_file():
        return read_table_layout(root, layout.file, card, layout)
    if manifest := next((p.name for p in root.iterdir() if p.name.lower() == MANIFEST), None):
        return read_table_layout(root, manifest, card, ImageTable(file=manifest))
    if isinstance(layout, Lists):
        return read_lists(root, card, layout)
    if isinstance(layout, ImageTable):
        if table := shallowest(walk(root, card.skip), layout.file):
            return read_table_layout(root, table, card, layout)
        raise InputError(f"{root} lacks {layout.file}.")
    return read_folders(root, card)


def _drop_repeats(listing: Listing) -> None:
    first: dict[str, Sample] = {}
    for sample in listing.samples:
        earlier = first.setdefault(sample.path, sample)
        for field in ("label", "patient", "split"):
            one, other = getattr(earlier, field), getattr(sample, field)
            if one.casefold() != other.casefold():
                raise InputError(
                    f"{sample.path} is listed twice, with the {field} '{one}' and '{other}'."
                )
    if repeats := len(listing.samples) - len(first):
        listing.notes.append(f"Counted once: {counted(repeats, 'repeated row')}.")
    listing.samples = list(first.values())


def _unify_case(samples: list[Sample]) -> list[Sample]:
    """Labels that differ only in case are one class, under its commonest spelling."""
    counts = Counter(sample.label for sample in samples)
    spelling = {label.casefold(): label for label in sorted(counts, key=lambda x: (counts[x], x))}
    return [replace(sample, label=spelling[sample.label.casefold()]) for sample in samples]


def _read_name(sample: Sample, card: Card) -> Sample:
    def found(rules: dict[str, str], default: str) -> str:
        name = _name(sample)
        return next(
            (v for rule, v in rules.items() if re.search(rule, name, re.IGNORECASE)), default
        )

    label = found(card.label_in_name, sample.label)
    return replace(sample, label=label, source=found(card.source_in_name, sample.source))


def _add_patients(root: Path, samples: list[Sample], rule: Patients) -> list[Sample]:
    looked_up = {}
    if rule.table and (table := shallowest(walk(root), rule.table.file)):
        rows = parse_table(root / table, rule.table, Labeller({}))
        looked_up = {stem(row.path): row.patient for row in rows}

    def patient(sample: Sample) -> str:
        name = stem(_name(sample))
        if listed := sample.patient or looked_up.get(name):
            match = re.match(rule.in_id, listed) if rule.in_id else None
            return match[1] if match else listed
        if rule.runs_of and (numbers := re.findall(r"\d+", name)):
            return f"{sample.label} run {(int(numbers[-1]) - 1) // rule.runs_of}"
        matches = (re.match(pattern, name) for pattern in rule.in_name)
        return next((match[1] for match in matches if match), "")

    return [replace(sample, patient=patient(sample)) for sample in samples]


def _mix(root: Path, layout: Mixture) -> Listing:
    """A fixed pseudo-random draw from each card, whose folders lie in `root`."""
    mixed = Listing()
    for part in layout.parts:
        card = load_card(part.card)
        listing = list_samples(root / part.card, card)
        mixed.missing += [f"{part.card}/{missing}" for missing in listing.missing]
        labels = {sample.label for sample in listing.samples}
        classes = class_of_label(labels, card.classes, partial=True)
        shuffled = sorted(listing.samples, key=lambda sample: digest(_name(sample)))
        for label, count in part.take.items():
            chosen = [sample for sample in shuffled if classes.get(sample.label) == label][:count]
            mixed.samples += [
                Sample(
                    f"{part.card}/{sample.path}",
                    label,
                    sample.patient and f"{part.card}/{sample.patient}",
                    source=part.card,
                    attributes=sample.attributes,
                    mask=sample.mask and f"{part.card}/{sample.mask}",
                )
                for sample in chosen
            ]
    return mixed


def _name(sample: Sample) -> str:
    return sample.path.rpartition("/")[2]
