"""Images whose names give their classes, perhaps each with a text file of facts."""

import re
from pathlib import Path

from harness.data.cards import Card, Names
from harness.data.layouts.folders import image_files
from harness.data.samples import Listing, Sample
from harness.data.tree import stem, walk


def read_names(root: Path, card: Card, layout: Names) -> Listing:
    paths = walk(root, card.skip, whole=True)
    texts = {stem(path.rpartition("/")[2]): path for path in paths if path.endswith(".txt")}
    images, aside = image_files(root, [path for path in paths if not path.endswith(".txt")])
    listing = Listing(passed_over=aside)
    for path in images:
        name = path.rpartition("/")[2]
        if label := by_name(card.label_in_name, name):
            file = texts.get(stem(name))
            text = (root / file).read_text("utf-8", "replace") if file else ""
            found = {n: re.search(rule, text, re.IGNORECASE) for n, rule in layout.facts.items()}
            attributes = {name: match[1] for name, match in found.items() if match}
            listing.samples.append(Sample(path, label, attributes=attributes))
        else:
            aside.setdefault("its name gives no class", []).append(path)
    return listing


def by_name(rules: dict[str, str], name: str) -> str:
    """The value of the first regular expression that a file's name holds, or ""."""
    return next((v for rule, v in rules.items() if re.search(rule, name, re.IGNORECASE)), "")
