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

    def step(self, rows: Array, rate: float) -> None:
        """One update, at `rate` times the initial learning rate."""

    def refresh_statistics(self, batches: Array) -> None:
        """Set the batch-norm statistics to their average over these batches of rows."""

    def validate(self) -> Array:
        """Probabilities for the validation part."""

    def remember(self) -> None:
        """Keep the present weights."""

    def finish(self) -> Model:
        """The model with the weights last kept, or else the present ones."""


class Network(Stage):
    in_epochs = True
    batch_size = 32
    patience: int | None = None
    """Stop after this many epochs without a better validation loss."""

    @abstractmethod
    def learner(self, job: Job) -> Learner: ...

    def rate(self, step: int, steps: int) -> float:
        """The learning rate at `step` of `steps`, as a multiple of the initial one."""
        return 1.0

    def full_space(self) -> Space:
        return {"batch_size": Fixed(self.batch_size), **self.space}

    def fit(self, job: Job) -> Model:
        learner, batch_size = self.learner(job), job.settings["batch_size"]
        per_epoch = job.steps_per_epoch(batch_size)
        statistics_batches = math.ceil(
            min(STATISTICS_IMAGES, job.images_per_epoch) / STATISTICS_BATCH
        )
        best_loss, best_epoch = math.inf, 0
        for epoch in range(job.epochs):
            for step, rows in enumerate(job.batches(batch_size), start=epoch * per_epoch):
                learner.step(rows, self.rate(step, job.epochs * per_epoch))
            # Moving averages lag far behind the weights after only a few dozen steps.
            rows = job.draw(statistics_batches * STATISTICS_BATCH)
            learner.refresh_statistics(rows.reshape(-1, STATISTICS_BATCH))
            loss = job.report(learner.validate())
            if loss < best_loss:
                best_loss, best_epoch = loss, epoch
                learner.remember()
            if math.isinf(loss) or (self.patience and epoch - best_epoch >= self.patience):
                break
        return learner.finish()
