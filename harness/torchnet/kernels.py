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

_VECTOR = 16
_CHANNELS_LAST = torch.channels_last


class FastKernels(TorchFunctionMode):
    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        return _ROUTES.get(func, func)(*args, **(kwargs or {}))


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    depthwise = 1 < groups == len(weight) == input.shape[1] and dilation == (1, 1)
    plain = bias is None and isinstance(stride, tuple) and isinstance(padding, tuple)
    if depthwise and plain and input.is_cpu and torch.is_grad_enabled():
        if torch.is_autocast_enabled("cpu"):
            input = input.bfloat16()
        return _Depthwise.apply(input, weight.to(input.dtype), stride, padding)
    return torch.conv2d(input, weight, bias, stride, padding, dilation, groups)


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    channels = input.shape[1]
    count = input.numel() // channels
    training = training and count > 1  # One value has no variance: use the running statistics.
    narrow = input.ndim == 4 and channels % _VECTOR and count % _VECTOR == 0 and count > 2**14
    ready = input.is_cpu and input.is_contiguous(memory_format=_CHANNELS_LAST)
    if not (narrow and ready and weight is not None and bias is not None):
        return functional.batch_norm(
            input, running_mean, running_var, weight, bias, training, momentum, eps
        )
    if not training and running_mean is not None and running_var is not None:
        scale = weight * (running_var + eps).rsqrt()
        return _affine(input, scale, bias - running_mean * scale)
    output, mean, variance = _NarrowBatchNorm.apply(input, weight, bias, eps)
    if running_mean is not None and running_var is not None:
        running_mean.lerp_(mean, momentum)
        running_var.lerp_(variance * count / (count - 1), momentum)
    return output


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


class _SpatialMean(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, input: Tensor) -> Tensor:
        ctx.shape = input.shape
        return input.mean((2, 3), keepdim=True)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return (gradient / (ctx.shape[2] * ctx.shape[3])).expand(ctx.shape)


class _Depthwise(torch.autograd.Function):
    """oneDNN's quick gradients need kernels at most 3 wide and, in bfloat16, a stride of 1."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, weight: Tensor, stride: Any, padding: Any) -> Tensor:
        ctx.save_for_backward(input, weight)
        ctx.stride, ctx.padding = stride, padding
        return torch.conv2d(input, weight, None, stride, padding, 1, len(weight))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        input, weight = ctx.saved_tensors
        gradient = gradient.contiguous(memory_format=_CHANNELS_LAST)
        arguments = (gradient, input, weight, ctx.stride, ctx.padding)
        return _input_gradient(*arguments), _weight_gradient(*arguments), None, None


def _backward(
    gradient: Tensor, input: Tensor, weight: Tensor, stride: Any, padding: Any, wanted: int
) -> Tensor:
    mask = [index == wanted for index in range(3)]
    return torch.ops.aten.convolution_backward(
        gradient, input, weight, None, stride, padding, (1, 1), False, (0, 0), len(weight), mask
    )[wanted]


def _input_gradient(
    gradient: Tensor, input: Tensor, weight: Tensor, stride: Any, pad: Any
) -> Tensor:
    if stride != (1, 1) and input.dtype == torch.bfloat16:
        sides = [input.shape[2 + i] + 2 * pad[i] - weight.shape[2 + i] + 1 for i in (0, 1)]
        spread = gradient.new_zeros(len(input), *sides, len(weight)).permute(0, 3, 1, 2)
        spread[:, :, :: stride[0], :: stride[1]] = gradient
        gradient, stride = spread, (1, 1)
    return _backward(gradient, input, weight, stride, pad, wanted=0)


def _weight_gradient(
    gradient: Tensor, input: Tensor, weight: Tensor, stride: Any, pad: Any
) -> Tensor:
    if weight.shape[2:] != (5, 5) or pad != (2, 2):
        return _backward(gradient, input, weight, stride, pad, wanted=1)
    # The left three columns and the right three, each as a kernel of its own.
    width, strip = input.shape[3], weight[..., :3].contiguous()
    padded = functional.pad(input, (2, 2, 2, 2))
    left, right = (
        _backward(gradient, padded[..., start : start + width + 2], strip, stride, (0, 0), wanted=1)
        for start in (0, 2)
    )
    return torch.cat([left, right[..., 1:]], dim=3)


class _NarrowBatchNorm(torch.autograd.Function):
    """Batch norm for channels that do not fill a vector, with neighbouring pixels beside them."""

    @staticmethod
    def forward(
        ctx: Any, input: Tensor, weight: Tensor, bias: Tensor, eps: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        wide, channels = _widen(input), input.shape[1]
        unused = weight.new_zeros(2, wide.shape[1])  # Makes the statistics float32.
        statistics = torch.batch_norm_update_stats(wide, unused[0], unused[1], 0.0)
        means, variances = (values.view(-1, channels) for values in statistics)
        mean = means.mean(0)
        variance = (variances + (means - mean) ** 2).mean(0)
        ctx.save_for_backward(input, weight, mean, variance)
        ctx.eps = eps
        ctx.mark_non_differentiable(mean, variance)
        scale = weight * (variance + eps).rsqrt()
        return _affine(input, scale, bias - mean * scale), mean, variance

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, *_: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        input, weight, mean, variance = ctx.saved_tensors
        wide, channels = _widen(gradient.contiguous(memory_format=_CHANNELS_LAST)), len(weight)
        pixels, count = wide.shape[1] // channels, input.numel() // channels
        repeated = (values.repeat(pixels) for values in (weight, mean, variance))
        _, *sums = torch.ops.aten.native_batch_norm_backward(
            wide, _widen(input), *repeated, None, None, False, ctx.eps, [False, True, True]
        )
        of_weight, of_bias = (values.view(pixels, channels).sum(0) for values in sums)
        inverse = (variance + ctx.eps).rsqrt()
        scale = weight * inverse
        slope = -scale * inverse * of_weight / count
        of_input = _affine(input, slope, -slope * mean - scale * of_bias / count)
        _widen(of_input).addcmul_(wide, scale.repeat(pixels).to(wide.dtype)[:, None, None])
        return of_input, of_weight, of_bias, None


def _widen(images: Tensor) -> Tensor:
    wide = images.permute(0, 2, 3, 1).view(1, -1, 1, _VECTOR * images.shape[1])
    return wide.permute(0, 3, 1, 2)


def _affine(images: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """`images * scale + shift` per channel, in one pass."""
    scale, shift = scale.repeat(_VECTOR), shift.repeat(_VECTOR)
    zeros, ones = torch.zeros_like(scale), torch.ones_like(scale)
    wide = torch.native_batch_norm(_widen(images), scale, shift, zeros, ones, False, 0.0, 0.0)[0]
    batch, channels, height, width = images.shape
    return wide.permute(0, 2, 3, 1).view(batch, height, width, channels).permute(0, 3, 1, 2)


_ROUTES: dict[Callable[..., Any], Callable[..., Any]] = {
    torch.conv2d: conv2d,
    functional.batch_norm: batch_norm,
    functional.dropout: dropout,
    Tensor.mean: mean,
}
