"""Views of an image that are too coarse, or too far out, to show disease."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

CELLS = 8
_RING = np.pad(np.zeros((CELLS - 2, CELLS - 2), dtype=bool), 1, constant_values=True).ravel()


def cell_means(images: NDArray[Any]) -> NDArray[Any]:
    """The means (n, 64) of an 8x8 grid over square images, flat or not, whose side 8 divides."""
    side = math.isqrt(images[0].size) // CELLS
    return images.reshape(-1, CELLS, side, CELLS, side).mean(axis=(2, 4)).reshape(len(images), -1)


def outer_cells(cells: NDArray[Any]) -> NDArray[Any]:
    """Of `cell_means`, those in the outer eighth of the frame."""
    return cells[:, _RING]
