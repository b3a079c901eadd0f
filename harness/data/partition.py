"""Dealing groups into parts so that each part gets its share of every class."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from harness.storage.digests import digest


def partition(
    groups: Sequence[str], labels: Sequence[int], shares: Sequence[float], seed: int
) -> NDArray[np.intp]:
    """Each image's part. The order of dealing comes from hashes, so it is the same anywhere."""
    members: dict[str, Counter[int]] = defaultdict(Counter)
    for group, label in zip(groups, labels, strict=True):
        members[group][label] += 1
    totals = Counter(labels)
    groups_left = Counter(label for counts in members.values() for label in counts)
    held: list[Counter[int]] = [Counter() for _ in shares]

    def priority(group: str) -> tuple[bool, str]:
        # A group that would overfill a part goes first, while the others can make up for it.
        weight = max(count / totals[label] for label, count in members[group].items())
        return weight <= min(shares), digest(seed, group)

    def cost(part: int, counts: Counter[int]) -> tuple[int, float]:
        # The last groups of a class are kept for the parts that have none of it.
        starved = sum(
            held[part][label] > 0 and groups_left[label] <= sum(not h[label] for h in held)
            for label in counts
        )
        fullness = sum(
            count * (held[part][label] + count / 2) / (totals[label] ** 2 * shares[part])
            for label, count in sorted(counts.items())
        )
        return starved, fullness

    part_of = {}
    for group in sorted(members, key=priority):
        counts = members[group]
        part_of[group] = part = min(range(len(shares)), key=lambda part: cost(part, counts))
        held[part].update(counts)
        groups_left.subtract(counts.keys())
    return np.array([part_of[group] for group in groups], dtype=np.intp)
