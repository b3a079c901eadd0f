"""Speed on Keras's torch backend: torch's fused kernels, on the layers' own variables."""

from collections.abc import Callable
from functools import partial

import keras
import torch
from keras import layers
from torch import Tensor

from harness.common.allocator import keep_freed_memory
from harness.plugin import Array
from harness.torchnet.speedups.batch_norm import batch_norm
from harness.torchnet.speedups.pooled_block import PooledBlock, Step, in_turn, with_blocks

_BLOCK = [layers.Conv2D, layers.BatchNormalization, layers.ReLU, layers.MaxPooling2D]


def speed_up(network: keras.Model) -> None:
    keep_freed_memory()
    for layer in network.layers:
        if _is_plain_norm(layer):  # Keras composes it from a dozen float32 passes.
            layer.call = partial(_batch_norm, layer)
    if type(network) is keras.Sequential:
        steps = with_blocks(network.layers, len(_BLOCK), _as_block)
        if len(steps) < len(network.layers):  # A part of it, as for features, is unchanged.
            network.call = lambda inputs, training=None, mask=None: in_turn(
                steps, inputs, training=training
            )


def inference_function(network: keras.Model) -> Callable[[Array], Array]:
    @torch.no_grad()
    def forward(inputs: Array) -> Array:
        return network(inputs, training=False).float().cpu().numpy()

    return forward


def _is_plain_norm(layer: keras.Layer) -> bool:
    return (
        type(layer) is layers.BatchNormalization
        and len(layer.input.shape) == 4
        and layer.axis in (-1, 3)
        and layer.scale
        and layer.center
        and not getattr(layer, "renorm", False)
    )


def _as_block(*stack: keras.Layer) -> Step | None:
    convolution, norm, relu, pool = stack
    fits = (
        [type(layer) for layer in stack] == _BLOCK
        and convolution.kernel.value.is_cpu
        and not any(layer.activity_regularizer for layer in stack)
        and all(side % 2 for side in convolution.kernel_size)
        and convolution.strides == convolution.dilation_rate == (1, 1)
        and (convolution.padding, convolution.groups) == ("same", 1)
        and convolution.activation is keras.activations.linear
        and convolution.data_format == pool.data_format == "channels_last"
        and _is_plain_norm(norm)
        and (relu.max_value, relu.negative_slope, relu.threshold) == (None, 0, 0)
        and (pool.pool_size, pool.strides, pool.padding) == ((2, 2), (2, 2), "valid")
    )
    return partial(_block, convolution, norm) if fits else None


def _block(
    convolution: keras.Layer, norm: keras.Layer, inputs: Tensor, training: bool | None
) -> Tensor:
    mean, variance, gamma, beta = _values(norm)
    offset = convolution.bias.value if convolution.use_bias else None
    kernel = convolution.kernel.value.permute(3, 2, 0, 1)
    block = PooledBlock(
        kernel, offset, gamma, beta, mean, variance, 1 - norm.momentum, norm.epsilon
    )
    images = inputs.permute(0, 3, 1, 2).to(getattr(torch, convolution.compute_dtype))
    pooled = block.train(images) if training and norm.trainable else block.infer(images)
    return pooled.relu_().permute(0, 2, 3, 1)


def _batch_norm(
    layer: keras.Layer, inputs: Tensor, training: bool | None = None, mask: None = None
) -> Tensor:
    images, learning = inputs.permute(0, 3, 1, 2), bool(training and layer.trainable)
    output = batch_norm(images, *_values(layer), learning, 1 - layer.momentum, layer.epsilon)
    return output.permute(0, 2, 3, 1)


def _values(norm: keras.Layer) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    mean, variance = norm.moving_mean.value.data, norm.moving_variance.value.data
    return mean, variance, norm.gamma.value, norm.beta.value
