"""`paper`: a paper's own steps, leaks included."""

from collections import Counter

import numpy as np

from harness.data.partition import partition
from harness.data.split import Fold, Indices, LabelledDataset, Split
from harness.plugin import PaperProtocol
from harness.protocols.official import official_test
from harness.protocols.protocol import Protocol, SplitRequest
from harness.storage.digests import digest

Items = Indices
"""An array (n, 2) of a row of the data set and its combination of augmentation levels."""


class Paper(Protocol):
    name = "paper"
    in_words = (
        "Each method followed its paper's own steps, which can put a patient or a copy of a "
        "picture in both training and testing"
    )
    is_ranked = False
    follows_paper = True
    prepares_batches = False
    shares_search = True
    by_group = False
    """Whether groups are split before anything is augmented."""

    def steps(self, declared: PaperProtocol | None) -> PaperProtocol:
        return declared or PaperProtocol()

    def split(self, data: LabelledDataset, request: SplitRequest) -> Split:
        rows, paper, seed = data.rows, request.paper, request.seed
        combinations = request.combinations
        if paper.deduplicate:
            rows = rows[np.sort(np.unique(data.originals[rows], return_index=True)[1])]
        size = _class_size(data, rows, paper, combinations)
        items = np.stack([rows, np.zeros_like(rows)], axis=1)
        if size and not self.by_group:
            items = _fill(data, items, size, combinations, seed)

        folds = []
        for index, repeat in enumerate(paper.repeats):
            parts = _cut(data, items, paper, index, self.by_group, seed)
            if size and self.by_group:
                parts = [
                    _fill(data, part, max(1, round(size * share)), combinations, seed)
                    for part, share in zip(parts, repeat.shares, strict=True)
                ]
            train, val, test = (_shuffled(data, part, seed) for part in parts)
            drawn = {"train": train[:, 1], "val": val[:, 1], "test": test[:, 1]}
            folds.append(
                Fold(train[:, 0], val[:, 0], test[:, 0], drawn if combinations > 1 else {})
            )
        return Split(data, folds)


def _class_size(
    data: LabelledDataset, rows: Indices, paper: PaperProtocol, combinations: int
) -> int | None:
    if paper.per_class is None or paper.repeat_variants:
        return paper.per_class
    return min(paper.per_class, min(Counter(data.labels[rows].tolist()).values()) * combinations)


def _fill(
    data: LabelledDataset, originals: Items, size: int, combinations: int, seed: int
) -> Items:
    """Each class at `size`: its originals first, then augmented copies of each in turn."""
    filled = []
    for label in np.unique(data.labels[originals[:, 0]]):
        own = _shuffled(data, originals[data.labels[originals[:, 0]] == label], seed)[:, 0]
        turn, place = np.divmod(np.arange(size), len(own))
        # Each image goes through its combinations from a start of its own, so that all are used.
        combination = np.where(turn > 0, 1 + (turn - 1 + place) % max(combinations - 1, 1), 0)
        combination = np.where(turn % combinations == 0, 0, combination)
        number = combination + combinations * (turn // combinations)
        filled.append(np.stack([own[place], number], axis=1))
    return np.concatenate(filled) if filled else originals


def _cut(
    data: LabelledDataset, items: Items, paper: PaperProtocol, index: int, grouped: bool, seed: int
) -> list[Items]:
    """The training, validation and test parts of one repeat."""
    shares = paper.repeats[index].shares

    def deal(chosen: Items, shares: tuple[float, ...], seed: int) -> list[Items]:
        units = [
            data.groups[row] if grouped else f"{row} {combination}"
            for row, combination in chosen.tolist()
        ]
        part = partition(units, data.labels[chosen[:, 0]].tolist(), shares, seed)
        return [chosen[part == number] for number in range(len(shares))]

    if paper.official_test:
        is_test = np.isin(items[:, 0], official_test(data))
        test_groups = {data.groups[row] for row in items[is_test, 0]} if grouped else set()
        apart = np.array([data.groups[row] not in test_groups for row in items[:, 0]])
        return [*deal(items[~is_test & apart], shares[:2], seed), items[is_test]]
    if paper.disjoint_tests:
        count = len(paper.repeats)
        block_shares, untested = (shares[2],) * count, 1 - shares[2] * count
        blocks = deal(items, (*block_shares, untested) if untested > 0.001 else block_shares, seed)
        rest = np.concatenate(blocks[:index] + blocks[index + 1 :])
        return [*deal(rest, shares[:2], seed + index), blocks[index]]
    return deal(items, shares, seed * len(paper.repeats) + index)


def _shuffled(data: LabelledDataset, items: Items, seed: int) -> Items:
    keys = [
        digest(seed, data.dataset.name_digests[row], combination)
        for row, combination in items.tolist()
    ]
    return items[np.argsort(np.array(keys, dtype=str), kind="stable")]
