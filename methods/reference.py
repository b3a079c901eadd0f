"""Our own entry: EfficientNet-B0 with today's usual fine-tuning recipe"""

import math

import timm
import torch
from torch import nn

from harness.plugin import Augmentation, Input, LogUniform, Method, Settings, Setup, Weights
from harness.torchnet import TorchNetwork, load_pretrained

BACKBONE = "efficientnet_b0.ra_in1k"
WARM_UP = 0.1


class Reference(TorchNetwork):
    weights = Weights.timm(BACKBONE)
    batch_size = 32
    refresh_batch_norm = True
    space = {
        "learning_rate": LogUniform(2e-4, 5e-3, default=1e-3),
        "weight_decay": LogUniform(1e-3, 0.3, default=0.05),
    }

    def build(self, setup: Setup) -> nn.Module:
        network = timm.create_model(BACKBONE)
        load_pretrained(network, setup.weights)
        network.reset_classifier(setup.classes)  # type: ignore[operator]
        return network

    def optimizer(self, network: nn.Module, settings: Settings) -> torch.optim.Optimizer:
        parameters = list(network.parameters())
        groups = [
            {
                "params": [p for p in parameters if p.ndim > 1],
                "weight_decay": settings["weight_decay"],
            },
            {"params": [p for p in parameters if p.ndim == 1], "weight_decay": 0},
        ]
        return torch.optim.AdamW(groups, settings["learning_rate"], fused=True)

    def rate(self, step: int, steps: int) -> float:
        done = (step + 0.5) / steps
        return min(done / WARM_UP, 1) * (1 + math.cos(math.pi * done)) / 2


SHIFTS = (0, -0.08, -0.04, 0.04, 0.08)

method = Method(
    Input(224, channels=3),
    Reference(),
    on_request=True,
    augmentation=Augmentation(
        zoom=(1, 0.92, 1.1, 1.2, 1.3),
        shear=(0, -0.08, 0.08),
        shift_x=SHIFTS,
        shift_y=SHIFTS,
        contrast=(1, 0.7, 0.85, 1.15, 1.3),
        brightness=(0, -25, -12, 12, 25),
    ),
)
