"""A small convolutional network in PyTorch"""

from torch import nn

from harness.plugin import Augmentation, Input, LogUniform, Method, Setup
from harness.torchnet import TorchNetwork, adam


class Network(TorchNetwork):
    batch_size = 32
    refresh_batch_norm = True
    optimizer = staticmethod(adam)
    space = {
        "learning_rate": LogUniform(1e-4, 1e-2, default=1e-3),
        "l2": LogUniform(1e-6, 1e-2, default=1e-4),
    }

    def build(self, setup: Setup) -> nn.Module:
        layers: list[nn.Module] = []
        channels = setup.channels
        for filters in (16, 32, 64, 128):
            convolution = nn.Conv2d(channels, filters, 3, padding=1, bias=False)
            layers += [convolution, nn.BatchNorm2d(filters), nn.ReLU(), nn.MaxPool2d(2)]
            channels = filters
        head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, setup.classes)]
        return nn.Sequential(*layers, *head)


method = Method(Input(224), Network(), augmentation=Augmentation(zoom=(1, 0.9, 1.1)))
