"""Scores and gaps from earlier leaderboards, so that only new results are scored."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import msgspec

from harness.storage.cache import recall, remember
from harness.storage.digests import digest
from harness.storage.versions import library_versions, source_digest


class ScoreCache:
    """For the results in one folder. Without a folder, it starts empty and keeps nothing."""

    def __init__(self, out: Path | None = None) -> None:
        self._out, self._used = out, dict[str, bytes]()

    def get[T](self, key: str, value_type: type[T], compute: Callable[[], T]) -> T:
        """`key` must be a digest of all the predictions that the value comes from."""
        if known := self._used.get(key) or self._earlier.get(key):
            self._used[key] = known
            return msgspec.msgpack.decode(known, type=value_type)
        self._used[key] = msgspec.msgpack.encode(value := compute(), enc_hook=float)
        return value

    def keep(self) -> None:
        """What was used replaces what was there."""
        if self._out and self._used.keys() - self._earlier.keys():
            remember("scores", self._name, self._used)

    @cached_property
    def _earlier(self) -> dict[str, bytes]:
        return recall("scores", self._name, dict[str, bytes]) if self._out else {}

    @cached_property
    def _name(self) -> str:
        assert self._out
        code = source_digest("scoring/*.py", "results/r*.py", "common/class_names.py")
        return digest(ascii(self._out.resolve()), code, library_versions())
