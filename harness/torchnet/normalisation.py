"""From grey levels to a network's input."""

from dataclasses import dataclass

import torch
from torch import Tensor

IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


@dataclass
class Normaliser:
    """It gives what torchvision's ToTensor and Normalize give, to the last bit."""

    mean: Tensor
    std: Tensor

    @classmethod
    def of(
        cls, mean: tuple[float, ...], std: tuple[float, ...], channels: int, device: str
    ) -> "Normaliser":
        """Values for another number of channels are averaged."""
        given = (torch.tensor(each, device=device).flatten() * 1.0 for each in (mean, std))
        return cls(*(v if len(v) == channels else v.mean().repeat(channels) for v in given))

    def __call__(self, images: Tensor, channels_last: bool = False) -> Tensor:
        """(n, size, size) becomes (n, channels, size, size)."""
        grey = images.to(self.mean.dtype)[:, None] / 255
        planes = (grey - self.mean[:, None, None]).div_(self.std[:, None, None])
        if not channels_last:
            return planes
        return torch.empty_like(planes, memory_format=torch.channels_last).copy_(planes)
