"""A copy of a network for inference, with batch norm and activations merged into convolutions."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn.utils import fuse_conv_bn_eval

from harness.torchnet.features import layer_output

_PRIVATE_CALLS = ("_reorder_convolution_weight", "_convolution_pointwise")
_ACTIVATIONS: dict[type, tuple[str, list[float]]] = {
    nn.ReLU: ("relu", []),
    nn.ReLU6: ("hardtanh", [0.0, 6.0]),
    nn.SiLU: ("swish", []),
}


def for_inference(
    network: nn.Module, example: Tensor, output_layer: str, dtype: torch.dtype
) -> Callable[[Tensor], Tensor] | None:
    """A stock network up to `output_layer`, merged; None if that fails, or differs on `example`."""
    try:
        merged = _merged(copy.copy(network), output_layer, dtype)  # Tracing adds attributes.
        with torch.autocast("cpu", enabled=dtype == torch.bfloat16, cache_enabled=False):
            ours = merged(example[:1]).float()
        theirs = layer_output(network, output_layer, example[:1].contiguous())
    except Exception:  # Tracing fails in many ways, and so may oneDNN's calls, which are private.
        return None
    tolerance = 0.2 if dtype == torch.bfloat16 else 1e-3
    return merged if (ours - theirs).norm() <= tolerance * theirs.norm() else None


def _merged(network: nn.Module, output_layer: str, dtype: torch.dtype) -> fx.GraphModule:
    graph = _Tracer(output_layer).trace(network)
    if output_layer:
        *nodes, output = graph.nodes
        while nodes[-1].target != output_layer:
            nodes.pop()
        output.args = (nodes[-1],)
        for unneeded in reversed(list(graph.nodes)[len(nodes) : -1]):
            graph.erase_node(unneeded)
    merged = fx.GraphModule(network, graph)
    for node in list(graph.nodes):
        if type(_module(merged, node)) is nn.Conv2d:
            _merge(merged, node, dtype)
    merged.recompile()
    return merged


class _Tracer(fx.Tracer):
    def __init__(self, output_layer: str) -> None:
        super().__init__()
        self.output_layer = output_layer

    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        whole = name == self.output_layer or isinstance(module, nn.BatchNorm2d)
        return whole or super().is_leaf_module(module, name)


class _PackedConvolution(nn.Module):
    """Weights in oneDNN's own order, which it otherwise rebuilds on every call."""

    def __init__(self, layer: nn.Conv2d, activation: nn.Module | None, dtype: torch.dtype) -> None:
        super().__init__()
        padding = [side // 2 for side in layer.kernel_size]
        padding = padding if layer.padding == "same" else list(map(int, layer.padding))
        self.geometry = (padding, layer.stride, layer.dilation, layer.groups)
        self.activation = _ACTIVATIONS.get(type(activation), ("none", []))
        self.plain = layer.weight.detach().to(dtype)
        self.offset = None if layer.bias is None else layer.bias.detach().to(dtype)
        self.packed: dict[torch.Size, Tensor] = {}

    def forward(self, images: Tensor) -> Tensor:
        mkldnn, shape = torch.ops.mkldnn, images.shape
        if shape not in self.packed:  # The best order depends on the shape.
            self.packed[shape] = mkldnn._reorder_convolution_weight(
                self.plain, *self.geometry, shape
            )
        return mkldnn._convolution_pointwise(
            images.to(self.plain.dtype),
            self.packed[shape],
            self.offset,
            *self.geometry,
            *self.activation,
            "",
        )


def _merge(network: fx.GraphModule, node: fx.Node, dtype: torch.dtype) -> None:
    layer, after = _module(network, node), None
    norm = _next_module(network, node)
    if _is_plain_norm(norm):
        layer, after = fuse_conv_bn_eval(layer, norm), getattr(norm, "act", None)
        _absorb_next(node)
    if after is None and type(_next_module(network, node)) in _ACTIVATIONS:
        after = _next_module(network, node)
        _absorb_next(node)

    if _can_pack(layer):
        layer = _PackedConvolution(layer, after, dtype)
        after = None if type(after) in _ACTIVATIONS else after
    if after is not None and not isinstance(after, nn.Identity):
        layer = nn.Sequential(layer, copy.copy(after))
    node.target = f"merged_{node.name}"
    network.add_submodule(node.target, layer)


def _is_plain_norm(module: Any) -> bool:
    """torch's batch norm, or timm's with its activation."""
    known = type(module).__name__ in ("BatchNorm2d", "BatchNormAct2d")
    return known and module.track_running_stats and not module.training


def _can_pack(layer: nn.Conv2d) -> bool:
    odd = all(side % 2 for side in layer.kernel_size) and layer.dilation == (1, 1)
    simple = isinstance(layer.padding, tuple) or (layer.padding == "same" and odd)
    has_calls = all(hasattr(torch.ops.mkldnn, name) for name in _PRIVATE_CALLS)
    return simple and layer.padding_mode == "zeros" and has_calls


def _module(network: fx.GraphModule, node: fx.Node) -> Any:
    return network.get_submodule(str(node.target)) if node.op == "call_module" else None


def _next_module(network: fx.GraphModule, node: fx.Node) -> Any:
    return _module(network, next(iter(node.users))) if len(node.users) == 1 else None


def _absorb_next(node: fx.Node) -> None:
    (following,) = node.users
    following.replace_all_uses_with(node)
    node.graph.erase_node(following)
