"""Labels that list several findings, of which one is told from the rest."""

import re
from collections import Counter, defaultdict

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
    findings = {label: _findings(label, labels) for label in labels}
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


def _findings(label: str, labels: Counter[str]) -> list[str]:
    """A comma may be part of a name, so it divides only where a piece is a label by itself."""
    pieces = [piece for piece in map(str.strip, re.split(r"[|;,]", label)) if piece]
    return pieces if "|" in label or any(piece in labels for piece in pieces) else [label]
