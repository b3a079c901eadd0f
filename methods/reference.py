"""Our own entry: EfficientNet-B0, fine-tuned so that it holds up at another hospital"""

import math
import random

import cv2
import numpy as np
import timm
import torch
from timm.utils.model import freeze
from torch import Tensor, nn

from harness.plugin import Array, Input, LogUniform, Method, Settings, Setup, Weights
from harness.torchnet import TorchNetwork, load_pretrained

BACKBONE = "efficientnet_b0.ra_in1k"
EARLY_LAYERS = ["conv_stem", "bn1", "blocks.0", "blocks.1", "blocks.2", "blocks.3"]
WARM_UP = 0.1


class Reference(TorchNetwork):
    weights = Weights.timm(BACKBONE)
    batch_size = 32
    refresh_batch_norm = True
    loss = nn.CrossEntropyLoss(label_smoothing=0.1)
    space = {
        "learning_rate": LogUniform(2e-4, 3e-3, default=1e-3),
        "weight_decay": LogUniform(1e-3, 0.3, default=0.05),
    }

    def build(self, setup: Setup) -> nn.Module:
        network = timm.create_model(BACKBONE, drop_rate=0.2, drop_path_rate=0.1)
        load_pretrained(network, setup.weights)
        network.reset_classifier(setup.classes)  # type: ignore[operator]
        return network

    def optimizer(self, network: nn.Module, settings: Settings) -> torch.optim.Optimizer:
        parameters = [p for p in network.parameters() if p.requires_grad]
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


class LateLayers(Reference):
    """A hospital shows most in fine texture, which the early layers would learn."""

    def build(self, setup: Setup) -> nn.Module:
        freeze(network := super().build(setup), EARLY_LAYERS)
        return network


def distort(image: Tensor) -> Tensor:
    """As another machine might have taken it: framed, exposed and sharpened otherwise."""
    size, draw = image.shape[-1], random.uniform
    turn = cv2.getRotationMatrix2D((0, 0), draw(-10, 10), math.exp(draw(-0.2, 0.3)))[:, :2]
    aspect = math.exp(draw(-0.12, 0.12))
    linear = turn @ np.diag([random.choice([-1, 1]) * aspect, 1 / aspect])
    centre = np.full(2, (size - 1) / 2)
    shift = size * np.array([draw(-0.08, 0.08), draw(-0.08, 0.08)])
    affine = np.column_stack([linear, centre + shift - linear @ centre])
    moved = cv2.warpAffine(image[0].numpy(), affine, (size, size)).astype(np.float32) / 255
    sharpened = moved + draw(-1, 1) * (moved - cv2.GaussianBlur(moved, (0, 0), size / 128))
    exposed = sharpened.clip(0, 1) ** math.exp(draw(-0.5, 0.5))
    toned = (exposed - 0.5) * draw(0.7, 1.3) + 0.5 + draw(-0.1, 0.1)
    return torch.from_numpy(toned.clip(0, 1))


def crop_and_even_out(image: Array) -> Array:
    """The chest without its blank margins and its outer rim, with local contrast equalised."""
    size = len(image)

    def span(spread: Array) -> slice:
        shown = np.flatnonzero(spread > 0.25 * np.percentile(spread, 75))
        is_clear = len(shown) and shown[-1] - shown[0] >= size / 2
        first, end = (shown[0], shown[-1] + 1) if is_clear else (0, size)
        rim = round(0.04 * (end - first))
        return slice(first + rim, end - rim)

    chest = cv2.resize(image[span(image.std(axis=1)), span(image.std(axis=0))], (size, size))
    return cv2.createCLAHE(2.0, (4, 4)).apply(cv2.equalizeHist(chest))


EVEN = Input(224, channels=3, enhance=crop_and_even_out)

method = Method(Input(224, channels=3), Reference(), on_request=True, augmentation=distort)
even = Method(
    EVEN,
    Reference(),
    name="reference-even",
    summary="Our own entry, on the chest cropped and with even contrast",
    on_request=True,
    augmentation=distort,
)
late = Method(
    EVEN,
    LateLayers(),
    name="reference-late",
    summary="reference-even, with only its late layers fine-tuned",
    on_request=True,
    augmentation=distort,
)
