"""Sharing the time among all readings of a table, until one fits or none is left."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, product

import numpy as np

from harness.auditor.boxes import whole_box
from harness.auditor.proof import LINEAR, prove
from harness.auditor.readings import Options, Reading, Spans, families, oddness
from harness.auditor.relations import is_ruled_out
from harness.auditor.witness import Shape, hunt
from harness.results.claims import Claim
from harness.scoring.predictions import Array


@dataclass(frozen=True)
class Found:
    reading: Reading
    matrices: Array
    """One for each run or, if `pooled`, one for all runs together."""
    pooled: bool = False


class TimeUpError(Exception):
    pass


Attempt = Iterator[Found | None]
"""Yields after each step, and ends when its reading is ruled out."""


def find(claim: Claim, choices: Sequence[Spans], deadline: float) -> Found | None:
    """Matrices that fit, or None if there are none. `TimeUpError` if that is not settled."""
    waiting = sorted(_attempts(claim, choices, deadline), key=lambda pair: pair[0])
    for turn in count():
        if not waiting:
            break
        # Unusual readings join in later turns, and get fewer steps.
        for entry in [entry for entry in waiting if entry[0] <= turn]:
            try:
                for _ in range(2 ** min(turn - entry[0], 4)):
                    _check(deadline)
                    if found := next(entry[1]):
                        return found
            except StopIteration:
                waiting.remove(entry)
    return None


def rules_out(claim: Claim, choices: Sequence[Spans], deadline: float) -> bool:
    """Whether it is proved in time that nothing fits. Of a mean, only linear metrics count."""
    if claim.sizes is None:
        return False
    sizes = np.array(claim.sizes) * claim.runs
    for spans in choices:
        for options in families(claim, spans, len(sizes)):
            if claim.runs > 1:
                options = [ways for ways in options if all(way.metric in LINEAR for way in ways)]
            for reading in _live_readings(options, sizes):
                if time.monotonic() > deadline or not reading:
                    return False
                for found in _exact(reading, sizes, pooled=False, search_too=False):
                    if found or time.monotonic() > deadline:
                        return False
    return True


def _attempts(
    claim: Claim, choices: Sequence[Spans], deadline: float
) -> Iterator[tuple[int, Attempt]]:
    for place, spans in enumerate(choices):
        if is_ruled_out(claim, spans):
            continue
        for sizes in _size_patterns(claim):
            later = min(place, 2) + len(sizes) - max(len(claim.supports), 2)
            for number, options in enumerate(families(claim, spans, len(sizes))):
                _check(deadline)
                if claim.sizes:
                    pooled = np.array(claim.sizes) * claim.runs
                    for reading in _live_readings(options, pooled):
                        yield later + oddness(reading), _exact(reading, pooled, claim.runs > 1)
                if claim.sizes is None or claim.runs > 1:
                    shape = Shape(sizes, claim.total, claim.runs)
                    for reading in product(*options):
                        if oddness(reading) < 2 or claim.sizes:
                            yield (
                                later + min(number, 1) + 2 * oddness(reading),
                                _searched(reading, shape),
                            )


def _size_patterns(claim: Claim) -> list[list[int | None]]:
    listed = list(claim.supports.values())
    if claim.lists_all_classes:
        return [listed]
    fewest = max(2, len(listed))
    return [listed + [None] * (classes - len(listed)) for classes in range(fewest, fewest + 3)]


def _live_readings(options: Options, sizes: Array) -> Iterator[Reading]:
    box = whole_box([ways[0] for ways in options if len(ways) == 1], sizes)
    if box:
        yield from product(*([way for way in ways if box.allows(way)] for ways in options))


def _exact(reading: Reading, sizes: Array, pooled: bool, search_too: bool = True) -> Attempt:
    box = whole_box(reading, sizes)
    if box is None:
        return
    search = hunt(reading, Shape(sizes.tolist(), None, 1))
    for step, matrix in enumerate(prove(reading, box)):
        matrices = None if matrix is None else matrix[None]
        if matrices is None and search_too and step % 3 == 0:
            matrices = next(search)
        yield None if matrices is None else Found(reading, matrices, pooled)


def _searched(reading: Reading, shape: Shape) -> Attempt:
    for matrices in hunt(reading, shape):
        yield None if matrices is None else Found(reading, matrices)


def _check(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise TimeUpError
