"""A PyTorch network in training."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harness.plugin import Array, Job
from harness.torchnet.augment import augment
from harness.torchnet.layout import Normaliser, autocast, images_per_pass
from harness.torchnet.model import TorchModel
from harness.torchnet.speedups.fusing import find_blocks, fused
from harness.torchnet.speedups.graphs import capture
from harness.torchnet.speedups.kernels import FastKernels


class TorchLearner:
    def __init__(
        self,
        network: nn.Module,
        optimizer: torch.optim.Optimizer,
        normalise: Normaliser,
        feature_layer: str,
        job: Job,
    ) -> None:
        self.network, self.optimizer, self.normalise = network.train(), optimizer, normalise
        self.feature_layer, self.job = feature_layer, job
        self.initial_rates = [group["lr"] for group in optimizer.param_groups]
        self.norms = [
            m for m in network.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)
        ]
        self.blocks = find_blocks(network)
        self.resident = _resident_images(job)
        self.kept: dict[str, Tensor] = {}
        self.compute_gradients: Callable[[Tensor, Tensor], None] | None = None

    def step(self, rows: Array, rate: float) -> None:
        images, labels = self._images(rows), self._on_device(self.job.train.labels[rows])
        if self.compute_gradients is None:
            self.compute_gradients = capture(self._gradients, images, labels)
        self.compute_gradients(images, labels)
        for group, initial in zip(self.optimizer.param_groups, self.initial_rates, strict=True):
            group["lr"] = initial * rate
        self.optimizer.step()

    @torch.no_grad()
    def refresh_statistics(self, batches: Array) -> None:
        if not self.norms:
            return
        self.network.eval()
        for index, rows in enumerate(batches):
            for norm in self.norms:
                norm.training, norm.momentum = True, 1 / (index + 1)
            with fused(self.blocks):
                self._logits(self._images(rows))
        self.network.train()

    def validate(self) -> Array:
        probabilities = self._model(self.job.precision).predict(self.job.val.inputs)
        self.network.train()
        return probabilities

    def remember(self) -> None:
        self.kept = {name: value.clone() for name, value in self.network.state_dict().items()}

    def finish(self) -> TorchModel:
        if self.kept:
            self.network.load_state_dict(self.kept)
        return self._model("float32")

    def _gradients(self, images: Tensor, labels: Tensor) -> None:
        self.optimizer.zero_grad()
        # Without batch norm, a batch's gradient is the sum over its pieces, which fit the cache.
        piece = len(images) if self.norms else 2 * images_per_pass(self.job.device, self.job.size)
        for some, their_labels in zip(images.split(piece), labels.split(piece), strict=True):
            with fused(self.blocks):  # A checkpointed network runs again in the backward pass.
                loss = functional.cross_entropy(self._logits(some), their_labels, reduction="sum")
                (loss / len(images)).backward()

    def _logits(self, images: Tensor) -> Tensor:
        inputs = self.normalise(images)
        with autocast(self.job.device, self.job.precision), FastKernels():
            logits = self.network(inputs)
        if logits.shape != (len(images), self.job.classes):
            raise ValueError(
                f"the network returns the shape {tuple(logits.shape)}, not "
                f"({len(images)}, {self.job.classes}). Give its last layer `setup.classes` outputs"
            )
        return logits.float()

    def _images(self, rows: Array) -> Tensor:
        if self.resident is None:
            images = self._on_device(self.job.train.inputs[rows])
        else:
            images = self.resident[self._on_device(rows)]
        if augmentation := self.job.augmentation:
            combinations = self.job.rng.integers(augmentation.combinations, size=len(rows))
            return augment(images, augmentation, combinations)
        return images

    def _on_device(self, values: Array) -> Tensor:
        return torch.from_numpy(np.asarray(values)).to(
            self.job.device, non_blocking=self.job.device != "mps"
        )

    def _model(self, precision: str) -> TorchModel:
        return TorchModel(
            self.network, self.normalise, self.feature_layer, self.job.device, precision
        )


def _resident_images(job: Job) -> Tensor | None:
    """All training images on the GPU, as bytes, if they take at most half of its free memory."""
    if not job.device.startswith("cuda"):
        return None
    if "resident images" not in job.memo:
        fits = job.train.inputs.nbytes < torch.cuda.mem_get_info()[0] // 2
        job.memo["resident images"] = (
            torch.tensor(job.train.inputs, device=job.device) if fits else None
        )
    return job.memo["resident images"]
