"""Finding the pooled blocks of a PyTorch network, and training with them."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from harness.torchnet.speedups.pooled_block import PooledBlock, Step, in_turn, with_blocks


def find_blocks(network: nn.Module) -> dict[nn.Module, list[Step]]:
    """The steps of each sequence that holds a block."""
    sequences = (each for each in network.modules() if type(each) is nn.Sequential)
    steps = {each: with_blocks(list(each), 3, _as_block) for each in sequences}
    return {each: its_steps for each, its_steps in steps.items() if len(its_steps) < len(each)}


@contextmanager
def fused(blocks: dict[nn.Module, list[Step]]) -> Iterator[None]:
    """Only for a training pass: tracing and heat maps need each layer's own output."""
    for sequence, steps in blocks.items():
        sequence.forward = partial(in_turn, steps)
    try:
        yield
    finally:
        for sequence in blocks:
            del sequence.forward


def _as_block(convolution: Any, norm: Any, pool: Any) -> Step | None:
    layers = (convolution, norm, pool)
    fits = (
        [type(layer) for layer in layers] == [nn.Conv2d, nn.BatchNorm2d, nn.MaxPool2d]
        and not any(layer._forward_hooks or layer._forward_pre_hooks for layer in layers)
        and convolution.weight.is_cpu
        and all(side % 2 for side in convolution.kernel_size)
        and convolution.padding in ("same", tuple(side // 2 for side in convolution.kernel_size))
        and convolution.stride == convolution.dilation == (1, 1)
        and (convolution.groups, convolution.padding_mode) == (1, "zeros")
        and (norm.affine and norm.track_running_stats and norm.momentum is not None)
        and (pool.kernel_size in (2, (2, 2)) and pool.stride in (2, (2, 2)))
        and (pool.padding, pool.dilation, pool.ceil_mode) == (0, 1, False)
    )
    return partial(_block, convolution, norm) if fits else None


def _block(convolution: Any, norm: Any, images: Tensor) -> Tensor:
    statistics = (norm.running_mean, norm.running_var, norm.momentum, norm.eps)
    block = PooledBlock(convolution.weight, convolution.bias, norm.weight, norm.bias, *statistics)
    images = images.bfloat16() if torch.is_autocast_enabled("cpu") else images
    return block.train(images) if norm.training else block.infer(images)
