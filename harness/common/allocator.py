"""Sparing a worker the page faults of every step, and collections that can free nothing."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def keep_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL("libc.so.6")
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)  # Never.


@contextmanager
def importing() -> Iterator[None]:
    """What is imported lives for good; searching it for garbage is a quarter of the import."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
