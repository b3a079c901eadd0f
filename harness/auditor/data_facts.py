"""Holding a table against what is known of its data set."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from harness.common import class_names
from harness.data.cards import Folders, Names, Patients, load_card
from harness.data.choices import IMAGES_ONLY
from harness.data.dataset import load_dataset
from harness.data.locations import locate
from harness.reported.claims import Claim


@dataclass(frozen=True)
class DataFacts:
    name: str
    originals: dict[str, int]
    """The images of each class, by its meaning."""
    confounds: list[str]
    has_patient_ids: bool

    def excesses(self, claim: Claim) -> list[str]:
        """Classes with more test images than the whole set has."""
        return [
            f"{size:,} {label} test images, from {have:,} in all of {self.name}"
            for label, size in claim.supports.items()
            if size and 0 < (have := self.originals.get(class_names.meaning(label), 0)) < size
        ]


def data_facts(dataset: str | Path, data_dir: str | Path | None) -> DataFacts:
    """From the card, which describes the published set; without one, from the files."""
    location = locate(dataset, data_dir)
    card, counts = location.card, Counter[str]()
    if card.licence and not card.synthetic:
        parts = [load_card(part.name) for part in location.parts()]
        has_ids = not any(
            isinstance(part.layout, Folders | Names)
            and (part.patients == Patients() or part.patients.runs_of)
            for part in parts
        )
        sizes = card.counts
    else:
        samples = load_dataset(location, skip_unreadable=True, choices=IMAGES_ONLY).samples
        has_ids, sizes = any(s.patient for s in samples), Counter(s.label for s in samples)
    for label, count in sizes.items():
        counts[class_names.meaning(label)] += count
    counts[class_names.PNEUMONIA] += counts[class_names.BACTERIAL] + counts[class_names.VIRAL]
    return DataFacts(location.name, dict(counts), card.confounds, has_ids)
