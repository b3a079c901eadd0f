"""Laying one picture over another, and measuring how well their finest detail agrees.

Two chests share their coarse shape, and two X-rays of one patient most of their bones. Only a copy
also has every vessel and rib crossing in the same place.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from harness.data.copies.keypoints import Floats, Keypoints, blurred, descriptors, find_keypoints
from harness.data.depth import Pixels

Affine = NDArray[Any]
"""(2, 3), from places in one thumbnail to places in another."""
Mask = NDArray[np.bool_]

_FEWEST_MATCHES = 7
_MOST_ZOOM = 3
_DETAIL = (0.6, 1.5)
"""The two blurs, in pixels, between which detail is compared."""
_FAINT = 0.5
"""Detail of less variance is mostly the noise of compression."""
_LEAST_AREA = 0.08
_FILL_MARGIN, _WINDOW = 11, 23


def align(one: Keypoints, other: Keypoints) -> Affine | None:
    if min(one["count"], other["count"]) < _FEWEST_MATCHES:
        return None
    likeness = descriptors(one) @ descriptors(other).T
    nearest = likeness.argmax(axis=1)
    mutual = np.flatnonzero(likeness.argmax(axis=0)[nearest] == np.arange(len(nearest)))
    if len(mutual) < _FEWEST_MATCHES:
        return None
    mutual = mutual[np.argsort(-likeness[mutual, nearest[mutual]], kind="stable")]
    here, there = one["points"][mutual], other["points"][nearest[mutual]]
    affine, fits = cv2.estimateAffine2D(here, there, None, cv2.USAC_PROSAC, 1.5, 300)
    if affine is None or np.count_nonzero(fits) < _FEWEST_MATCHES:
        return None
    most, least = np.linalg.svd(affine[:, :2], compute_uv=False)
    return affine if least > 1 / _MOST_ZOOM and most < _MOST_ZOOM else None


def correlation(one: Pixels, other: Pixels, affine: Affine) -> float:
    """The median over all windows in which both have detail. It is negative if one is inverted."""
    if abs(np.linalg.det(affine[:, :2])) > 1:  # The coarser one has all the detail that they share.
        one, other, affine = other, one, cv2.invertAffineTransform(affine)
    shape = other.shape[::-1]
    moved = cv2.warpAffine(
        one.astype(np.float32), affine, shape, None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE
    )
    shared = cv2.warpAffine(_picture(one), affine, shape, None, cv2.INTER_NEAREST) & _picture(other)
    details = [_detail(moved), _detail(other.astype(np.float32))]
    variances = [blurred(detail**2, 2) + 1e-3 for detail in details]
    if (compared := _comparable(shared > 0, *variances)).mean() < _LEAST_AREA:
        return 0
    first, second = (compared * d / np.sqrt(v) for d, v in zip(details, variances, strict=True))

    def in_windows(product: NDArray[Any]) -> NDArray[Any]:
        return cv2.blur(product, (_WINDOW, _WINDOW))[compared]

    scale = np.sqrt(in_windows(first**2) * in_windows(second**2) + 1e-9)
    return float(np.median(in_windows(first * second) / scale).clip(-1, 1))


def laid_over(one: Pixels, other: Pixels, larger: Pixels) -> Pixels:
    """`larger`, a larger version of `one`, moved and if need be inverted to match `other`."""
    if (affine := align(find_keypoints(one), find_keypoints(other))) is None:
        return larger
    larger = ~larger if correlation(one, other, affine) < 0 else larger
    zoom = len(larger) / len(one)
    affine = affine * [1, 1, zoom]
    return np.asarray(cv2.warpAffine(larger, affine, larger.shape[::-1]), np.uint8)


def _detail(image: NDArray[Any]) -> Floats:
    return blurred(image, _DETAIL[0]) - blurred(image, _DETAIL[1])


def _picture(thumbnail: Pixels) -> NDArray[Any]:
    """1 away from the frame, and from the flat fill that padding or turning leaves."""
    steps = cv2.morphologyEx(thumbnail, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    fill = cv2.erode((steps == 0).astype(np.uint8), np.ones((2, 2), np.uint8))
    picture = 1 - cv2.dilate(fill, np.ones((_FILL_MARGIN, _FILL_MARGIN), np.uint8))
    picture[:2] = picture[-2:] = picture[:, :2] = picture[:, -2:] = 0
    return picture


def _comparable(shared: Mask, one: Floats, other: Floats) -> Mask:
    """Not where either is faint, or has an edge or a letter that the other lacks."""
    if not shared.any():
        return shared
    for variance in (one, other):
        shared = shared & (variance >= min(_FAINT, float(np.median(variance[shared]))))
    ratio = np.log(one / other)
    return shared & (np.abs(ratio - np.median(ratio[shared])) < 2)
