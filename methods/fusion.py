"""Fused features of EfficientNet-B0 and MobileNetV2, with ten heads (Hamza et al., 2022)"""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import timm
from scipy.stats import kurtosis
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectKBest
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from torch import nn

from harness.heads import Discriminant, Estimator, KernelSVM
from harness.plugin import (
    Array,
    Augmentation,
    Choice,
    Fixed,
    Input,
    LogUniform,
    Method,
    PaperProtocol,
    Repeat,
    Schedule,
    Setup,
    Uniform,
    Weights,
)
from harness.torchnet import TorchNetwork, load_pretrained, sgd

SIZE, KERNEL, CLIPPED = 224, 13, 0.015
POOLED, SELECTED = 1280, 1422


def enhance(image: Array) -> Array:
    """The mean of the image filtered by top-hat and bottom-hat, and of that image stretched."""
    side = round(KERNEL * len(image) / SIZE) | 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    top_hat = cv2.morphologyEx(image, cv2.MORPH_TOPHAT, disc)
    bottom_hat = cv2.morphologyEx(image, cv2.MORPH_BLACKHAT, disc)
    filtered = (image.astype(np.int16) + top_hat - bottom_hat).clip(0, 255).astype(np.uint8)
    share_below = np.bincount(filtered.ravel(), minlength=256).cumsum() / filtered.size
    black, white = np.searchsorted(share_below, [CLIPPED, 1 - CLIPPED]).tolist()
    levels = np.arange(256)
    stretched = ((levels - black) * 255 / max(white - black, 1)).clip(0, 255)
    return ((levels + stretched) / 2).round().astype(np.uint8)[filtered]


class Backbone(TorchNetwork):
    batch_size = 16
    refresh_batch_norm = True
    optimizer = staticmethod(sgd)
    feature_layer = "global_pool"
    paper = Schedule(trials=30, epochs=200)
    space = {
        "learning_rate": LogUniform(1e-3, 1, default=0.01),
        "momentum": Uniform(0.8, 0.98, default=0.9),
        "l2": LogUniform(1e-10, 1e-2, default=1e-4),
    }

    def __init__(self, name: str, model: str) -> None:
        super().__init__(name=name)
        self.model, self.weights = model, Weights.timm(model)

    def build(self, setup: Setup) -> nn.Module:
        network = timm.create_model(self.model, num_classes=setup.classes)
        load_pretrained(network, setup.weights, new="classifier")
        # timm scales its start by the number of classes, which with so few gives huge logits.
        network.classifier = nn.Linear(POOLED, setup.classes)
        return network


def peakedness(features: Array, labels: Array) -> Array:
    varies = features.std(axis=0) > 1e-6
    scores = np.zeros(features.shape[1])
    scores[varies] = kurtosis(features[:, varies].astype(np.float64), fisher=False)
    return scores


def one_backbone(fused: Array, index: int) -> Array:
    return fused.reshape(len(fused), 2, 2, -1)[:, :, index].reshape(len(fused), -1)


def heads(width: int, seed: int) -> dict[str, list[BaseEstimator]]:
    """MATLAB's presets, for standardised features, whose typical length is `scale`."""
    scale = math.sqrt(width)
    expanded = 2 ** math.ceil(min(math.log2(width) + 5, 15))
    expansion = RBFSampler(gamma=scale**-2, n_components=expanded, random_state=seed)
    return {
        "linear-svm": [KernelSVM("linear", scale)],
        "quadratic-svm": [KernelSVM("polynomial", scale, degree=2)],
        "cubic-svm": [KernelSVM("polynomial", scale, degree=3)],
        "medium-gaussian-svm": [KernelSVM("gaussian", scale)],
        "coarse-gaussian-svm": [KernelSVM("gaussian", 4 * scale)],
        "subspace-discriminant": [Discriminant(learners=30, share=0.5, random_state=seed)],
        "svm-kernel": [expansion, KernelSVM("linear")],
        "logistic-kernel": [expansion, LogisticRegression(max_iter=1000)],
        "linear-discriminant": [Discriminant()],
        "wide-network": [
            MLPClassifier(100, solver="lbfgs", alpha=0, max_iter=1000, random_state=seed)
        ],
    }


class Heads(Estimator):
    space = {"head": Choice([*heads(SELECTED, 0)]), "features": Fixed("selected")}

    def join(self, features: Sequence[Array]) -> Array:
        (a1, a2), (b1, b2) = (np.hsplit(pooled, 2) for pooled in features)
        return np.hstack([a1, b1, a2, b2])

    def build(self, setup: Setup) -> BaseEstimator:
        selection, width = {
            "selected": (SelectKBest(peakedness, k=SELECTED), SELECTED),
            "all": (FunctionTransformer(), 2 * POOLED),
            "efficientnet": (FunctionTransformer(one_backbone, kw_args={"index": 0}), POOLED),
            "mobilenet": (FunctionTransformer(one_backbone, kw_args={"index": 1}), POOLED),
        }[setup.settings["features"]]
        head = heads(width, setup.seed)[setup.settings["head"]]
        return make_pipeline(selection, StandardScaler(), *head)


class UnselectedHeads(Heads):
    space = {**Heads.space, "features": Fixed("all")}


class HeadsTable(Heads):
    space = {
        "features": Choice(["selected", "efficientnet", "mobilenet"]),
        "head": Heads.space["head"],
    }


BACKBONES = (
    Backbone("efficientnet", "efficientnet_b0.ra_in1k"),
    Backbone("mobilenet", "mobilenetv2_100.ra_in1k"),
)
ENHANCED = Input(SIZE, channels=3, enhance=enhance)
FLIPS = Augmentation(mirror=(False, True), quarter_turns=(0, 1, 2, 3))
PAPER = PaperProtocol(
    per_class=6000,
    repeat_variants=True,
    repeats=(Repeat((0.45, 0.05, 0.5)),),
    pick_head_on_test=True,
)

fusion = Method(ENHANCED, Heads(*BACKBONES), augmentation=FLIPS, paper=PAPER)
no_enhancement = Method(
    Input(SIZE, channels=3),
    Heads(*BACKBONES),
    name="fusion-no-enhancement",
    summary="Fusion on images that are not enhanced",
    on_request=True,
    augmentation=FLIPS,
    paper=PAPER,
)
no_selection = Method(
    ENHANCED,
    UnselectedHeads(*BACKBONES, name="heads"),
    name="fusion-no-selection",
    summary="Fusion without kurtosis selection",
    on_request=True,
    augmentation=FLIPS,
    paper=PAPER,
)
table = Method(
    ENHANCED,
    HeadsTable(*BACKBONES, name="heads"),
    name="fusion-table",
    summary="Fusion's ten heads on each of three feature sets",
    on_request=True,
    augmentation=FLIPS,
    paper=PAPER,
)
