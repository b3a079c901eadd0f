"""Arranging a network and its input for speed, without changing what it computes."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from harness.common.allocator import keep_freed_memory


def arrange(network: nn.Module, device: str) -> nn.Module:
    """Move to `device` in channels-last order, and pool before ReLU: the two commute."""
    keep_freed_memory()
    torch.backends.cudnn.benchmark = True
    for block in network.modules():
        if (
            isinstance(block, nn.BatchNorm2d)
            and type(act := getattr(block, "act", None)) is nn.SiLU
        ):
            act.inplace = False  # timm's. In place, torch first copies the input for the gradient.
        if type(block) is nn.Sequential:
            for (i, first), (j, second) in pairwise(list(enumerate(block))):
                if type(first) is nn.ReLU and type(second) is nn.MaxPool2d:
                    block[i], block[j] = second, first
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


@dataclass
class Normaliser:
    """Turns grey levels (n, size, size) into a network's channels-last input."""

    scale: Tensor
    shift: Tensor

    @classmethod
    def of(
        cls, mean: tuple[float, ...], std: tuple[float, ...], channels: int, device: str
    ) -> "Normaliser":
        means, stds = torch.tensor(mean, device=device), torch.tensor(std, device=device)
        if len(mean) != channels:
            means, stds = means.mean().repeat(channels), stds.mean().repeat(channels)
        return cls(1 / (255 * stds), -means / stds)

    def __call__(self, images: Tensor) -> Tensor:
        # A matrix product interleaves the channels far faster than broadcasting does.
        values = torch.addmm(self.shift, images.reshape(-1, 1).float(), self.scale[None])
        return values.view(*images.shape, -1).permute(0, 3, 1, 2)


def autocast(device: str, precision: str) -> torch.autocast:
    kind = torch.device(device).type
    return torch.autocast(kind, torch.bfloat16, precision == "bfloat16", cache_enabled=False)


def images_per_pass(device: str, size: int) -> int:
    """Few enough on a CPU that a layer's output is still in its cache for the next."""
    return max(1, (2**18 if device == "cpu" else 2**24) // size**2)
