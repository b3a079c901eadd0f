"""Sharing the time among all readings of a table, until one fits or none is left."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, product

import numpy as np

from harness.auditor import two_classes
from harness.auditor.boxes import whole_box
from harness.auditor.proof import prove
from harness.auditor.quantities import LINEAR
from harness.auditor.readings import ClassSizes, Options, Reading, families, first_fit, oddness
from harness.auditor.relations import is_broken
from harness.auditor.spans import Spans
from harness.auditor.witness import FREE_TOTAL, Shape, hunt
from harness.reported.claims import Claim
from harness.scoring.predictions import Array

_FOLDS = 3
_MORE_CLASSES = 2
"""Where their number is not known, so many more than the fewest are tried."""


@dataclass(frozen=True)
class Found:
    reading: Reading
    matrices: Array
    """One for each run or, if `pooled`, one for all runs together."""
    pooled: bool = False
    oddness: int = 0


class TimeUpError(Exception):
    pass


Attempt = Iterator[Found | None]
"""Yields after each step, and ends when its reading is ruled out."""


def find(claim: Claim, choices: Sequence[Spans], deadline: float, oddest: int = 99) -> Found | None:
    """Matrices that fit, or None if there are none. `TimeUpError` if that is not settled."""
    later = sorted(_families(claim, choices), key=lambda family: family[0], reverse=True)
    waiting: list[tuple[int, Attempt]] = []
    for turn in count():
        # Unusual readings join in later turns, and get fewer steps.
        while later and later[-1][0] <= turn:
            _check(deadline)
            start, sizes, options = later.pop()
            attempts = _attempts(claim, sizes, options) if start <= oddest else ()
            waiting += [(start + odd, each) for odd, each in attempts if start + odd <= oddest]
        if not waiting and not later:
            break
        for entry in sorted(
            (each for each in waiting if each[0] <= turn), key=lambda each: each[0]
        ):
            try:
                for _ in range(2 ** min(turn - entry[0] + 2 * (len(claim.supports) <= 2), 4)):
                    _check(deadline)
                    if found := next(entry[1]):
                        return Found(found.reading, found.matrices, found.pooled, entry[0])
            except StopIteration:
                waiting.remove(entry)
    return None


def breaks_relations(claim: Claim, choices: Sequence[Spans], deadline: float) -> bool:
    """Whether it is shown in time that every reading does."""
    for _, sizes, options in _families(claim, choices):
        for reading in product(*_pruned(claim, sizes, options)):
            if time.monotonic() > deadline or not is_broken(claim, reading, sizes):
                return False
    return True


def rules_out(claim: Claim, choices: Sequence[Spans], deadline: float) -> bool:
    """Whether it is proved in time that nothing fits. Of a mean, only linear metrics count."""
    if breaks_relations(claim, choices, deadline):
        return True
    try:
        if is_decidable(claim):
            return find(claim, choices, deadline) is None
        if claim.sizes is None or claim.is_mean:
            return False
        pooled = [size * claim.runs for size in claim.sizes]
        for _, _, options in _families(claim, choices):
            linear = [ways for ways in options if all(way.metric in LINEAR for way in ways)]
            if not linear:
                return False
            for found in (
                step for _, attempt in _exact(linear, pooled, sum(pooled)) for step in attempt
            ):
                _check(deadline)
                if found:
                    return False
    except TimeUpError:
        return False
    return True


def is_decidable(claim: Claim) -> bool:
    is_of_two = claim.lists_all_classes and len(claim.supports) == 2
    return claim.is_one_run and bool(claim.sizes or (is_of_two and claim.total))


def _families(claim: Claim, choices: Sequence[Spans]) -> Iterator[tuple[int, ClassSizes, Options]]:
    for place, spans in enumerate(choices):
        for extra, sizes in enumerate(_size_patterns(claim)):
            for distance, options in families(claim, spans, sizes):
                yield min(place, 2) + extra + distance, sizes, options


def _size_patterns(claim: Claim) -> Iterator[ClassSizes]:
    listed = list(claim.supports.values())
    if claim.lists_all_classes:
        yield listed
        return
    known = sum(size or 0 for size in listed)
    fewest = max(2, len(listed) + (all(listed) and known < (claim.total or 0)))
    for classes in range(fewest, fewest + _MORE_CLASSES + 1):
        sizes = listed + [None] * (classes - len(listed))
        if claim.total is None or known + sizes.count(None) <= claim.total:
            yield sizes


def _pruned(claim: Claim, sizes: ClassSizes, options: Options) -> Options:
    """Without the meanings that break a relation with figures that have only one."""
    fixed = [ways[0] for ways in options if len(ways) == 1]
    if is_broken(claim, fixed, sizes):
        return [[]]
    return [
        ways
        if len(ways) == 1
        else [way for way in ways if not is_broken(claim, [*fixed, way], sizes)]
        for ways in options
    ]


def _attempts(claim: Claim, sizes: ClassSizes, options: Options) -> Iterator[tuple[int, Attempt]]:
    if not all(options := _pruned(claim, sizes, options)):
        return
    if claim.matrix:
        fit = first_fit(options, np.array([[claim.matrix]]))
        yield from [(oddness(fit[0]), iter([Found(*fit)]))] if fit else []
        return
    can_list = bool(claim.sizes or (len(sizes) == 2 and claim.total)) and not claim.is_mean
    if can_list:
        pooled = [size and size * claim.runs for size in sizes]
        yield from _exact(options, pooled, (claim.images or 0) * claim.runs, claim.runs > 1)
    if not can_list or claim.runs > 1:
        for reading in product(*options):
            for extra, shape in enumerate(_shapes(claim, sizes)):
                yield oddness(reading) + extra, _searched(claim, reading, shape, sizes)


def _shapes(claim: Claim, sizes: ClassSizes) -> list[Shape]:
    """A mean of any number of runs is bound to no whole numbers, so its sizes are made large."""
    if not claim.is_mean:
        return [Shape(sizes, claim.total, claim.runs)]
    factor = -(-FREE_TOTAL * 10 // (claim.images or max(size or 1 for size in sizes) * 20))
    large = [size and size * factor for size in sizes]
    total = claim.images and claim.images * factor
    return [Shape(large, total, _FOLDS), Shape(large, total, _FOLDS, has_unequal_runs=True)]


def _exact(
    options: Options, sizes: ClassSizes, total: int, pooled: bool = False
) -> Iterator[tuple[int, Attempt]]:
    if len(sizes) == 2:
        usual = [[way for way in ways if not way.is_unusual] for ways in options]
        for odd, each in enumerate([usual, options][: 1 + (usual != options)]):
            if all(each):
                steps = two_classes.search(each, sizes, total)
                yield odd, (step and Found(*step, pooled) for step in steps)
        return
    known = np.array(sizes)
    if box := whole_box([ways[0] for ways in options if len(ways) == 1], known):
        for reading in product(*([way for way in ways if box.allows(way)] for ways in options)):
            yield oddness(reading), _proved(reading, known, pooled)


def _proved(reading: Reading, sizes: Array, pooled: bool) -> Attempt:
    box = whole_box(reading, sizes)
    if box is None:
        return
    search = hunt(reading, Shape(sizes.tolist(), None, 1))
    for step, matrix in enumerate(prove(reading, box)):
        matrices = None if matrix is None else matrix[None]
        if matrices is None and step % 3 == 0:
            matrices = next(search)
        yield None if matrices is None else Found(reading, matrices, pooled)


def _searched(claim: Claim, reading: Reading, shape: Shape, sizes: ClassSizes) -> Attempt:
    if not is_broken(claim, reading, sizes):
        for matrices in hunt(reading, shape):
            yield None if matrices is None else Found(reading, matrices)


def _check(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise TimeUpError
