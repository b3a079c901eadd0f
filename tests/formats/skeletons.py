"""Saved models whose large tensors are drawn from a seed, so that samples of them stay small.

A skeleton is a saved folder with `tensors.json` in place of each `model.safetensors`.
"""

import json
import zlib

import numpy as np
from safetensors.numpy import save_file


def drawn(name, shape, gain):
    """NumPy promises that RandomState never changes."""
    if name.endswith("num_batches_tracked"):
        return np.zeros(shape, np.int64)
    values = np.random.RandomState(zlib.crc32(name.encode())).randint(-127, 128, shape, np.int8)
    is_scale = len(shape) == 1 and name.endswith(("weight", "running_var"))
    return values * np.float32(gain / 127) + np.float32(1 if is_scale else 0)


def flesh_out(folder):
    for listing in folder.glob("*/tensors.json"):
        tensors = {
            name: drawn(name, *each) for name, each in json.loads(listing.read_text()).items()
        }
        save_file(tensors, listing.with_name("model.safetensors"))
