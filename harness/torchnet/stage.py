"""The stages that PyTorch plugins derive from."""

import json
from abc import abstractmethod
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.lr_scheduler import LRScheduler

from harness.common.allocator import keep_freed_memory
from harness.plugin import Job, Model, Settings, Setup, Stage
from harness.plugin.contract import ContractError
from harness.plugin.network import Network, overrides
from harness.torchnet.learner import TorchLearner
from harness.torchnet.model import FILE, NORMALISATION, TorchModel
from harness.torchnet.normalisation import IMAGENET, Normaliser
from harness.torchnet.pretrained import load_state


class FrozenNetwork(Stage):
    """A network that is not trained, and gives features."""

    trainer = "torch"
    mean: tuple[float, ...] | None = None
    """With `std`, for pixels from 0 to 1. By default its weights' own, or else ImageNet's."""
    std: tuple[float, ...] | None = None
    feature_layer = ""
    """The module whose output later stages get; by default the network's own output."""

    @abstractmethod
    def build(self, setup: Setup) -> nn.Module:
        """A network from normalised images (n, channels, size, size) to logits (n, classes)."""

    @property
    def is_frozen(self) -> bool:
        has_own = (overrides(self, FrozenNetwork, name) for name in ("fit", "load"))
        return not self.upstream and not any(has_own)

    def fit(self, job: Job) -> Model:
        network = self._built(job)
        return TorchModel(network, self._normaliser(network, job), self.feature_layer, job)

    def load(self, folder: Path, setup: Setup) -> TorchModel:
        load_state(network := self._built(setup), load_file(folder / FILE))
        with safe_open(folder / FILE, "pt") as file:
            recorded = (file.metadata() or {}).get(NORMALISATION)
        if recorded:
            normalise = Normaliser(*torch.tensor(json.loads(recorded), device=setup.device))
            return TorchModel(network, normalise, self.feature_layer, setup)
        # Format 1 went by ImageNet's values unless the plugin gave any, and always took a softmax.
        mean, std = self.mean or IMAGENET[0], self.std or IMAGENET[1]
        normalise = Normaliser.of(mean, std, setup.channels, setup.device)
        model = TorchModel(network, normalise, self.feature_layer, setup)
        model.ends_in_softmax = False
        return model

    def _built(self, setup: Setup) -> nn.Module:
        if not setup.plain:
            keep_freed_memory()
        torch.manual_seed(setup.seed)
        if not isinstance(network := self.build(setup), nn.Module):
            raise ContractError(f"`build` must return a torch module, not {type(network).__name__}")
        if self.feature_layer and self.feature_layer not in dict(
            network.named_modules(remove_duplicate=False)
        ):
            raise ContractError(
                f"the network has no module '{self.feature_layer}', its feature_layer"
            )
        return network.to(setup.device)

    def _normaliser(self, network: nn.Module, setup: Setup) -> Normaliser:
        config = getattr(network, "pretrained_cfg", {})  # timm's networks say what they expect.

        def chosen(name: str, usual: tuple[float, ...]) -> tuple[float, ...]:
            given = (getattr(self, name), getattr(self.weights, name, None), config.get(name))
            return next((each for each in given if each is not None), usual)

        mean, std = chosen("mean", IMAGENET[0]), chosen("std", IMAGENET[1])
        return Normaliser.of(mean, std, setup.channels, setup.device)


class TorchNetwork(Network, FrozenNetwork):
    """A network that the shared trainer fits."""

    @abstractmethod
    def optimizer(self, network: nn.Module, settings: Settings) -> torch.optim.Optimizer: ...

    def loss(self, logits: Any, labels: Tensor) -> Tensor:
        """A loss module serves as well: `loss = nn.CrossEntropyLoss(label_smoothing=0.1)`."""
        return functional.cross_entropy(logits, labels)

    def training_step(self, network: Any, images: Tensor, labels: Tensor) -> Tensor:
        """The loss of one batch of normalised images. The harness takes the step."""
        return self.loss(network(images), labels)

    def scheduler(self, optimizer: torch.optim.Optimizer, steps: int) -> LRScheduler | None:
        """It steps after each of `steps` batches; ReduceLROnPlateau, after each epoch."""
        return None

    def has_own(self, name: str) -> bool:
        return overrides(self, TorchNetwork, name)

    def learner(self, job: Job) -> TorchLearner:
        self.job, network = job, self._built(job)
        if isinstance(loss := getattr(self, "loss", None), nn.Module):
            loss.to(job.device)
            if getattr(loss, "weight", None) is not None:  # It balances the classes itself.
                job.balanced = False
        return TorchLearner(self, network, self._normaliser(network, job), job)
