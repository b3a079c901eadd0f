"""From deep pixels to 8 bits."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Values = NDArray[Any]

_SAMPLE = 250_000
_MARKERS = 0.005
"""The share of pixels, besides those at the very top, that may be letters or faults."""
_WIDENINGS = (257, 256, 128, 64, 32, 16, 8, 4)
_RAMP = 0.2


def to_8_bits(values: Values, bits: int | None = None, inverted: bool = False) -> Pixels:
    """The top 8 of the `bits` that the file declares, or else of those that its picture uses."""
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise ValueError("it holds values that are not finite")
    if bits is None and inverted and values.dtype.kind == "u" and _bulk(values).min() >= 2**15:
        return to_8_bits(~values)  # It was inverted in all 16 bits, whatever it uses.
    black, white = (0, 2**bits) if bits else _range_in_use(values)
    pixels = ((values.astype(np.float32) - black) * (256 / (white - black))).clip(0, 255)
    return 255 - pixels.astype(np.uint8) if inverted else pixels.astype(np.uint8)


def _range_in_use(values: Values) -> tuple[float, float]:
    """Black, and the value just past white."""
    bulk = _bulk(values)
    low, high = np.quantile(bulk, [_MARKERS, 1 - _MARKERS]).tolist()
    is_fraction = values.dtype.kind == "f" and high <= 1
    if is_fraction and low >= 0:
        return -0.5 / 255, 255.5 / 255
    if low < 0:  # Such as Hounsfield units.
        return low, max(high, low + 1e-6)
    lit = bulk[bulk > 0]
    for step in _WIDENINGS:  # An 8-bit picture that was widened keeps its levels, however dark.
        if high < 256 * step and lit.size and np.mean(lit % step == 0) > 1 - _MARKERS:
            return -0.25, 256 * step - 0.25
    # White is the next power of two. Just past one it rises gradually, so nothing can tip it.
    passed = 2.0 ** math.floor(math.log2(max(high, 128)))
    return 0, max(256, passed + min(passed, (high - passed) / _RAMP))


def _bulk(values: Values) -> Values:
    """A sample of the pixels, without those at the top, where markers and borders are drawn."""
    step = max(1, math.isqrt(values.size // _SAMPLE))
    sample = (values[::step, ::step] if values.ndim > 1 else values[:: step**2]).ravel()
    below = sample[sample < sample.max()]
    return below if below.any() else sample
