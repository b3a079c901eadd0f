"""The stages that PyTorch plugins derive from."""

import json
from abc import abstractmethod
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import nn

from harness.plugin import Job, Model, Settings, Setup, Stage
from harness.plugin.network import Network
from harness.torchnet.layout import Normaliser, arrange
from harness.torchnet.learner import TorchLearner
from harness.torchnet.model import FILE, NORMALISATION, TorchModel


class FrozenNetwork(Stage):
    """A network that is not trained, and gives features."""

    trainer = "torch"
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    feature_layer = ""
    """The module whose output later stages get; by default the network's own output."""

    @abstractmethod
    def build(self, setup: Setup) -> nn.Module:
        """A network from normalised images (n, channels, size, size) to logits (n, classes)."""

    def fit(self, job: Job) -> Model:
        return self._untrained(job)

    def load(self, folder: Path, setup: Setup) -> TorchModel:
        model = self._untrained(setup)
        model.network.load_state_dict(load_file(folder / FILE))
        with safe_open(folder / FILE, "pt") as file:
            if recorded := (file.metadata() or {}).get(NORMALISATION):  # Format 1 has none.
                model.normalise = Normaliser(
                    *torch.tensor(json.loads(recorded), device=setup.device)
                )
        return model

    def _untrained(self, setup: Setup) -> TorchModel:
        torch.manual_seed(setup.seed)
        network = arrange(self.build(setup), setup.device)
        normalise = Normaliser.of(self.mean, self.std, setup.channels, setup.device)
        return TorchModel(network, normalise, self.feature_layer, setup.device)


class TorchNetwork(Network, FrozenNetwork):
    """A network that the shared trainer fits."""

    @abstractmethod
    def optimizer(self, network: nn.Module, settings: Settings) -> torch.optim.Optimizer: ...

    def learner(self, job: Job) -> TorchLearner:
        start = self._untrained(job)
        optimizer = self.optimizer(start.network, job.settings)
        return TorchLearner(start.network, optimizer, start.normalise, self.feature_layer, job)
