"""Label lists: rows of `patient file label [source]`, separated by spaces."""

from collections import defaultdict
from pathlib import Path

from harness.common.errors import InputError, counted
from harness.data.cards import Card, Lists
from harness.data.images import has_image_suffix
from harness.data.layouts.labelling import Labeller
from harness.data.layouts.parts import split_name
from harness.data.locator import Locator, NotFoundError
from harness.data.samples import UNLABELLED, Listing, Sample
from harness.data.tree import shallowest, walk
from harness.storage.sheets import read_text

LISTS = "the lists"
_SOURCE_SPELLINGS = {"rnsa": "rsna"}


def parse_list(path: Path, labeller: Labeller, split: str = "") -> list[Sample]:
    """A list's rows, read around the file's name: an id may hold spaces, and is optional."""
    samples = []
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if not (words := line.split()):
            continue
        where = f"{path}, line {number}"
        files = [place for place, word in enumerate(words) if has_image_suffix(word)]
        has_source = len(words) > 3 and labeller.match(words[-1]) is None
        place = files[-1] if files else len(words) - 2 - has_source
        label, source, *extra = [*words[place + 1 :], "", ""]
        if any(extra) or place < 0 or (labeller.rules and not (place and label)):
            raise InputError(f"{where}: expected 'patient file label [source]', not '{line[:80]}'.")
        label, patient = labeller.require(label or UNLABELLED, where), " ".join(words[:place])
        source = _SOURCE_SPELLINGS.get(source.lower(), source.lower())
        samples.append(
            Sample(words[place], label, patient, split, source, patient_from=patient and LISTS)
        )
    return samples


def is_list(path: Path) -> bool:
    """Whether a text file starts with an image's row, where a table would have its header."""
    if path.suffix.lower() not in (".txt", ".lst", ""):
        return False
    return any(map(has_image_suffix, read_text(path).strip().partition("\n")[0].split()))


def read_own_list(root: Path, name: str) -> Listing:
    """A list that was given as the data set, with its images anywhere below it."""
    listing, locator = Listing(), Locator(root, "")
    parts = split_name(Path(name).stem)[:1]
    for sample in parse_list(root / name, Labeller({})):
        try:
            listing.add(sample, locator.search(sample.path, [*parts, sample.label]))
        except NotFoundError as reason:
            listing.add(sample, reason)
    return listing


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
            listing.add(sample, matches[0] if len(matches) == 1 else NotFoundError.among(matches))

    if unlisted := sum(map(len, by_name.values())) - len({s.path for s in listing.samples}):
        listing.notes.append(f"Not used: {counted(unlisted, 'unlisted image')}.")
    return listing
