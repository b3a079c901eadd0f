"""Sending a batch to its device."""

import torch
from torch import Tensor

from harness.plugin import Array


def to_device(values: Array | Tensor, device: str | torch.device) -> Tensor:
    """From pinned memory, so that the next batch is prepared while a GPU works on this one."""
    tensor = torch.as_tensor(values)
    if torch.device(device).type != "cuda":
        return tensor.to(device)
    return tensor.pin_memory().to(device, non_blocking=True)
