"""The training loop that all networks share, whatever their library."""

import math
from abc import abstractmethod
from typing import Protocol

from harness.plugin.job import Array, Job
from harness.plugin.space import Fixed, Space
from harness.plugin.stage import Model, Stage

STATISTICS_IMAGES = 512
STATISTICS_BATCH = 64


class Learner(Protocol):
    """A network in training. Rows index the job's training part."""

    def set_rate(self, rate: float) -> None:
        """Set the learning rate to `rate` times the initial one."""

    def step(self, rows: Array) -> None:
        """One update."""

    def refresh_batch_norm(self, batches: Array) -> None:
        """Set the statistics that are not frozen to their average over these batches of rows."""

    def validate(self) -> Array:
        """Probabilities for the validation part."""

    def end_epoch(self, loss: float, is_best: bool) -> None:
        """Keep the present weights if they are the best so far."""

    def finish(self) -> Model:
        """The model with the weights last kept, or else the present ones."""


class Network(Stage):
    in_epochs = True
    batch_size = 32
    patience: int | None = None
    """Stop after this many epochs without a better validation loss."""
    refresh_batch_norm = False
    """Whether to recompute batch norm's statistics from training images after each epoch.

    Its moving averages lag far behind the weights after only a few dozen steps.
    """
    job: Job
    """The fit in progress, for a recipe that needs its settings or its classes."""

    @abstractmethod
    def learner(self, job: Job) -> Learner: ...

    def rate(self, step: int, steps: int) -> float:
        """The learning rate at `step` of `steps`, as a multiple of the initial one."""
        return 1.0

    def full_space(self) -> Space:
        return {"batch_size": Fixed(self.batch_size), **self.space}

    def fit(self, job: Job) -> Model:
        self.job = job
        learner, batch_size = self.learner(job), job.settings["batch_size"]
        per_epoch, has_rate = job.steps_per_epoch(batch_size), overrides(self, Network, "rate")
        best_loss, best_epoch = math.inf, 0
        for epoch in range(job.epochs):
            for step, rows in enumerate(job.batches(batch_size), start=epoch * per_epoch):
                if has_rate:
                    learner.set_rate(self.rate(step, job.epochs * per_epoch))
                learner.step(rows)
            if self.refresh_batch_norm:
                batches = math.ceil(min(STATISTICS_IMAGES, job.images_per_epoch) / STATISTICS_BATCH)
                learner.refresh_batch_norm(
                    job.draw(batches * STATISTICS_BATCH).reshape(batches, -1)
                )
            loss = job.report(learner.validate())
            learner.end_epoch(loss, is_best=loss < best_loss)
            if loss < best_loss:
                best_loss, best_epoch = loss, epoch
            if math.isinf(loss) or (self.patience and epoch - best_epoch >= self.patience):
                break
        return learner.finish()


def overrides(stage: Stage, base: type, name: str) -> bool:
    """Whether the plugin gives its own `name`, in place of the base class's."""
    own = getattr(stage, name)
    return getattr(own, "__func__", own) is not getattr(base, name)
