"""Faster routes on a CPU for the few operations where torch takes a slow one.

They compute the same functions. Any network gets them, unchanged, by running in `FastKernels`.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from harness.torchnet.speedups.batch_norm import batch_norm
from harness.torchnet.speedups.depthwise import conv2d


class FastKernels(TorchFunctionMode):
    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        return _ROUTES.get(func, func)(*args, **(kwargs or {}))


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Takes four decisions from each random 64-bit word; torch draws a word for each."""
    if not (training and 0 < p < 1 and input.is_cpu and input.ndim == 4):
        return functional.dropout(input, p, training, inplace)
    words = torch.empty(math.ceil(input.numel() / 4), dtype=torch.int64).random_(-(2**63), None)
    keep = words.view(torch.int16)[: input.numel()] >= min(round(p * 2**16) - 2**15, 2**15 - 1)
    batch, channels, height, width = input.shape
    keep = keep.view(batch, height, width, channels).permute(0, 3, 1, 2)
    return input * keep.to(input.dtype).div_(1 - p)


def mean(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """torch's gradient of a spatial mean is not channels-last, so adding it is slow."""
    if (args, kwargs) == (((2, 3),), {"keepdim": True}) and input.is_cpu and input.requires_grad:
        return _SpatialMean.apply(input)
    return Tensor.mean(input, *args, **kwargs)


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    if inplace and input.requires_grad:
        return _ClampInPlace.apply(input, min_val, max_val)
    return functional.hardtanh(input, min_val, max_val, inplace)


class _ClampInPlace(torch.autograd.Function):
    """ReLU6 without torch's copy of the input: the output shows as well where it was clamped."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, low: float, high: float) -> Tensor:
        ctx.mark_dirty(input.clamp_(low, high))
        ctx.save_for_backward(input)
        ctx.bounds = (low, high)
        return input

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (output,) = ctx.saved_tensors
        return torch.ops.aten.hardtanh_backward(gradient, output, *ctx.bounds), None, None


class _SpatialMean(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, input: Tensor) -> Tensor:
        ctx.shape = input.shape
        return input.mean((2, 3), keepdim=True)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return (gradient / (ctx.shape[2] * ctx.shape[3])).expand(ctx.shape)


_ROUTES: dict[Callable[..., Any], Callable[..., Any]] = {
    torch.conv2d: conv2d,
    functional.batch_norm: batch_norm,
    functional.dropout: dropout,
    functional.hardtanh: hardtanh,
    Tensor.mean: mean,
}
