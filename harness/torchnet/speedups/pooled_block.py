"""Convolution, batch norm and 2x2 max pooling as one step, for training on a CPU.

With a positive scale, batch norm commutes with the pooling, so it needs only a quarter of the
pixels. The rest is done a few images at a time, while they are in the cache.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from harness.torchnet.speedups.batch_norm import Gradients, affine, joined, moments, normalised

Step = Callable[..., Tensor]
_VALUES_PER_THREAD = 2**19
_CHEAP_KERNEL = 9
"""With so few inputs to each output, computing the maps again is quicker than keeping them."""


@dataclass
class PooledBlock:
    """A network's own tensors. The convolution has a stride of 1 and keeps the image's size."""

    kernel: Tensor
    offset: Tensor | None
    weight: Tensor
    bias: Tensor
    running_mean: Tensor
    running_var: Tensor
    momentum: float
    eps: float
    unbiased: bool = True
    """Whether the moving variance is, as in torch and unlike in Keras."""

    def train(self, images: Tensor) -> Tensor:
        # A channel with a negative scale is negated, in the convolution and again in the scale.
        sign = torch.where(self.weight < 0, -1, 1)
        kernel = _scaled(self.kernel, sign).to(images.dtype)
        offset = torch.zeros_like(self.bias) if self.offset is None else self.offset
        bias = self.bias + 0 * offset  # Batch norm subtracts the offset, so its gradient is zero.
        with torch.autocast("cpu", enabled=False):
            output, mean, variance = _Training.apply(
                _channels_last(images), kernel, self.weight * sign, bias, self.eps
            )
        count = images.numel() // images.shape[1]
        # Through `data`, as torch does: a shared layer has saved these for its own backward pass.
        self.running_mean.data.lerp_(mean * sign + offset.detach(), self.momentum)
        correction = count / (count - 1) if self.unbiased else 1
        self.running_var.data.lerp_(variance * correction, self.momentum)
        return output

    def infer(self, images: Tensor) -> Tensor:
        scale = self.weight * (self.running_var + self.eps).rsqrt()
        mean = self.running_mean if self.offset is None else self.running_mean - self.offset
        kernel = _scaled(self.kernel, scale).to(images.dtype)
        return functional.max_pool2d(_convolve(images, kernel, self.bias - mean * scale), 2)


class _Training(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, images: Tensor, kernel: Tensor, weight: Tensor, bias: Tensor, eps: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        batch, _, height, width = images.shape
        per_thread = _VALUES_PER_THREAD / (len(kernel) * height * width)
        step = max(2, int(torch.get_num_threads() * max(per_thread, 1)))
        pooled = images.new_empty(batch, height // 2, width // 2, len(kernel)).permute(0, 3, 1, 2)
        pieces, statistics, kept = images.split(step), [], []
        for piece, highest in zip(pieces, pooled.split(step), strict=True):
            maps = _convolve(piece, kernel)
            places = torch.empty_like(highest, dtype=torch.int64)
            torch.ops.aten.max_pool2d_with_indices(maps, (2, 2), out=highest, indices=places)
            statistics.append(moments(maps, weight))
            if any(ctx.needs_input_grad):
                kept += [maps if kernel[0].numel() > _CHEAP_KERNEL else None, places]
        mean, variance = joined(statistics, [len(piece) for piece in pieces])
        ctx.save_for_backward(images, kernel, weight, pooled, mean, variance + eps, *kept)
        ctx.mark_non_differentiable(mean, variance)
        ctx.step = step
        return normalised(pooled, mean, variance + eps, weight, bias).detach(), mean, variance

    @staticmethod
    def backward(
        ctx: Any, gradient: Tensor, *_: Tensor
    ) -> tuple[Tensor | None, Tensor, Tensor, Tensor, None]:
        images, kernel, weight, pooled, mean, variance, *kept = ctx.saved_tensors
        count = images.numel() // images.shape[1]
        terms = Gradients(gradient, pooled, mean, variance, weight, count)
        geometry = (None, (1, 1), _half(kernel), (1, 1), False, (0, 0), 1)
        wanted, scaled = [ctx.needs_input_grad[0], True, False], _scaled(kernel, terms.scale)
        of_pieces, of_kernel = [], torch.zeros_like(kernel, dtype=weight.dtype)
        pieces = images.split(ctx.step), terms.of_output.split(ctx.step), kept[::2], kept[1::2]
        for piece, of_output, maps, places in zip(*pieces, strict=True):
            if maps is None:
                of_maps = _convolve(piece, _scaled(kernel, terms.slope), terms.shift)
            else:
                of_maps = affine(maps, terms.slope, terms.shift)
            _by_pixel(of_maps).scatter_add_(1, _by_pixel(places), _by_pixel(of_output))
            of_piece, part, _none = torch.ops.aten.convolution_backward(
                of_maps, piece, scaled, *geometry, wanted
            )
            of_pieces.append(of_piece)
            of_kernel += part
        of_images = torch.cat(of_pieces) if wanted[0] else None
        return of_images, _scaled(of_kernel, terms.scale), terms.of_weight, terms.of_bias, None


def with_blocks(
    layers: Sequence[Any], length: int, as_block: Callable[..., Step | None]
) -> list[Step]:
    """The layers, with one step in place of each run of `length` that `as_block` accepts."""
    steps, rest = [], list(layers)
    while rest:
        block = as_block(*rest[:length]) if len(rest) >= length else None
        steps.append(block or rest[0])
        del rest[: length if block else 1]
    return steps


def in_turn(steps: Sequence[Any], values: Tensor, **options: Any) -> Tensor:
    for step in steps:
        values = step(values, **options)
    return values


def _convolve(images: Tensor, kernel: Tensor, offset: Tensor | None = None) -> Tensor:
    offset = None if offset is None else offset.to(images.dtype)
    return _channels_last(torch.conv2d(images, kernel, offset, 1, _half(kernel)))


def _scaled(kernel: Tensor, factors: Tensor) -> Tensor:
    # With one input channel, only these exact strides make the convolution channels-last.
    scaled = (kernel * factors[:, None, None, None]).to(kernel.dtype)
    return scaled.clone(memory_format=torch.channels_last)


def _half(kernel: Tensor) -> tuple[int, int]:
    return kernel.shape[2] // 2, kernel.shape[3] // 2


def _channels_last(tensor: Tensor) -> Tensor:
    return tensor.contiguous(memory_format=torch.channels_last)


def _by_pixel(images: Tensor) -> Tensor:
    return images.permute(0, 2, 3, 1).flatten(1, 2)
