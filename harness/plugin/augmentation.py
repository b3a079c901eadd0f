"""Augmentation: declared as the levels that each change can take, or any transform."""

import math
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

Transform = Callable[[Any], Any]
"""An augmentation of one's own, such as torchvision's. It gets one uint8 tensor (1, size, size)."""
TRANSFORM_COPIES = 1000
"""How many different copies of an image a paper's protocol may ask of a transform."""


class Augmentation(msgspec.Struct, frozen=True, kw_only=True):
    """An image gets one combination of the levels. The first level of each changes nothing."""

    mirror: tuple[bool, ...] = (False,)
    quarter_turns: tuple[int, ...] = (0,)
    shear: tuple[float, ...] = (0,)
    """Sideways shift per unit of height."""
    zoom: tuple[float, ...] = (1,)
    shift_x: tuple[float, ...] = (0,)
    """As a share of the width."""
    shift_y: tuple[float, ...] = (0,)
    contrast: tuple[float, ...] = (1,)
    brightness: tuple[float, ...] = (0,)
    """In grey levels of 255."""
    noise: tuple[float, ...] = (0,)
    """The deviation of Gaussian noise, in grey levels of 255."""

    @property
    def combinations(self) -> int:
        return math.prod(len(levels) for levels in msgspec.structs.astuple(self))

    def levels(self, combinations: NDArray[np.intp]) -> dict[str, NDArray[np.float32]]:
        """The level of each change in each numbered combination. Number 0 changes nothing."""
        changes = msgspec.structs.asdict(self)
        digits = np.unravel_index(
            combinations % self.combinations, [len(v) for v in changes.values()]
        )
        return {
            name: np.array(levels, dtype=np.float32)[digit]
            for (name, levels), digit in zip(changes.items(), digits, strict=True)
        }
