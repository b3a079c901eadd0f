"""Batch norm, quicker on a CPU where there are few channels, and the parts that it is made of."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_VECTOR, _LEAST_NARROW_PIXELS = 16, 2**14


def batch_norm(
    input: Tensor,
    mean: Tensor,
    variance: Tensor,
    weight: Tensor,
    bias: Tensor,
    eps: float,
    momentum: float | None,
) -> Tensor:
    """Keras's batch norm, with its biased moving variance. Without `momentum`, it only infers."""
    channels = input.shape[1]
    count = input.numel() // channels
    is_narrow = channels % _VECTOR and count % _VECTOR == 0 and count > _LEAST_NARROW_PIXELS
    is_narrow = is_narrow and input.is_contiguous(memory_format=torch.channels_last)
    if momentum is None:
        if is_narrow:
            return normalised(input, mean, variance + eps, weight, bias)
        return functional.batch_norm(input, mean, variance, weight, bias, False, 0, eps)
    if is_narrow:
        output, own_mean, own_variance = _NarrowBatchNorm.apply(input, weight, bias, eps)
    else:
        output, own_mean, inverse = torch.native_batch_norm(
            input, weight, bias, None, None, True, 0, eps
        )
        own_variance = (inverse.detach() ** -2 - eps).clamp_min(0)
    mean.lerp_(own_mean.detach(), momentum)
    variance.lerp_(own_variance, momentum)
    return output


class _NarrowBatchNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, input: Tensor, weight: Tensor, bias: Tensor, eps: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        mean, variance = joined([moments(input, weight)], [len(input)])
        ctx.save_for_backward(input, weight, mean, variance + eps)
        ctx.mark_non_differentiable(mean, variance)
        # Detached, or autograd would take it for a view, and refuse an in-place ReLU on it.
        return normalised(input, mean, variance + eps, weight, bias).detach(), mean, variance

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, *_: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        input, weight, mean, variance = ctx.saved_tensors
        terms = Gradients(gradient, input, mean, variance, weight, input.numel() // len(weight))
        of_input = affine(input, terms.scale * terms.slope, terms.scale * terms.shift)
        wide = _widen(terms.of_output)
        scale = terms.scale.repeat(wide.shape[1] // len(weight)).to(wide.dtype)
        _widen(of_input).addcmul_(wide, scale[:, None, None])
        return of_input, terms.of_weight, terms.of_bias, None


class Gradients:
    """Batch norm's gradients, where its statistics were over `count` pixels.

    The input's is `scale * (of_output + slope * input + shift)`.
    """

    def __init__(
        self,
        of_output: Tensor,
        input: Tensor,
        mean: Tensor,
        variance: Tensor,
        weight: Tensor,
        count: int,
    ) -> None:
        self.of_output = of_output.contiguous(memory_format=torch.channels_last)
        wide, inverse = _widen(self.of_output), variance.rsqrt()
        pixels = wide.shape[1] // len(weight)
        repeated = (values.repeat(pixels) for values in (weight, mean, variance))
        _, *sums = torch.ops.aten.native_batch_norm_backward(
            wide, _widen(input), *repeated, None, None, False, 0.0, [False, True, True]
        )
        self.of_weight, self.of_bias = (values.view(pixels, -1).sum(0) for values in sums)
        self.scale = weight * inverse
        self.slope = -inverse * self.of_weight / count
        self.shift = -self.slope * mean - self.of_bias / count


def moments(images: Tensor, like: Tensor) -> tuple[Tensor, Tensor]:
    """Means and variances (shares, channels) of equal shares of the pixels, typed as `like`."""
    wide = _widen(images)
    unused = like.new_zeros(2, wide.shape[1])
    means, variances = torch.batch_norm_update_stats(wide, unused[0], unused[1], 0.0)
    return means.view(-1, images.shape[1]), variances.view(-1, images.shape[1])


def joined(pieces: Sequence[tuple[Tensor, Tensor]], sizes: Sequence[int]) -> tuple[Tensor, Tensor]:
    """A batch's mean and variance, from the `moments` of its pieces."""
    means, variances = (torch.cat(each) for each in zip(*pieces, strict=True))
    rows = [len(each) for each, _ in pieces]
    shares = means.new_tensor(
        [size / sum(sizes) / n for size, n in zip(sizes, rows, strict=True) for _ in range(n)]
    )[:, None]
    mean = (shares * means).sum(0)
    return mean, (shares * (variances + (means - mean) ** 2)).sum(0)


def normalised(
    images: Tensor, mean: Tensor, variance: Tensor, weight: Tensor, bias: Tensor
) -> Tensor:
    scale = weight * variance.rsqrt()
    return affine(images, scale, bias - mean * scale)


def affine(images: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """`images * scale + shift` per channel, in one pass."""
    wide, (batch, channels, height, width) = _widen(images), images.shape
    scale, shift = (values.repeat(wide.shape[1] // channels) for values in (scale, shift))
    zeros, ones = torch.zeros_like(scale), torch.ones_like(scale)
    wide = torch.native_batch_norm(wide, scale, shift, zeros, ones, False, 0.0, 0.0)[0]
    return wide.permute(0, 2, 3, 1).view(batch, height, width, channels).permute(0, 3, 1, 2)


def _widen(images: Tensor) -> Tensor:
    """Neighbouring pixels as further channels, so that few channels still fill a vector."""
    channels = images.shape[1]
    pixels = math.gcd(_VECTOR, images.numel() // channels) if channels < 128 else 1
    return images.permute(0, 2, 3, 1).reshape(1, -1, 1, pixels * channels).permute(0, 3, 1, 2)
