"""Convolution, with quicker gradients in bfloat16 where it is depthwise."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    depthwise = (
        input.ndim == 4 and 1 < groups == len(weight) == input.shape[1] and dilation == (1, 1)
    )
    plain = bias is None and isinstance(stride, tuple) and isinstance(padding, tuple)
    if depthwise and plain and torch.is_autocast_enabled("cpu") and torch.is_grad_enabled():
        return _Depthwise.apply(input.bfloat16(), weight.bfloat16(), stride, padding)
    return torch.conv2d(input, weight, bias, stride, padding, dilation, groups)


class _Depthwise(torch.autograd.Function):
    """oneDNN's quick gradients need kernels at most 3 wide and a stride of 1."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, weight: Tensor, stride: Any, padding: Any) -> Tensor:
        ctx.save_for_backward(input, weight)
        ctx.stride, ctx.padding = stride, padding
        return torch.conv2d(input, weight, None, stride, padding, 1, len(weight))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        input, weight = ctx.saved_tensors
        gradient = gradient.contiguous(memory_format=torch.channels_last)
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
    if stride != (1, 1):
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
