"""What a stage is given. Nothing here leads to a file name, a test label or a test image."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.plugin.augmentation import Augmentation, Transform
from harness.plugin.space import Settings

Array = NDArray[Any]


@dataclass(frozen=True)
class Part:
    inputs: Array
    """Grey uint8 images (n, size, size), or the features (n, width) of upstream stages."""
    labels: NDArray[np.intp]

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(kw_only=True)
class Setup:
    """All that is needed to build a model."""

    classes: int
    size: int
    channels: int
    settings: Settings
    seed: int = 0
    device: str = "cpu"
    precision: str = "float32"
    plain: bool = False
    """Whether all speed-ups are off."""
    weights: Path | None = None
    """The stage's pretrained weights; None if it has none, or is about to get saved ones."""


@dataclass(kw_only=True)
class Job(Setup):
    """One fit of one stage."""

    train: Part
    val: Part
    epochs: int
    images_per_epoch: int
    report: Callable[[Array], float]
    """Call after each epoch with the validation probabilities. It returns their loss, infinite if
    they are not finite, and ends a hopeless trial by raising."""
    balanced: bool = True
    """False under a paper's own protocol, and for a stage that weights its classes itself."""
    augmentation: Augmentation | Transform | None = None
    on_images: Callable[[int], None] = lambda count: None
    memo: dict[Any, Any] = field(default_factory=dict)
    """Kept from trial to trial, for work that does not depend on the settings."""

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def steps_per_epoch(self, batch_size: int) -> int:
        return math.ceil(self.images_per_epoch / batch_size)

    def batches(self, batch_size: int) -> Iterator[NDArray[np.intp]]:
        """One epoch of full batches, as rows of `train`."""
        rows = self.draw(self.steps_per_epoch(batch_size) * batch_size)
        for batch in rows.reshape(-1, batch_size):
            yield batch
            self.on_images(batch_size)

    def draw(self, count: int) -> NDArray[np.intp]:
        """Shuffled rows of `train`, class-balanced if `balanced`."""
        pools = [np.arange(len(self.train))]
        if self.balanced:
            pools = [np.flatnonzero(self.train.labels == label) for label in range(self.classes)]
        each = math.ceil(count / len(pools))
        rows = np.concatenate([np.resize(self.rng.permutation(pool), each) for pool in pools])
        return self.rng.permutation(rows)[:count]

    def sample_weights(self) -> NDArray[np.float64]:
        """Weights of mean 1 that do for a whole-set fit what `draw` does for batches."""
        labels = self.train.labels
        if not self.balanced:
            return np.ones(len(labels))
        return len(labels) / (self.classes * np.bincount(labels)[labels])
