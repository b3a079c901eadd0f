"""Each keypoint votes for the pictures of its nearest ones, and the winners are compared."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from harness.common.disjoint_sets import DisjointSets
from harness.common.threads import map_in_threads
from harness.data.copies.alignment import align, correlation
from harness.data.copies.index import AT_ONCE, KeypointIndex, Numbers, stacked
from harness.storage.shelf import Records

Matches = dict[tuple[int, int], float]
"""The similarity of pairs of pictures, by their numbers."""

_NEIGHBOURS = 4
_ALWAYS_TRIED, _MOST_TRIED, _FEWEST_VOTES = 1, 6, 4
_SPOKESMEN = 3
"""The members of a set of copies that look for more."""


@dataclass(frozen=True)
class Gallery:
    """The distinct pictures of a data set."""

    pictures: list[str]
    thumbnails: Records
    keypoints: Records


def write_index(gallery: Gallery, earlier: Path | None, folder: Path) -> None:
    KeypointIndex.of(gallery.pictures, gallery.keypoints, earlier).save(folder)


def search_between(asking: Gallery, gallery: Gallery, index: Path, threshold: float) -> Matches:
    voting = _Voting(gallery, index)
    candidates = voting.candidates(asking, range(len(asking.pictures)), _NEIGHBOURS)
    return _compare(asking, gallery, list(candidates), threshold)


def search_within(
    gallery: Gallery, index: Path, threshold: float, known: Matches, new: Sequence[int]
) -> Matches:
    """`known`, and the matches of the `new` pictures."""
    voting, matches, tried = _Voting(gallery, index), dict(known), set(known)
    sets = DisjointSets(len(gallery.pictures), known)
    alone = np.arange(len(gallery.pictures))
    candidates = list(voting.candidates(gallery, new, _NEIGHBOURS + 1, alone))
    while pairs := sorted({(min(pair), max(pair)) for pair in candidates} - tried):
        tried.update(pairs)
        matches |= (found := _compare(gallery, gallery, pairs, threshold))
        for pair in found:
            sets.join(*pair)
        # Close copies fill each other's lists of neighbours, so each set looks again beyond itself.
        leaders, candidates = np.array(sets.leaders()), []
        for reach, asking in _spokesmen(leaders, {sets.find(one) for one, _ in found}).items():
            candidates += voting.candidates(gallery, asking, _NEIGHBOURS + reach, leaders)
    return matches


@contextmanager
def one_thread_each() -> Iterator[None]:
    """For work that is already spread over our own threads."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        cv2.setNumThreads(before)


class _Voting:
    def __init__(self, gallery: Gallery, index: Path) -> None:
        self._index = KeypointIndex.load(index)
        number = {picture: place for place, picture in enumerate(gallery.pictures)}
        self._in_gallery = np.array([*(number.get(each, -1) for each in self._index.pictures), -1])

    def candidates(
        self, asking: Gallery, numbers: Sequence[int], neighbours: int, sets: Numbers | None = None
    ) -> Iterator[tuple[int, int]]:
        """With `sets`, the gallery is the asking one, and no picture votes for its own set."""
        at_once = max(1, min(AT_ONCE, 16 * AT_ONCE // neighbours))
        for start in range(0, len(numbers), at_once):
            some = numbers[start : start + at_once]
            vectors, owners = stacked(asking.keypoints, some)
            hits = self._in_gallery[self._index.nearest(vectors, neighbours)]
            if sets is not None:
                hits[sets[hits] == sets[np.array(some)[owners], None]] = -1
                hits[(hits >= 0).cumsum(axis=1) > _NEIGHBOURS] = -1
            ballots = np.split(hits, np.searchsorted(owners, range(1, len(some))))
            for number, own in zip(some, ballots, strict=True):
                yield from ((number, other) for other in _winners(own))


def _winners(ballots: Numbers) -> list[int]:
    pictures, votes = np.unique(ballots[ballots >= 0], return_counts=True)
    best = np.argsort(-votes, kind="stable")[:_MOST_TRIED]
    return pictures[best[: max(_ALWAYS_TRIED, (votes[best] >= _FEWEST_VOTES).sum())]].tolist()


def _spokesmen(leaders: Numbers, grown: Iterable[int]) -> dict[int, list[int]]:
    """Some members of each set that has grown, by how many neighbours it may take up."""
    members: dict[int, list[int]] = {leader: [] for leader in sorted(grown)}
    for number, leader in enumerate(leaders.tolist()):
        if leader in members:
            members[leader].append(number)
    by_reach = defaultdict[int, list[int]](list)
    for own in members.values():
        if len(own) > 2:
            by_reach[2 ** len(own).bit_length()] += own[:: -(-len(own) // _SPOKESMEN)]
    return by_reach


def _compare(
    one: Gallery, other: Gallery, pairs: Sequence[tuple[int, int]], threshold: float
) -> Matches:
    def similarity(pair: tuple[int, int]) -> float:
        a, b = pair
        if (affine := align(one.keypoints[a], other.keypoints[b])) is None:
            return 0
        return round(abs(correlation(one.thumbnails[a], other.thumbnails[b], affine)), 4)

    with one_thread_each():
        found = zip(pairs, map_in_threads(similarity, pairs), strict=True)
        return {pair: value for pair, value in found if value >= threshold}
