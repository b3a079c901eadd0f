"""A data set's duplicates. Every step is cached, and builds on the last one for that folder."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from harness.data.dataset import Dataset
from harness.storage.cache import CacheEntry, cached_folder, cached_value, recall, remember
from harness.storage.digests import digest
from harness.storage.shelf import Records, Shelf
from harness.storage.versions import source_digest, versions

if TYPE_CHECKING:  # It imports OpenCV, which a cached answer does not need.
    from harness.data.copies.search import Gallery, Matches


SIMILARITY = 0.9
_WORTH_SAYING = 1000
NEEDS_OWN_PROCESS = sys.platform == "darwin"
"""There faiss and torch each bring an OpenMP library, and the second one to start crashes."""


class Pair(NamedTuple):
    a: int
    b: int
    similarity: float


class _Found(msgspec.Struct, frozen=True):
    pictures: list[str] = []
    pairs: list[Pair] = []


def find_duplicates(
    dataset: Dataset,
    other: Dataset | None = None,
    say: Callable[[str], None] = lambda message: None,
) -> list[Pair]:
    """Pairs of rows, most similar first: within `dataset`, or from it to `other`.

    Among many copies of one picture, not every pair is listed, but enough to link them all.
    """
    threshold = max(
        each.card.duplicate_similarity or SIMILARITY for each in (dataset, other) if each
    )
    own = _Pictures(dataset)
    pairs = _between(own, _Pictures(other), threshold) if other else _within(own, threshold, say)
    return sorted(pairs, key=lambda pair: (-pair.similarity, pair.a, pair.b))


class _Pictures:
    """The distinct pictures of a data set, and the rows that show each."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, rows = dataset, defaultdict(list)
        for row, file in enumerate(dataset.files):
            rows[file.picture].append(row)
        self.digests, self.rows = list(rows), list(rows.values())
        self.key = digest(self.digests, _code())
        self.folder = digest(ascii(dataset.root), _code())

    @cached_property
    def gallery(self) -> "Gallery":
        from harness.data.copies.keypoints import RECORD, find_keypoints
        from harness.data.copies.search import Gallery, one_thread_each

        every = self.dataset.thumbnails
        thumbnails = Records(every.dtype, [every.places[rows[0]] for rows in self.rows])
        shelf = Shelf("keypoints", digest(self.folder, versions("opencv-python-headless")), RECORD)
        with one_thread_each():
            keypoints = shelf.get(self.digests, lambda number: find_keypoints(thumbnails[number]))
        return Gallery(self.digests, thumbnails, keypoints)

    def index(self) -> Path:
        from harness.data.copies.search import write_index

        libraries = versions("opencv-python-headless", "faiss-cpu")
        key, last = digest(self.key, libraries), digest("last", self.folder, libraries)

        def build(folder: Path) -> None:
            earlier = _last("indexes", last, key)
            _run(write_index, self.gallery, earlier and earlier.folder, folder)

        folder = cached_folder("indexes", key, build)
        remember("indexes", last, key)
        return folder


def _within(own: _Pictures, threshold: float, say: Callable[[str], None]) -> Iterator[Pair]:
    key, last = digest(own.key, threshold), digest("last", own.folder, threshold)

    def search() -> _Found:
        from harness.data.copies.search import search_within

        entry = _last("duplicates", last, key)
        known, new = _still_known(entry.read(_Found) if entry else _Found(), own.digests)
        if len(new) > _WORTH_SAYING:
            say(f"Looking for copies among {len(new):,} images. This is done once.")
        matches = _run(search_within, own.gallery, own.index(), threshold, known, new)
        remember("duplicates", last, key)
        return _Found(own.digests, [Pair(*pair, value) for pair, value in matches.items()])

    for a, b, similarity in cached_value("duplicates", key, _Found, search).pairs:
        yield Pair(own.rows[a][0], own.rows[b][0], similarity)
    for first, *others in own.rows:
        yield from (Pair(first, row, 1.0) for row in others)


def _between(own: _Pictures, other: _Pictures, threshold: float) -> Iterator[Pair]:
    def search() -> list[Pair]:
        from harness.data.copies.search import search_between

        matches = _run(search_between, own.gallery, other.gallery, other.index(), threshold)
        theirs = {picture: number for number, picture in enumerate(other.digests)}
        matches |= {(a, theirs[each]): 1.0 for a, each in enumerate(own.digests) if each in theirs}
        return [Pair(*pair, similarity) for pair, similarity in matches.items()]

    key = digest(own.key, other.key, threshold)
    for a, b, similarity in cached_value("duplicates", key, list[Pair], search):
        yield from (Pair(row, other.rows[b][0], similarity) for row in own.rows[a])
        yield from (Pair(own.rows[a][0], row, similarity) for row in other.rows[b][1:])


def _still_known(earlier: _Found, pictures: list[str]) -> tuple["Matches", list[int]]:
    """The earlier matches that hold, and the pictures that are new or have lost a partner."""
    number = {picture: place for place, picture in enumerate(pictures)}
    now = [number.get(picture, -1) for picture in earlier.pictures]
    known, settled = {}, set(now)
    for a, b, similarity in earlier.pairs:
        low, high = sorted((now[a], now[b]))
        if low >= 0:
            known[low, high] = similarity
        else:
            settled.discard(high)
    return known, [place for place in number.values() if place not in settled]


def _last(kind: str, pointer: str, being_built: str) -> CacheEntry | None:
    key = recall(kind, pointer, str)
    return (
        entry
        if key not in ("", being_built) and (entry := CacheEntry(kind, key)).exists()
        else None
    )


def _run[T](step: Callable[..., T], *arguments: Any) -> T:
    if not NEEDS_OWN_PROCESS:
        return step(*arguments)
    from joblib.externals.loky import ProcessPoolExecutor

    with ProcessPoolExecutor(1) as process:
        return process.submit(step, *arguments).result()


def _code() -> str:
    return source_digest("data/copies/*.py")
