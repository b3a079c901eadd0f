"""Speed on Keras's torch backend, which composes batch norm from a dozen float32 passes."""

from collections.abc import Callable
from functools import partial

import keras
import torch
from torch import Tensor

from harness.allocator import keep_freed_memory
from harness.plugin import Array
from harness.torchnet.batch_norm import batch_norm


def speed_up(network: keras.Model) -> None:
    """Give the network's batch-norm layers torch's fused kernel, on their own variables."""
    keep_freed_memory()
    for layer in network.layers:
        if _is_plain_norm(layer):
            layer.call = partial(_batch_norm, layer)


def inference_function(network: keras.Model) -> Callable[[Array], Array]:
    @torch.no_grad()
    def forward(inputs: Array) -> Array:
        return network(inputs, training=False).float().cpu().numpy()

    return forward


def _is_plain_norm(layer: keras.Layer) -> bool:
    return (
        type(layer) is keras.layers.BatchNormalization
        and len(layer.input.shape) == 4
        and layer.axis in (-1, 3)
        and layer.scale
        and layer.center
        and not getattr(layer, "renorm", False)
    )


def _batch_norm(
    layer: keras.Layer, inputs: Tensor, training: bool | None = None, mask: None = None
) -> Tensor:
    variables = (layer.moving_mean, layer.moving_variance, layer.gamma, layer.beta)
    mean, variance, gamma, beta = (variable.value for variable in variables)
    learning = bool(training and layer.trainable)
    images = inputs.permute(0, 3, 1, 2)
    return batch_norm(
        images, mean.data, variance.data, gamma, beta, learning, 1 - layer.momentum, layer.epsilon
    ).permute(0, 2, 3, 1)
