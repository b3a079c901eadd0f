"""Labels that list several findings, of which one is told from the rest."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection

from msgspec.structs import replace

from harness.common.class_names import meaning
from harness.common.errors import InputError
from harness.data.choices import Choices, options, pick
from harness.data.samples import Listing


def absent(finding: str) -> str:
    return f"no {finding}"


def choose_finding(listing: Listing, choices: Choices) -> None:
    """Relabel the samples as having the chosen finding or not. Without one, each must have one."""
    choice = choices.label_from
    if listing.chosen.label_from or not choices.needs_classes:
        return
    labels = Counter(sample.label for sample in listing.samples)
    findings = _findings(labels)
    counts = Counter[str]()
    for label, count in labels.items():
        counts.update(dict.fromkeys(findings[label], count))
    of_image = defaultdict[str, set[str]](set)
    for sample in listing.samples:
        of_image[sample.path].update(map(meaning, findings[sample.label]))

    if finding := pick(choice, counts):
        # Sets that name a finding differently all take its first name.
        first = choice.split(",")[0].strip()
        name, wanted = pick(first, [finding]) or first, meaning(finding)
        listing.samples = [
            replace(sample, label=name if wanted in of_image[sample.path] else absent(name))
            for sample in listing.samples
        ]
        listing.chosen = replace(listing.chosen, label_from=finding)
    elif several := [label for label in labels if len(findings[label]) > 1]:
        raise InputError(
            f"Some images have several findings, such as '{several[0]}', and an image can have "
            "only one class. To tell one finding from the rest, add one of:"
            + options("label", (name for name, _ in counts.most_common()))
        )


def _findings(labels: Collection[str]) -> dict[str, list[str]]:
    """A comma or a bar may be part of a name, so it divides only where a piece recurs."""
    pieces = {x: [p for p in map(str.strip, re.split(r"[|;,]", x)) if p] or [x] for x in labels}
    alone, with_bars = set(labels), Counter(p for x in labels if "|" in x for p in set(pieces[x]))
    are_lists = any(count > 1 or p in alone for p, count in with_bars.items())
    return {
        label: own if (are_lists and "|" in label) or alone.intersection(own) else [label]
        for label, own in pieces.items()
    }
