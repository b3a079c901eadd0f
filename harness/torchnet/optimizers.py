"""Optimisers with MATLAB's L2: added to the gradient, and not on biases."""

from typing import Any

import torch
from torch import nn

from harness.plugin import Settings


def sgd(network: nn.Module, settings: Settings) -> torch.optim.Optimizer:
    """SGD with the settings `learning_rate`, `momentum` and `l2`."""
    groups = _groups(network, settings["l2"])
    return torch.optim.SGD(groups, settings["learning_rate"], settings["momentum"], fused=True)


def adam(network: nn.Module, settings: Settings) -> torch.optim.Optimizer:
    """Adam with the settings `learning_rate` and `l2`."""
    return torch.optim.Adam(_groups(network, settings["l2"]), settings["learning_rate"], fused=True)


def _groups(network: nn.Module, l2: float) -> list[dict[str, Any]]:
    named = list(network.named_parameters())
    return [
        {"params": [p for name, p in named if not name.endswith("bias")], "weight_decay": l2},
        {"params": [p for name, p in named if name.endswith("bias")], "weight_decay": 0.0},
    ]
