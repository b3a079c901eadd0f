"""Augmentation of a whole batch, on the device that holds it."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from harness.plugin import Array, Augmentation


def augment(images: Tensor, augmentation: Augmentation, combinations: Array) -> Tensor:
    """The numbered combination of each image (n, size, size), in grey levels from 0 to 255."""
    levels = augmentation.levels(combinations)
    images = images.to(torch.float32, copy=True)

    def on_device(values: Array) -> Tensor:
        return torch.from_numpy(values).to(images.device, non_blocking=True)

    def rows_where(condition: Array) -> Tensor:
        return on_device(np.flatnonzero(condition))

    if len(rows := rows_where(levels["mirror"])):
        images[rows] = images[rows].flip(2)
    for turns in (1, 2, 3):
        if len(rows := rows_where(levels["quarter_turns"] == turns)):
            images[rows] = images[rows].rot90(turns, (1, 2))

    matrices = np.zeros((len(combinations), 2, 3), dtype=np.float32)
    matrices[:, 0, 0] = matrices[:, 1, 1] = 1 / levels["zoom"]
    matrices[:, 0, 1] = levels["shear"] / levels["zoom"]
    matrices[:, :, 2] = -2 * np.stack([levels["shift_x"], levels["shift_y"]], axis=1)
    if len(rows := rows_where((matrices != np.eye(2, 3)).any(axis=(1, 2)))):
        images[rows] = _warp(images[rows], on_device(matrices)[rows])

    if len(rows := rows_where(levels["noise"])):
        noisy = images[rows]
        deviation = on_device(levels["noise"])[rows, None, None]
        images[rows] = noisy.addcmul_(torch.randn_like(noisy), deviation)
    offset = levels["brightness"] + 127.5 * (1 - levels["contrast"])
    images.mul_(on_device(levels["contrast"])[:, None, None]).add_(on_device(offset)[:, None, None])
    return images.clamp_(0, 255)


def augment_offline(
    images: Array, augmentation: Augmentation, combinations: Array, seed: int
) -> Array:
    torch.manual_seed(seed)
    return augment(torch.tensor(images), augmentation, combinations).round().byte().numpy()


def _warp(images: Tensor, matrices: Tensor) -> Tensor:
    size = images.shape[-1]
    centres = (2 * torch.arange(size, device=images.device) + 1) / size - 1
    # The grid of affine_grid, as one sum of a row and a column, which is several times faster.
    across = (centres[:, None] * matrices[:, None, :, 0]).flatten(1)
    down = (centres[:, None] * matrices[:, None, :, 1] + matrices[:, None, :, 2]).repeat(1, 1, size)
    grid = down.add_(across[:, None]).view(-1, size, size, 2)
    return functional.grid_sample(images[:, None], grid, "bilinear", "border", False)[:, 0]
