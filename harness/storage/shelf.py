"""Records of one size in the cache, a key each. They lie in batches, so adding is cheap."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from harness.common.threads import map_in_threads
from harness.storage.cache import CacheEntry, recall, remember
from harness.storage.digests import digest

_BATCH = 1024
_FILE = "records"
Catalogue = dict[str, list[str]]
"""The keys in each batch."""


@dataclass(frozen=True)
class Records:
    """Each is read when it is asked for, so that no memory grows with their number."""

    dtype: np.dtype[Any]
    places: list[tuple[str, int]]

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, number: int) -> Any:
        file, place = self.places[number]
        return np.fromfile(file, self.dtype, 1, offset=place * self.dtype.itemsize)[0]


@dataclass(frozen=True)
class Shelf:
    kind: str
    key: str
    dtype: np.dtype[Any]

    def put(self, records: Iterable[tuple[str, Any]]) -> Catalogue:
        added, records = {}, iter(records)
        while batch := dict(islice(records, _BATCH)):
            entry = CacheEntry(self.kind, digest(self.key, list(batch)))
            with entry.filling() as is_empty:
                if is_empty:
                    (entry.folder / _FILE).write_bytes(np.stack(list(batch.values())).data)
            added[entry.key] = list(batch)
        if added:
            remember(self.kind, self.key, recall(self.kind, self.key, Catalogue) | added)
        return added

    def get(self, keys: Sequence[str], compute: Callable[[int], Any]) -> Records:
        """`compute` is given the place in `keys` of each record that is absent or damaged."""
        absent, found = {key: number for number, key in enumerate(keys)}, {}

        def take(batch: str, held: list[str]) -> None:
            file = str(CacheEntry(self.kind, batch).folder / _FILE)
            for place, key in enumerate(held):
                if absent.pop(key, None) is not None:
                    found[key] = (file, place)

        for batch, held in recall(self.kind, self.key, Catalogue).items():
            if not absent.keys().isdisjoint(held) and CacheEntry(self.kind, batch).exists():
                take(batch, held)
        computed = map_in_threads(compute, list(absent.values()))
        for batch, held in self.put(zip(list(absent), computed, strict=True)).items():
            take(batch, held)
        return Records(self.dtype, [found[key] for key in keys])
