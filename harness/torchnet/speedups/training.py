"""Training a stock network on a CPU: channels last, with quicker routes for a few operations."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from harness.torchnet.speedups.depthwise import conv2d
from harness.torchnet.speedups.pooled_block import PooledBlock, Step, in_turn, with_blocks

_BLOCK = [nn.Conv2d, nn.BatchNorm2d, nn.ReLU, nn.MaxPool2d]
_ROUNDING = 1e-3


def fast_forward(network: nn.Module, images: Tensor) -> Any:
    """`network(images)`, for images whose channels lie last in memory."""
    with _Routes():
        return with_pooled_blocks(network)(images)


@torch.no_grad()
def agrees_with_plain(network: nn.Module, inputs: Callable[[bool], Tensor]) -> bool:
    """Whether `fast_forward` gives the network's own outputs on one batch. It leaves no trace.

    A library's layer may refuse channels last, or draw its random numbers in the order of memory.
    `inputs(channels_last)` gives the batch.
    """
    if any(map(nn.parameter.is_lazy, network.parameters())):
        return False
    saved = [(buffer, buffer.clone()) for buffer in network.buffers()]

    def output(forward: Callable[[Tensor], Any], channels_last: bool) -> Any:
        try:
            with torch.random.fork_rng(devices=[]):
                return forward(inputs(channels_last))
        finally:
            for buffer, before in saved:
                buffer.copy_(before)

    plain = output(network, False)
    try:
        fast = output(partial(fast_forward, network), True)
        torch.testing.assert_close(fast, plain, rtol=_ROUNDING, atol=_ROUNDING)
    except (RuntimeError, AssertionError):
        return False
    return True


def with_pooled_blocks(module: nn.Module) -> nn.Module:
    """The module itself or, if it holds a block, a shallow copy that shares all its tensors."""
    children = {
        name: c if c is None else with_pooled_blocks(c) for name, c in module._modules.items()
    }
    layers = list(children.values())
    steps = with_blocks(layers, len(_BLOCK), _as_block) if type(module) is nn.Sequential else layers
    if len(steps) == len(layers) and children == module._modules:
        return module
    twin = copy.copy(module)
    twin._modules = children
    if len(steps) < len(layers):
        twin.forward = partial(in_turn, steps)
    return twin


class _Routes(TorchFunctionMode):
    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        return ROUTES.get(func, func)(*args, **(kwargs or {}))


def _dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Draws its mask in the plain layout, so that the same pixels drop out."""
    if input.ndim != 4 or not training or p == 0:
        return functional.dropout(input, p, training, inplace)
    mask = functional.dropout(input.new_ones(input.shape), p, True, True)
    return (
        input.mul_(mask) if inplace else input * mask.contiguous(memory_format=torch.channels_last)
    )


ROUTES: dict[Callable[..., Any], Callable[..., Any]] = {
    torch.conv2d: conv2d,
    functional.dropout: _dropout,
}


def _as_block(convolution: Any, norm: Any, relu: Any, pool: Any) -> Step | None:
    fits = (
        [type(layer) for layer in (convolution, norm, relu, pool)] == _BLOCK
        and all(side % 2 for side in convolution.kernel_size)
        and convolution.padding in ("same", tuple(side // 2 for side in convolution.kernel_size))
        and convolution.stride == convolution.dilation == (1, 1)
        and (convolution.groups, convolution.padding_mode) == (1, "zeros")
        and (norm.training and norm.affine and norm.track_running_stats)
        and norm.momentum is not None
        and bool(norm.weight.all())  # At a scale of zero, the pooling has other maxima.
        and (pool.kernel_size in (2, (2, 2)) and pool.stride in (2, (2, 2)))
        and (pool.padding, pool.dilation) == (0, 1)
        and not (pool.ceil_mode or pool.return_indices)
    )
    return partial(_block, convolution, norm) if fits else None


def _block(convolution: Any, norm: Any, images: Tensor) -> Tensor:
    statistics = (norm.running_mean, norm.running_var, norm.momentum, norm.eps)
    block = PooledBlock(convolution.weight, convolution.bias, norm.weight, norm.bias, *statistics)
    norm.num_batches_tracked += 1
    return block.train(images.bfloat16() if torch.is_autocast_enabled("cpu") else images).relu_()
