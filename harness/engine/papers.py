"""Carrying out a paper's protocol, as it stands or with the split by group first."""

from collections import Counter

import numpy as np

from harness.data.partition import partition
from harness.data.split import Fold, Labelled, Rows, Split, official_test
from harness.files import digest
from harness.plugin import PaperProtocol

Items = Rows
"""An array (n, 2) of a row of the data set and the number of its variant."""


def paper_split(
    data: Labelled, paper: PaperProtocol, variants: int, grouped: bool, seed: int
) -> Split:
    rows = data.rows
    if paper.deduplicate:
        included = set(rows.tolist())
        rows = np.setdiff1d(rows, [pair.b for pair in data.duplicates if pair.a in included])
    size = _class_size(data, rows, paper, variants)
    items = np.stack([rows, np.zeros_like(rows)], axis=1)
    if size and not grouped:
        items = _fill(data, items, size, variants, seed)

    folds = []
    for index, repeat in enumerate(paper.repeats):
        parts = _cut(data, items, paper, index, grouped, seed)
        if size and grouped:
            sizes = [max(1, round(size * share)) for share in repeat.shares]
            parts = [_fill(data, p, n, variants, seed) for p, n in zip(parts, sizes, strict=True)]
        train, val, test = parts = [_shuffled(data, part, seed) for part in parts]
        drawn = dict(zip(("train", "val", "test"), (part[:, 1] for part in parts), strict=True))
        folds.append(Fold(train[:, 0], val[:, 0], test[:, 0], drawn if variants > 1 else {}))
    return Split(data, "paper-grouped" if grouped else "paper", seed, folds)


def _class_size(data: Labelled, rows: Rows, paper: PaperProtocol, variants: int) -> int | None:
    if paper.per_class is None or paper.repeat_variants:
        return paper.per_class
    return min(paper.per_class, min(Counter(data.labels[rows].tolist()).values()) * variants)


def _fill(data: Labelled, originals: Items, size: int, variants: int, seed: int) -> Items:
    """Each class at `size`: its originals first, then variants of each in turn."""
    filled = []
    for label in np.unique(data.labels[originals[:, 0]]):
        own = _shuffled(data, originals[data.labels[originals[:, 0]] == label], seed)[:, 0]
        turn, place = np.divmod(np.arange(size), len(own))
        # Each image goes through its variants from a start of its own, so that all are used.
        variant = np.where(turn > 0, 1 + (turn - 1 + place) % max(variants - 1, 1), 0)
        variant = np.where(turn % variants == 0, 0, variant)
        filled.append(np.stack([own[place], variant + variants * (turn // variants)], axis=1))
    return np.concatenate(filled) if filled else originals


def _cut(
    data: Labelled, items: Items, paper: PaperProtocol, index: int, grouped: bool, seed: int
) -> list[Items]:
    """The training, validation and test parts of one repeat."""
    shares = paper.repeats[index].shares

    def deal(chosen: Items, shares: tuple[float, ...], seed: int) -> list[Items]:
        units = [
            data.groups[row] if grouped else f"{row} {variant}" for row, variant in chosen.tolist()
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
        blocks = deal(
            items,
            (*[shares[2]] * count, *[1 - shares[2] * count] * (shares[2] * count < 0.999)),
            seed,
        )
        rest = np.concatenate(blocks[:index] + blocks[index + 1 :])
        return [*deal(rest, shares[:2], seed + index), blocks[index]]
    return deal(items, shares, seed * len(paper.repeats) + index)


def _shuffled(data: Labelled, items: Items, seed: int) -> Items:
    keys = [digest(seed, data.dataset.digests[row], variant) for row, variant in items.tolist()]
    return items[np.argsort(np.array(keys, dtype=str), kind="stable")]
