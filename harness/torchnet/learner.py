"""A PyTorch network in training: a plain loop's step, or a quicker one that computes the same."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import ReduceLROnPlateau

from harness.plugin import Array, Job
from harness.plugin.contract import ContractError
from harness.torchnet.augment import augment_at_random
from harness.torchnet.model import TorchModel, autocast, may_speed_up
from harness.torchnet.normalisation import Normaliser
from harness.torchnet.pretrained import load_state
from harness.torchnet.softmax import SoftmaxWatch, as_logits
from harness.torchnet.speedups.eligibility import is_stock
from harness.torchnet.speedups.training import agrees_with_plain, fast_forward

if TYPE_CHECKING:
    from harness.torchnet.stage import TorchNetwork


class TorchLearner:
    def __init__(
        self, stage: "TorchNetwork", network: nn.Module, normalise: Normaliser, job: Job
    ) -> None:
        self.stage, self.network, self.normalise, self.job = stage, network, normalise, job
        self.optimizer = stage.optimizer(network, job.settings)
        self.initial_rates = [group["lr"] for group in self.optimizer.param_groups]
        steps = job.epochs * job.steps_per_epoch(job.settings["batch_size"])
        self.scheduler = stage.scheduler(self.optimizer, steps)
        self.may_speed_up = may_speed_up(job) and not stage.has_own("training_step")
        self.ends_in_softmax: bool | None = None
        self.kept: dict[str, Tensor] = {}
        self.steps = 0
        network.train()

    def set_rate(self, rate: float) -> None:
        for group, initial in zip(self.optimizer.param_groups, self.initial_rates, strict=True):
            group["lr"] = initial * rate

    def step(self, rows: Array) -> None:
        images = self._images(rows)
        labels = torch.from_numpy(self.job.train.labels[rows]).to(self.job.device)
        if self.steps == 0 and self._is_fast():
            self.may_speed_up = agrees_with_plain(self.network, partial(self.normalise, images))
        self._gradients(images, labels)
        self.optimizer.step()
        if self.scheduler and not isinstance(self.scheduler, ReduceLROnPlateau):
            self.scheduler.step()
        self.steps += 1

    @torch.no_grad()
    def refresh_batch_norm(self, batches: Array) -> None:
        modes = {module: module.training for module in self.network.modules()}
        norms = [m for m in modes if isinstance(m, nn.modules.batchnorm._BatchNorm) and m.training]
        momenta = [norm.momentum for norm in norms]
        for module in modes:  # Dropout would widen the statistics.
            module.training = module in norms
        for index, rows in enumerate(batches if norms else []):
            for norm in norms:
                norm.momentum = 1 / (index + 1)
            forward, inputs = self._forward(self._images(rows))
            with autocast(self.job.device, self.job.precision):
                forward(inputs)
        for norm, momentum in zip(norms, momenta, strict=True):
            norm.momentum = momentum
        for module, training in modes.items():
            module.training = training

    def validate(self) -> Array:
        probabilities = self._model(self.job.precision).predict(self.job.val.inputs)
        self.network.train()
        return probabilities

    def end_epoch(self, loss: float, is_best: bool) -> None:
        if isinstance(self.scheduler, ReduceLROnPlateau):
            self.scheduler.step(loss)
        if is_best:
            self.kept = {name: value.clone() for name, value in self.network.state_dict().items()}

    def finish(self) -> TorchModel:
        if self.kept:
            load_state(self.network, self.kept)
        return self._model("float32")

    def _gradients(self, images: Tensor, labels: Tensor) -> None:
        self.optimizer.zero_grad()
        forward, inputs = self._forward(images)
        with autocast(self.job.device, self.job.precision):
            if self.stage.has_own("training_step"):
                loss = self.stage.training_step(self.network, inputs, labels)
            else:
                loss = self.stage.training_step(partial(self._logits, forward), inputs, labels)
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            raise ContractError("`loss` and `training_step` must return one number, as a tensor")
        loss.backward()

    def _is_fast(self) -> bool:
        """Asked at each step, since a plugin may add a hook at any time."""
        return self.may_speed_up and is_stock(self.network)

    def _forward(self, images: Tensor) -> tuple[Callable[[Tensor], Any], Tensor]:
        if self._is_fast():
            return partial(fast_forward, self.network), self.normalise(images, channels_last=True)
        return self.network, self.normalise(images)

    def _logits(self, forward: Callable[[Tensor], Any], inputs: Tensor) -> Any:
        """What the network returns; for the usual loss, checked, and without a softmax."""
        with (watch := SoftmaxWatch()) if self.ends_in_softmax is None else nullcontext():
            output = forward(inputs)
        if self.stage.has_own("loss"):
            self.ends_in_softmax = False
            return _widened(output) if isinstance(output, Tensor) else output
        if not isinstance(output, Tensor):
            raise ContractError(
                f"the network returns a {type(output).__name__}. Return one tensor of logits, or "
                "write a `loss` or a `training_step` that takes several outputs"
            )
        if output.shape != (len(inputs), self.job.classes):
            raise ContractError(
                f"the network returns the shape {tuple(output.shape)}, not "
                f"({len(inputs)}, {self.job.classes}). Give its last layer `setup.classes` outputs"
            )
        if self.ends_in_softmax is None:
            self.ends_in_softmax = watch.gave(output)
        return as_logits(output) if self.ends_in_softmax else _widened(output)

    def _images(self, rows: Array) -> Tensor:
        return augment_at_random(self.job.train.inputs[rows], self.job, self.job.device)

    def _model(self, precision: str) -> TorchModel:
        return TorchModel(
            self.network, self.normalise, self.stage.feature_layer, self.job, precision
        )


def _widened(logits: Tensor) -> Tensor:
    return logits.to(torch.promote_types(logits.dtype, torch.float32))
