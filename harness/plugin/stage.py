"""Stages, and the models that they fit."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from types import MappingProxyType

import numpy as np

from harness.plugin.job import Array, Job, Setup
from harness.plugin.paper import Schedule
from harness.plugin.space import Space
from harness.plugin.weights import Weights


class Model(ABC):
    parameters: int | None = None

    @abstractmethod
    def predict(self, inputs: Array) -> Array:
        """Probabilities (n, classes)."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write all that the stage's `load` needs."""

    def features(self, inputs: Array) -> Array:
        """Features (n, width) for the stages downstream."""
        return self.predict(inputs)

    def heat_maps(self, images: Array, targets: Array, kind: str) -> Array | None:
        """Coarse `cam` or `gradcam` maps (n, height, width) of the targets, if it has them."""
        return None

    def layers(self, images: Array) -> dict[str, Array]:
        """Feature maps (n, channels, height, width) at several depths, if it has them."""
        return {}


class Stage(ABC):
    """One step of a method. The harness searches its `space`, then fits it with the winner."""

    space: Space = MappingProxyType({})
    paper = Schedule()
    weights: Weights | None = None
    in_epochs = False
    """Whether it trains in epochs, within a network's allowance rather than a head's."""
    balance_classes = True
    """Turn this off if the stage weights its classes itself, or they would be balanced twice."""
    trainer = ""
    """The harness's trainer that fits it, whose version is part of its cache key."""
    backend = ""
    """Recorded with results, where one stage can run on several libraries."""

    @property
    def uses_gpu(self) -> bool:
        """Whether it computes on the GPU that it is given."""
        return "torch" in sys.modules

    @property
    def is_frozen(self) -> bool:
        """Whether it learns nothing from its images, so that folds may share its features."""
        return False

    def __init__(self, *upstream: "Stage", name: str = "") -> None:
        """A stage gets the features of its upstream stages or, if it has none, pixels."""
        self.upstream = upstream
        self.name = name or type(self).__name__.lower()

    @abstractmethod
    def fit(self, job: Job) -> Model:
        """Fit on `job.train`. If epochs are reported, return the model of the best one."""

    @abstractmethod
    def load(self, folder: Path, setup: Setup) -> Model:
        """The model that was saved in `folder`."""

    def join(self, features: Sequence[Array]) -> Array:
        """This stage's input, from the features of its upstream stages."""
        return np.hstack(features)

    def full_space(self) -> Space:
        """`space`, and any settings that a base class adds."""
        return self.space
