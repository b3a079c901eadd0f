"""SQNet: four pretrained fire modules and a new head (Kumari and Bhatia, 2022)"""

from collections import OrderedDict

from torch import nn
from torchvision.models import squeezenet1_1

from harness.plugin import (
    Augmentation,
    Input,
    LogUniform,
    Method,
    PaperProtocol,
    Repeat,
    Schedule,
    Setup,
    Weights,
)
from harness.torchnet import TorchNetwork, adam, load_pretrained


class SQNet(TorchNetwork):
    weights = Weights.torchvision("squeezenet1_1")
    batch_size = 36
    optimizer = staticmethod(adam)
    paper = Schedule(trials=30, epochs=30)
    space = {
        "learning_rate": LogUniform(1e-5, 1e-2, default=1e-3),
        "l2": LogUniform(1e-6, 1e-2, default=1e-4),
    }

    def build(self, setup: Setup) -> nn.Module:
        head = nn.Sequential(
            nn.Dropout(0.5),
            nn.Conv2d(256, 128, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(128, setup.classes),
        )
        for layer in (head[1], head[-1]):  # The trunk's outputs are large: start the head small.
            nn.init.normal_(layer.get_parameter("weight"), std=0.01)
        stem_and_four_fires = squeezenet1_1().features[:9]
        network = nn.Sequential(OrderedDict(features=stem_and_four_fires, head=head))
        load_pretrained(network, setup.weights, new="head")
        return network

    def rate(self, step: int, steps: int) -> float:
        return 1.0 if step < 100 else 0.1


method = Method(
    Input(227, channels=3),
    SQNet(),
    augmentation=Augmentation(
        mirror=(False, True), shear=(0, -0.2, -0.1, 0.1, 0.2), zoom=(1, 0.8, 0.9, 1.1, 1.2)
    ),
    paper=PaperProtocol(
        per_class=1807,
        repeat_variants=True,
        repeats=(Repeat((0.8, 0.1, 0.1)),) * 5,
        disjoint_tests=True,
    ),
)
