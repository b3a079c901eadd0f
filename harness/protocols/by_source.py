"""`by-source`: each hospital in turn is the test part, and the others train and validate."""

import numpy as np

from harness.common.categories import NOT_GIVEN, categories
from harness.common.errors import InputError, bullet_list, counted
from harness.data.split import Indices, LabelledDataset, Split
from harness.protocols.protocol import Protocol, SplitRequest
from harness.protocols.strict import around_test

FEWEST_GROUPS = 2
"""Of each class, in a source that is tested. With one, its AUC would have no interval."""
MOST_SOURCES = 100


class BySource(Protocol):
    name = "by-source"
    in_words = (
        "Each hospital in turn was the test set, and the others gave the training and validation "
        "images, split by group"
    )
    tests_sources = True
    metric = "auc"  # A threshold that suits one hospital seldom suits the next.

    def split(self, data: LabelledDataset, request: SplitRequest) -> Split:
        samples, groups = data.dataset.samples, np.array(data.groups)
        named = categories("source", [samples[row].source for row in data.rows])
        unknown = named.pop(NOT_GIVEN, [])
        sources = {name: data.rows[places] for name, places in named.items()}
        tested = _testable(data, sources)
        known, folds, shared = np.delete(data.rows, unknown), [], set[int]()
        for number, test in enumerate(tested.values()):
            rest = known[~np.isin(groups[known], groups[test])]
            shared.update(np.setdiff1d(known, np.r_[rest, test]).tolist())
            folds.append(around_test(data, test, (request.seed, number), rest))
        untested = [name for name in sources if name not in tested]
        notes = {
            f"Never tested, since they lack {FEWEST_GROUPS} patients of each class: "
            f"{', '.join(untested)}.": untested,
            f"Not used, since their source is unknown: {counted(len(unknown), 'image')}.": unknown,
            "Left out of training while their patient or a copy is tested at another source: "
            f"{counted(len(shared), 'image')}.": shared,
        }
        return Split(data, folds, [note for note, applies in notes.items() if applies])


def _testable(data: LabelledDataset, sources: dict[str, Indices]) -> dict[str, Indices]:
    counts = {name: data.group_counts(rows) for name, rows in sources.items()}
    tested = {name: rows for name, rows in sources.items() if min(counts[name]) >= FEWEST_GROUPS}
    name = data.dataset.name
    if not sources:
        raise InputError(
            f"'{name}' does not say which hospital each image is from. Give its table a column "
            "'source', or put each hospital's class folders in a folder of its own."
        )
    if len(tested) < 2:
        lines = [
            f"{source}: {', '.join(f'{n:,} {c}' for n, c in zip(own, data.classes, strict=True))}"
            for source, own in counts.items()
        ]
        raise InputError(
            f"--protocol by-source needs two sources that each have {FEWEST_GROUPS} or more "
            f"patients of every class. '{name}' has these:{bullet_list(lines)}\n"
            "--only chooses the classes."
        )
    if len(tested) > MOST_SOURCES:
        raise InputError(
            f"'{name}' has {len(tested):,} sources, above the limit of {MOST_SOURCES}."
        )
    return tested
