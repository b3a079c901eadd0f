"""SqueezeNet 1.1, fine-tuned by Bayesian search (Ucar and Korkmaz, 2020)"""

from torch import nn
from torchvision.models import squeezenet1_1

from harness.plugin import (
    Augmentation,
    Input,
    LogUniform,
    Method,
    PaperProtocol,
    Schedule,
    Setup,
    Uniform,
    Weights,
)
from harness.torchnet import TorchNetwork, load_pretrained, sgd


class SqueezeNet(TorchNetwork):
    weights = Weights.torchvision("squeezenet1_1")
    batch_size = 32
    optimizer = staticmethod(sgd)
    paper = Schedule(trials=35, epochs=10)
    space = {
        "learning_rate": LogUniform(1e-4, 0.1, default=2.9383e-4),
        "momentum": Uniform(0.8, 0.9, default=0.88203),
        "l2": LogUniform(1e-6, 1e-2, default=2.2577e-4),
    }

    def build(self, setup: Setup) -> nn.Module:
        network = squeezenet1_1(num_classes=setup.classes)
        load_pretrained(network, setup.weights, new="classifier")
        # A ReLU follows, so a class whose random start is negative everywhere would never learn.
        nn.init.zeros_(network.classifier[1].weight)
        nn.init.ones_(network.classifier[1].bias)
        return network


INPUT = Input(227, channels=3)

method = Method(
    INPUT,
    SqueezeNet(),
    augmentation=Augmentation(
        mirror=(False, True), noise=(0, 8), shear=(0, 0.15), brightness=(0, -30, 30)
    ),
    paper=PaperProtocol(per_class=1536),
)
raw = Method(
    INPUT,
    SqueezeNet(),
    name="bayes-squeezenet-raw",
    summary="Bayes-SqueezeNet without augmentation",
    on_request=True,
    paper=PaperProtocol(official_test=True),
)
