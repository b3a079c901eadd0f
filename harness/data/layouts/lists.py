"""Label lists: rows of `patient file label [source]`, separated by spaces."""

from collections import defaultdict
from pathlib import Path

from msgspec.structs import replace

from harness.common.errors import InputError, counted
from harness.data.cards import Card, Lists
from harness.data.images import has_image_suffix
from harness.data.layouts.labelling import Labeller
from harness.data.samples import Listing, Sample
from harness.data.tree import shallowest, walk
from harness.storage.sheets import read_text

LISTS = "the lists"
_SOURCE_SPELLINGS = {"rnsa": "rsna"}


def parse_list(path: Path, labeller: Labeller, split: str = "") -> list[Sample]:
    """A list's rows, read from the right: ids may hold spaces, and the source is optional."""
    samples = []
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        words = line.split()
        if not words:
            continue
        where = f"{path}, line {number}"
        has_source = len(words) > 3 and not has_image_suffix(words[-2])
        has_source = has_source and labeller.match(words[-1]) is None
        source = words.pop().lower() if has_source else ""
        if len(words) < 3:
            raise InputError(f"{where}: expected 'patient file label [source]', not '{line[:80]}'.")
        label = labeller.require(words[-1], where)
        source = _SOURCE_SPELLINGS.get(source, source)
        patient = " ".join(words[:-2])
        samples.append(Sample(words[-2], label, patient, split, source, patient_from=LISTS))
    return samples


def read_lists(root: Path, card: Card, layout: Lists) -> Listing:
    paths = walk(root, card.skip)
    by_name = defaultdict(list)
    for path in filter(has_image_suffix, paths):
        by_name[path.rpartition("/")[2]].append(path)

    listing, labeller = Listing(), Labeller(card.labels)
    for split, name in layout.files.items():
        if (list_path := shallowest(paths, name)) is None:
            raise InputError(f"{root} lacks the list {name}.")
        for sample in parse_list(root / list_path, labeller, split):
            matches = by_name.get(sample.path, [])
            matches = [path for path in matches if f"/{split}/" in f"/{path}"] or matches
            if len(matches) == 1:
                listing.samples.append(replace(sample, path=matches[0]))
            else:
                reason = f"could be {' or '.join(matches)}" if matches else "no such file"
                listing.missing.append(f"{sample.path}: {reason}")

    if unlisted := sum(map(len, by_name.values())) - len({s.path for s in listing.samples}):
        listing.notes.append(f"Not used: {counted(unlisted, 'unlisted image')}.")
    return listing
