"""Looking inside any convolutional network, without its plugin naming a layer."""

from contextlib import ExitStack
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from harness.plugin import Array

_USEFUL_SIDE = 4


def grad_cam(network: nn.Module, inputs: Tensor, targets: Array) -> Array | None:
    if (name := map_layer(network, inputs, _USEFUL_SIDE) or map_layer(network, inputs, 2)) is None:
        return None
    held: list[Tensor] = []

    def hold(_: nn.Module, __: object, output: Tensor) -> Tensor:
        held.append(output.detach().requires_grad_())
        return held[-1].clone()  # The next layer may work in place.

    with network.get_submodule(name).register_forward_hook(hold), torch.enable_grad():
        chosen = network(inputs)[np.arange(len(inputs)), targets].sum()
        (gradient,) = torch.autograd.grad(chosen, held[-1])
    weights = gradient.mean((2, 3), keepdim=True)
    return (weights * held[-1].detach()).sum(1).relu().cpu().numpy()


@torch.no_grad()
def class_activation(network: nn.Module, inputs: Tensor, targets: Array) -> Array | None:
    """The head's answer at each place of the last map; None unless they average to its own."""
    if (name := map_layer(network, inputs, 2)) is None:
        return None
    shapes = []

    def as_single_pixels(_: nn.Module, __: object, output: Tensor) -> Tensor:
        shapes.append(output.shape[2:])
        return output.permute(0, 2, 3, 1).reshape(-1, output.shape[1], 1, 1)

    try:
        with network.get_submodule(name).register_forward_hook(as_single_pixels):
            maps = network(inputs).view(len(inputs), *shapes[-1], -1)
    except RuntimeError:  # A head that needs the whole map.
        return None
    if not torch.allclose(maps.mean((1, 2)), network(inputs), rtol=1e-3, atol=1e-3):
        return None
    return maps[np.arange(len(inputs)), :, :, targets].cpu().numpy()


def map_layer(network: nn.Module, inputs: Tensor, least_side: int) -> str | None:
    """The last module whose output is a map of features, not yet of classes."""
    classes, outputs = _outputs(network, inputs[:1])
    wide = [
        n for n, out in outputs.items() if out.shape[2] >= least_side and out.shape[1] > classes
    ]
    return wide[-1] if wide else None


def layer_maps(network: nn.Module, inputs: Tensor) -> dict[str, Array]:
    """The last map of features at each resolution."""
    classes, outputs = _outputs(network, inputs)
    maps = {
        name: out for name, out in outputs.items() if out.shape[2] > 1 and out.shape[1] > classes
    }
    names = {out.shape[2]: name for name, out in maps.items()}.values()
    return {name: maps[name].cpu().numpy() for name in names}


@torch.no_grad()
def _outputs(network: nn.Module, inputs: Tensor) -> tuple[int, dict[str, Tensor]]:
    """The width of the network's output, and each module's maps in the order they were made."""
    outputs: dict[str, Tensor] = {}

    def keep(name: str, _: nn.Module, __: object, output: object) -> None:
        if isinstance(output, Tensor) and output.ndim == 4:
            outputs.pop(name, None)
            outputs[name] = output

    with ExitStack() as hooks:
        for name, module in network.named_modules():
            hooks.enter_context(module.register_forward_hook(partial(keep, name)))
        width = network(inputs).shape[1]
    return (width if width <= 100 else 0), outputs
