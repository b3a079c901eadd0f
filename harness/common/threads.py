"""Work on all cores at once; decoders, hashes and NumPy release the interpreter lock."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor


def cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def map_in_threads[T, R](work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """Results in order. Only a few hundred are held at a time."""
    if len(items) == 1:  # Starting a thread would show in the latency of one prediction.
        yield work(items[0])
        return
    threads = cpu_count()
    chunk = max(1, min(32, len(items) // (16 * threads)))
    window = 16 * threads * chunk
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(items), window):
            stop = min(start + window, len(items))
            chunks = [items[i : i + chunk] for i in range(start, stop, chunk)]
            for results in pool.map(lambda some: [work(item) for item in some], chunks):
                yield from results
