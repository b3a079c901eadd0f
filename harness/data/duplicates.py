"""Near-duplicates, by the correlation of fine detail in thumbnails.

All chest images share their coarse shape, so that is subtracted. What remains survives resizing,
recompression and changes of contrast, and is compared under all eight mirrorings and turns.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.cache import cached_value
from harness.data.dataset import Dataset
from harness.data.images import Pixels
from harness.data.scan import THUMBNAIL, decoder_version
from harness.errors import InputError
from harness.files import digest
from harness.provenance import source_digest

Floats = NDArray[np.float32]

SIMILARITY = 0.88
MAX_PAIRS = 5_000_000
_BLUR_SIGMA, _TRIM = 3, 4
_SIDE = THUMBNAIL - 2 * _TRIM
# Pairs are screened on their lowest frequencies, on which copies agree better than overall.
_SCREEN_FREQUENCIES, _SCREEN_MARGIN = 16, 0.04
_TILE = 512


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
    candidates = 0
    for rows, columns in _screen(first, second, within, threshold - _SCREEN_MARGIN):
        candidates += len(rows)
        if candidates > MAX_PAIRS:
            raise InputError(f"More than the limit of {MAX_PAIRS:,} pairs of images look alike.")
        similarities = _similarities(first, second, rows, columns)
        for a, b, similarity in zip(rows, columns, similarities, strict=True):
            if similarity >= threshold:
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


def orientations(images: Floats) -> Iterator[Floats]:
    for turned in (images, images.swapaxes(1, 2)):
        yield from (turned, turned[:, ::-1], turned[:, :, ::-1], turned[:, ::-1, ::-1])


def _similarities(
    first: Pixels, second: Pixels, rows: NDArray[np.intp], columns: NDArray[np.intp]
) -> Floats:
    """Exact similarities of the pairs in one tile."""
    rows, row_of_pair = np.unique(rows, return_inverse=True)
    columns, column_of_pair = np.unique(columns, return_inverse=True)
    left = detail(first[rows]).reshape(len(rows), -1)
    products = [
        (left @ right.reshape(len(columns), -1).T)[row_of_pair, column_of_pair]
        for right in orientations(detail(second[columns]))
    ]
    return np.max(products, axis=0)


def _screen(
    first: Pixels, second: Pixels, within: bool, threshold: float
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """The pairs of each tile whose low frequencies agree in some orientation."""
    left = _spectra(first)
    right = left if within else _spectra(second)
    for top in range(0, len(first), _TILE):
        block = left[top : top + _TILE]
        upright, transposed = _by_parity(block), _by_parity(block.swapaxes(1, 2))
        for start in range(top if within else 0, len(second), _TILE):
            others = _by_parity(right[start : start + _TILE]).swapaxes(1, 2)
            best = np.maximum(
                _best_mirroring(upright @ others), _best_mirroring(transposed @ others)
            )
            rows, columns = np.divmod(np.flatnonzero(best >= threshold), best.shape[1])
            rows, columns = rows + top, columns + start
            if within:
                rows, columns = rows[rows < columns], columns[rows < columns]
            if len(rows):
                yield rows, columns


def _spectra(thumbnails: Pixels) -> Floats:
    blocks = (detail(thumbnails[i : i + _TILE]) for i in range(0, len(thumbnails), _TILE))
    return np.concatenate([_unit(_COSINES @ block @ _COSINES.T) for block in blocks])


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
    angles = np.outer(np.arange(_SCREEN_FREQUENCIES), np.arange(_SIDE) + 0.5) * np.pi / _SIDE
    cosines = np.cos(angles)
    return (cosines / np.linalg.norm(cosines, axis=1, keepdims=True)).astype(np.float32)


_BLUR, _COSINES = _blur_matrix(), _cosine_matrix()
