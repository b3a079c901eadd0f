"""SIFT keypoints that stay the same when a picture is mirrored, inverted or given more contrast."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from harness.data.depth import Pixels

Floats = NDArray[np.float32]
Keypoints = NDArray[Any]
"""One record of RECORD."""

MOST = 100
RECORD = np.dtype(
    [("count", "u2"), ("points", "f4", (MOST, 2)), ("descriptors", "u1", (MOST, 128))]
)
_NEIGHBOURHOOD = 3.5
_SCALE = 512
"""Of a descriptor of unit length, so that it fits in bytes."""

# A descriptor is 4 x 4 cells of 8 directions. Mirroring and inverting only move them about.
_PLACES = np.arange(128).reshape(4, 4, 8)
_MIRRORED, _INVERTED = _PLACES[::-1, :, -np.arange(8)].ravel(), _PLACES[::-1, ::-1].ravel()
_Y, _X, _ANGLE = (each.ravel() for each in np.mgrid[-1.5:2, -1.5:2, 0 : 2 * np.pi : np.pi / 4])
_POLARITY = (_X * np.cos(_ANGLE) - _Y * np.sin(_ANGLE)) * np.exp(-(_X**2 + _Y**2))
_HANDEDNESS = np.sin(2 * _ANGLE) * np.exp(-(_X**2 + _Y**2) / 4)


def find_keypoints(thumbnail: Pixels) -> Keypoints:
    sift = cv2.SIFT.create(
        MOST, contrastThreshold=0.01, edgeThreshold=20, enable_precise_upscale=True
    )
    found, described = sift.detectAndCompute(_evened(thumbnail), None)
    record = np.zeros((), RECORD)
    if count := min(len(found), MOST):
        rooted = np.sqrt(described[:count] / described[:count].sum(1, keepdims=True).clip(1))
        record["count"], record["points"][:count] = count, [each.pt for each in found[:count]]
        record["descriptors"][:count] = (_standardised(rooted) * _SCALE).round().clip(0, 255)
    return record


def descriptors(keypoints: Keypoints) -> Floats:
    """Of unit length."""
    return keypoints["descriptors"][: keypoints["count"]] * np.float32(1 / _SCALE)


def blurred(image: NDArray[Any], sigma: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma), np.float32)


def _evened(thumbnail: Pixels) -> Pixels:
    """With the same contrast everywhere, the keypoints do not crowd on letters and borders."""
    image = thumbnail.astype(np.float32)
    detail = image - blurred(image, _NEIGHBOURHOOD)
    contrast = np.sqrt(blurred(detail**2, _NEIGHBOURHOOD)) + 1
    return (128 + 45 * detail / contrast).clip(0, 255).astype(np.uint8)


def _standardised(rooted: Floats) -> Floats:
    """Of a descriptor's four forms, the one of positive polarity and handedness."""
    for sign, other_form in ((_POLARITY, _INVERTED), (_HANDEDNESS, _MIRRORED)):
        rooted = np.where((rooted @ sign < 0)[:, None], rooted[:, other_form], rooted)
    return rooted
