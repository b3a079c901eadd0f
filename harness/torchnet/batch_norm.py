"""Batch norm, quicker on a CPU where there are few channels."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_VECTOR = 16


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
    ready = input.is_cpu and input.is_contiguous(memory_format=torch.channels_last)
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
        wide, channels = _widen(gradient.contiguous(memory_format=torch.channels_last)), len(weight)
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
