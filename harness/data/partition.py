"""Dealing groups into parts so that each part gets its share of every class.

Most groups are lined up by a hash and the line is cut, so a group that grows, comes or goes moves
only its neighbours at the cuts. Large groups, and those of small classes, are placed one by one.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from harness.storage.digests import digest

Seed = int | tuple[int, ...]


def partition(
    groups: Sequence[str], labels: Sequence[int], shares: Sequence[float], seed: Seed
) -> NDArray[np.intp]:
    """Each image's part. The order of dealing comes from hashes, so it is the same anywhere."""
    deal = _Deal(groups, labels, shares)
    small = defaultdict[int, list[str]](list)
    large: list[str] = []
    for group in sorted(deal.members, key=lambda group: digest(seed, group)):
        rarest = min(deal.members[group], key=deal.rarity)
        (large if deal.weight(group) > min(shares) / 2 else small[rarest]).append(group)
    # A group that would overfill a part goes first, while the others can make up for it.
    deal.one_by_one(sorted(large, key=lambda group: deal.weight(group) <= min(shares)))
    for label in sorted(small, key=deal.rarity):
        deal.by_cutting(small[label], label)
    return np.array([deal.part_of[group] for group in groups], dtype=np.intp)


class _Deal:
    def __init__(
        self, groups: Sequence[str], labels: Sequence[int], shares: Sequence[float]
    ) -> None:
        self.members: dict[str, Counter[int]] = defaultdict(Counter)
        for group, label in zip(groups, labels, strict=True):
            self.members[group][label] += 1
        self.shares, self.totals = [share / sum(shares) for share in shares], Counter(labels)
        self.groups_left = Counter(label for counts in self.members.values() for label in counts)
        self.held: list[Counter[int]] = [Counter() for _ in shares]
        self.part_of: dict[str, int] = {}

    def rarity(self, label: int) -> tuple[int, int]:
        return self.totals[label], label

    def weight(self, group: str) -> float:
        return max(count / self.totals[label] for label, count in self.members[group].items())

    def one_by_one(self, groups: Sequence[str]) -> None:
        for group in groups:
            self._give(group, min(range(len(self.held)), key=lambda part: self._cost(part, group)))

    def by_cutting(self, groups: Sequence[str], label: int) -> None:
        held = np.array([counts[label] for counts in self.held])
        lacking = np.maximum(0, np.array(self.shares) * self.totals[label] - held)
        sizes = np.array([self.members[group][label] for group in groups])
        middles = (sizes.cumsum() - sizes / 2) / sizes.sum()
        parts = np.searchsorted((lacking.cumsum() / lacking.sum()).round(9), middles.round(9))
        if not set(np.flatnonzero(held == 0).tolist()) <= set(parts.tolist()):
            self.one_by_one(groups)
            return
        for group, part in zip(groups, parts.tolist(), strict=True):
            self._give(group, part)

    def _give(self, group: str, part: int) -> None:
        self.part_of[group] = part
        self.held[part].update(self.members[group])
        self.groups_left.subtract(self.members[group].keys())

    def _cost(self, part: int, group: str) -> tuple[int, float]:
        counts, held = self.members[group], self.held
        # The last groups of a class are kept for the parts that have none of it.
        starved = sum(
            held[part][label] > 0 and self.groups_left[label] <= sum(not h[label] for h in held)
            for label in counts
        )
        fullness = sum(
            count * (held[part][label] + count / 2) / (self.totals[label] ** 2 * self.shares[part])
            for label, count in sorted(counts.items())
        )
        return starved, fullness
