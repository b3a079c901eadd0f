"""Work on a feature matrix that no setting changes, done once for all trials of a search."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from xxhash import xxh3_128_digest

from harness.plugin import Array

MAX_BYTES = 2**31
_memo: ContextVar[dict[Any, Any] | None] = ContextVar("memo", default=None)


@contextmanager
def reusing(memo: dict[Any, Any]) -> Iterator[None]:
    token = _memo.set(memo.setdefault("reused", {}))
    try:
        yield
    finally:
        _memo.reset(token)


def reused[T](name: object, compute: Callable[..., T], *arrays: Array) -> T:
    """`compute(*arrays)`, remembered by `name` and the arrays' content while `reusing`."""
    memo = _memo.get()
    if memo is None:
        return compute(*arrays)
    key = (name, *((a.shape, a.strides, xxh3_128_digest(a.ravel("K").data)) for a in arrays))
    if key not in memo:
        while sum(getattr(value, "nbytes", 0) for value in memo.values()) > MAX_BYTES:
            del memo[next(iter(memo))]
        memo[key] = compute(*arrays)
    return memo[key]
