"""Near-duplicates, by the correlation of fine detail in thumbnails.

All chest images share their coarse shape, so that is subtracted. What remains survives resizing,
recompression and changes of contrast, and is compared under all eight mirrorings and turns.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from harness.common.errors import InputError
from harness.common.threads import map_in_threads
from harness.data.dataset import Dataset
from harness.data.images import Pixels
from harness.data.scan import THUMBNAIL, decoder_version
from harness.storage.cache import cached_value
from harness.storage.digests import digest
from harness.storage.versions import source_digest

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]

SIMILARITY = 0.88
MAX_PAIRS = 5_000_000
_BLUR_SIGMA, _TRIM = 3, 4
_SIDE = THUMBNAIL - 2 * _TRIM
# Pairs are screened on their lowest frequencies, on which copies agree better than overall.
_SCREEN_FREQUENCIES, _SCREEN_MARGIN = 16, 0.04
_TILE, _EXACT_TILE, _PAIRS_AT_ONCE = 512, 2048, 64


class Pair(NamedTuple):
    a: int
    b: int
    similarity: float


def find_duplicates(dataset: Dataset, other: Dataset | None = None) -> list[Pair]:
    """Pairs of rows, most similar first: within `dataset`, or from it to `other`."""
    sets = [dataset] if other is None else [dataset, other]
    threshold = max(each.card.duplicate_similarity or SIMILARITY for each in sets)
    code = (decoder_version(), source_digest("data/duplicates.py"))
    return cached_value(
        "duplicates",
        digest([each.digests for each in sets], threshold, code),
        list[Pair],
        lambda: similar_pairs(
            dataset.pixels(THUMBNAIL), other.pixels(THUMBNAIL) if other else None, threshold
        ),
    )


def similar_pairs(first: Pixels, second: Pixels | None, threshold: float) -> list[Pair]:
    within = second is None
    second = first if second is None else second
    pairs = dict.fromkeys(_equal_blanks(first, second, within), 1.0)
    with threadpool_limits(1):  # Each tile has a thread of its own.
        candidates = _screen(first, second, within, threshold - _SCREEN_MARGIN)
        tiles = _by_tile(candidates)
        exact = map_in_threads(lambda tile: _similarities(first, second, *tile.T), tiles)
        for tile, similarities in zip(tiles, exact, strict=True):
            similar = similarities >= threshold
            for (a, b), similarity in zip(tile[similar], similarities[similar], strict=True):
                pairs[int(a), int(b)] = round(min(float(similarity), 1), 4)
    found = [Pair(a, b, similarity) for (a, b), similarity in pairs.items()]
    return sorted(found, key=lambda pair: (-pair.similarity, pair.a, pair.b))


def detail(thumbnails: Pixels) -> Floats:
    """Each image less its blur, trimmed, with zero mean and unit length; zeros if it is blank."""
    images = thumbnails.astype(np.float32)
    inner = slice(_TRIM, -_TRIM)
    fine = images[:, inner, inner] - _BLUR[inner] @ images @ _BLUR[inner].T
    fine -= fine.mean(axis=(1, 2), keepdims=True)
    return _unit(fine)


def _screen(first: Pixels, second: Pixels, within: bool, threshold: float) -> Indices:
    """The pairs (n, 2) whose low frequencies agree in some orientation."""
    turns = _turns(_spectra(first, _SCREEN_FREQUENCIES))
    right = turns[0] if within else _by_parity(_spectra(second, _SCREEN_FREQUENCIES))

    def screen_tile(corner: tuple[int, int]) -> Indices:
        top, start = corner
        sums = turns[:, :, top : top + _TILE] @ right[:, start : start + _TILE].swapaxes(1, 2)
        best = np.maximum(*map(_best_mirroring, sums))
        rows, columns = np.divmod(np.flatnonzero(best >= threshold), best.shape[1])
        pairs = np.stack([rows + top, columns + start], axis=1)
        return pairs[pairs[:, 0] < pairs[:, 1]] if within else pairs

    corners = [
        (top, start)
        for top in range(0, len(first), _TILE)
        for start in range(top if within else 0, len(second), _TILE)
    ]
    found, count = [], 0
    for pairs in map_in_threads(screen_tile, corners):
        found.append(pairs)
        if (count := count + len(pairs)) > MAX_PAIRS:
            raise InputError(f"More than the limit of {MAX_PAIRS:,} pairs of images look alike.")
    return np.concatenate(found)


def _by_tile(pairs: Indices) -> list[Indices]:
    """In groups that each need the spectra of only so many images."""
    tiles = (pairs // _EXACT_TILE) @ [2**32, 1]
    order = np.argsort(tiles, kind="stable")
    return np.split(pairs[order], np.flatnonzero(np.diff(tiles[order])) + 1) if len(pairs) else []


def _similarities(first: Pixels, second: Pixels, rows: Indices, columns: Indices) -> Floats:
    """Over all frequencies, which gives the correlation of the pixels exactly."""
    (rows, row_of), (columns, column_of) = (
        np.unique(each, return_inverse=True) for each in (rows, columns)
    )
    turns, similarities = _turns(_spectra(first[rows], _SIDE)), []
    right = _by_parity(_spectra(second[columns], _SIDE))
    for start in range(0, len(row_of), _PAIRS_AT_ONCE):
        some = slice(start, start + _PAIRS_AT_ONCE)
        sums = np.vecdot(turns[:, :, row_of[some]], right[:, column_of[some]])
        similarities.append(np.maximum(*map(_best_mirroring, sums)))
    return np.concatenate(similarities)


def _spectra(thumbnails: Pixels, frequencies: int) -> Floats:
    blocks = (detail(thumbnails[i : i + 64]) for i in range(0, len(thumbnails), 64))
    cosines = _COSINES[:frequencies]
    return np.concatenate([_unit(cosines @ block @ cosines.T) for block in blocks])


def _turns(spectra: Floats) -> Floats:
    """Upright and transposed: with the mirrorings of each, all eight orientations."""
    return np.stack([_by_parity(spectra), _by_parity(spectra.swapaxes(1, 2))])


def _by_parity(spectra: Floats) -> Floats:
    """A mirror only changes the sign of odd frequencies, so four partial sums give all four."""
    return np.stack(
        [spectra[:, i::2, j::2].reshape(len(spectra), -1) for i in (0, 1) for j in (0, 1)]
    )


def _best_mirroring(sums: Floats) -> Floats:
    even, across, down, odd = sums
    return even + np.maximum(np.abs(across + down) + odd, np.abs(across - down) - odd)


def _equal_blanks(first: Pixels, second: Pixels, within: bool) -> Iterator[tuple[int, int]]:
    """Flat images have no detail to compare; each pairs with the first of its shade."""

    def blanks(images: Pixels) -> list[tuple[int, int]]:
        low, high = images.min(axis=(1, 2)), images.max(axis=(1, 2))
        return [(int(row), int(low[row])) for row in np.flatnonzero(low == high)]

    first_of_shade = {shade: row for row, shade in reversed(blanks(first))}
    for row, shade in blanks(second):
        if shade in first_of_shade and not (within and first_of_shade[shade] == row):
            yield first_of_shade[shade], row


def _unit(images: Floats) -> Floats:
    length = np.sqrt(np.einsum("nij,nij->n", images, images))
    # Rounding leaves a trace in a blank image, which must not be blown up into a pattern.
    return images * np.where(length > 0.01, 1 / np.maximum(length, 0.01), 0)[:, None, None]


def _blur_matrix() -> Floats:
    offsets = np.arange(-4 * _BLUR_SIGMA, 4 * _BLUR_SIGMA + 1)
    kernel = np.exp(-(offsets**2) / (2 * _BLUR_SIGMA**2))
    padded = np.pad(np.eye(THUMBNAIL), ((offsets[-1], offsets[-1]), (0, 0)), mode="reflect")
    shifted = np.lib.stride_tricks.sliding_window_view(padded, len(kernel), axis=0)
    return (shifted @ (kernel / kernel.sum())).astype(np.float32)


def _cosine_matrix() -> Floats:
    angles = np.outer(np.arange(_SIDE), np.arange(_SIDE) + 0.5) * np.pi / _SIDE
    cosines = np.cos(angles)
    return (cosines / np.linalg.norm(cosines, axis=1, keepdims=True)).astype(np.float32)


_BLUR, _COSINES = _blur_matrix(), _cosine_matrix()
