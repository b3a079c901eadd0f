"""Augmentation: declared levels for a whole batch on its device, or a plugin's own transform."""

import random

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from harness.plugin import Array, Augmentation, Job
from harness.plugin.augmentation import Transform
from harness.plugin.contract import ContractError


def augment(images: Tensor, augmentation: Augmentation, combinations: Array) -> Tensor:
    """The numbered combination of each image (n, size, size), in grey levels from 0 to 255."""
    levels = augmentation.levels(combinations)
    images = images.to(torch.float32, copy=True)

    def on_device(values: Array) -> Tensor:
        return torch.from_numpy(values).to(images.device)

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


def augment_at_random(images: Array, job: Job, device: str) -> Tensor:
    """A training batch on `device`, in grey levels."""
    batch, augmentation = torch.from_numpy(images), job.augmentation
    if augmentation is None:
        return batch.to(device)
    if isinstance(augmentation, Augmentation):
        combinations = job.rng.integers(augmentation.combinations, size=len(batch))
        return augment(batch.to(device), augmentation, combinations)
    return torch.stack([_transformed(image, augmentation) for image in batch]).to(device)


def augment_offline(
    images: Array, augmentation: Augmentation | Transform, numbers: Array, seed: int
) -> Array:
    """The numbered copy of each image, for a paper's protocol. Number 0 is the original."""
    batch = torch.tensor(images)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        if isinstance(augmentation, Augmentation):
            return augment(batch, augmentation, numbers).round().byte().numpy()
        random.seed(seed)  # Other libraries' transforms draw from these.
        np.random.seed(seed)  # noqa: NPY002
        for place in np.flatnonzero(numbers):
            batch[place] = _transformed(batch[place], augmentation).round()
    return batch.numpy()


def _transformed(image: Tensor, transform: Transform) -> Tensor:
    """One image (size, size) after a plugin's transform, in grey levels and at the same size."""
    given = transform(image[None].clone())
    output = torch.as_tensor(np.array(given)) if not isinstance(given, Tensor) else given
    output = output.as_subclass(Tensor)
    if output.ndim == 3 and len(output) == 3 and (output == output[0]).all():
        output = output[0]
    if (output := output.squeeze(0)).ndim != 2:
        raise ContractError(
            f"the augmentation gave the shape {tuple(output.shape)}, not one grey image"
        )
    if output.dtype != torch.uint8 and not (output.min() >= -0.01 and output.max() <= 1.01):
        raise ContractError(
            "the augmentation must give uint8, or values from 0 to 1. Leave out Normalize, and "
            "give the stage `mean` and `std` instead"
        )
    output = output.float() if output.dtype == torch.uint8 else output.float() * 255
    if output.shape != image.shape:  # Such as a crop to the paper's size, under a smaller budget.
        resized = functional.interpolate(
            output[None, None], image.shape, mode="bilinear", antialias=True
        )
        output = resized[0, 0]
    return output.clamp(0, 255)


def _warp(images: Tensor, matrices: Tensor) -> Tensor:
    size = images.shape[-1]
    centres = (2 * torch.arange(size, device=images.device) + 1) / size - 1
    # The grid of affine_grid, as one sum of a row and a column, which is several times faster.
    across = (centres[:, None] * matrices[:, None, :, 0]).flatten(1)
    down = (centres[:, None] * matrices[:, None, :, 1] + matrices[:, None, :, 2]).repeat(1, 1, size)
    grid = down.add_(across[:, None]).view(-1, size, size, 2)
    return functional.grid_sample(images[:, None], grid, "bilinear", "border", False)[:, 0]
