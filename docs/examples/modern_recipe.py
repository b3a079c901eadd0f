"""ResNet-18 with a focal loss, mixup, cosine restarts and RandAugment"""

import timm
import torch
from torchvision.transforms import v2

from harness.plugin import Input, LogUniform, Method, Uniform, Weights
from harness.torchnet import TorchNetwork, load_pretrained


class ResNet(TorchNetwork):
    weights = Weights.timm("resnet18")
    refresh_batch_norm = True
    space = {"learning_rate": LogUniform(1e-4, 1e-2, default=1e-3), "gamma": Uniform(0, 3, 2)}

    def build(self, setup):
        network = timm.create_model("resnet18", num_classes=setup.classes)
        load_pretrained(network, setup.weights, new="fc")
        return network

    def optimizer(self, network, settings):
        return torch.optim.AdamW(network.parameters(), settings["learning_rate"])

    def scheduler(self, optimizer, steps):
        return torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(optimizer, max(steps // 3, 1))

    def loss(self, logits, shares):
        logs = logits.float().log_softmax(1)
        focus = (1 - logs.exp()).clamp_min(1e-6) ** self.job.settings["gamma"]
        return -(shares * focus * logs).sum(1).mean()

    def training_step(self, network, images, labels):
        images, shares = v2.MixUp(alpha=0.2, num_classes=self.job.classes)(images, labels)
        return self.loss(network(images), shares)


method = Method(Input(224, channels=3), ResNet(), augmentation=v2.RandAugment())
