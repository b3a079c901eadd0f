"""Speed on Keras's torch backend and a CPU: torch's kernels, on the layers' own variables."""

from functools import partial

import keras
import torch
from keras import layers
from torch import Tensor

from harness.common.allocator import keep_freed_memory
from harness.torchnet.speedups.batch_norm import batch_norm
from harness.torchnet.speedups.pooled_block import PooledBlock, Step, in_turn, with_blocks

_BLOCK = [layers.Conv2D, layers.BatchNormalization, layers.ReLU, layers.MaxPooling2D]


def sped_up(network: keras.Model) -> keras.Model:
    """Another model of the same layers, if they are a sequence of Keras's own; else itself."""
    keep_freed_memory()
    if type(network) is not keras.Sequential or not all(map(_is_stock, (network, *network.layers))):
        return network
    # Keras composes batch norm from a dozen passes in float32.
    steps = [
        partial(_batch_norm, step) if _is_plain_norm(step) else step
        for step in with_blocks(network.layers, len(_BLOCK), _as_block)
    ]
    if steps == network.layers:
        return network
    twin = keras.Sequential([keras.Input(network.input_shape[1:]), *network.layers])
    twin.call = lambda inputs, training=None, mask=None: in_turn(steps, inputs, training=training)
    return twin


def _is_stock(layer: keras.Layer) -> bool:
    return (
        type(layer).__module__.startswith("keras.")
        and "call" not in vars(layer)
        and not isinstance(layer, layers.Lambda | layers.Masking)
        and not (layer.activity_regularizer or layer._forward_hooks or layer._forward_pre_hooks)
    )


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
        and not getattr(convolution, "lora_enabled", False)
        and norm.trainable
        and bool(norm.gamma.value.all())  # At a scale of zero, the pooling has other maxima.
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
        kernel, offset, gamma, beta, mean, variance, 1 - norm.momentum, norm.epsilon, False
    )
    images = inputs.permute(0, 3, 1, 2).to(getattr(torch, convolution.compute_dtype))
    pooled = block.train(images) if training and norm.trainable else block.infer(images)
    return pooled.relu_().permute(0, 2, 3, 1)


def _batch_norm(layer: keras.Layer, inputs: Tensor, training: bool | None = None) -> Tensor:
    momentum = 1 - layer.momentum if training and layer.trainable else None
    output = batch_norm(inputs.permute(0, 3, 1, 2), *_values(layer), layer.epsilon, momentum)
    return output.permute(0, 2, 3, 1)


def _values(norm: keras.Layer) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    mean, variance = norm.moving_mean.value.data, norm.moving_variance.value.data
    return mean, variance, norm.gamma.value, norm.beta.value
