"""What fitting records. Results store these, so a change needs a new format and a migration."""

from typing import Literal

import msgspec

from harness.plugin.space import Value

Control = Literal["", "coarse", "blind"]
"""Whether a method is a control, and if so whether it sees the lungs coarsely or not at all."""


class _Record(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Defaults are left out of the file, so they must never change."""


class Trial(_Record, frozen=True, kw_only=True):
    settings: dict[str, Value]
    status: Literal["complete", "pruned", "diverged", "failed"]
    losses: list[float]
    """The class-balanced validation log loss after each epoch."""
    balanced_accuracy: float | None = None
    """On validation data, at the best epoch."""
    seconds: float
    peak_memory: int
    test_accuracy: float | None = None
    """Only where a paper's protocol chooses by it."""
    error: str = ""
    is_finalist: bool = False
    """Whether it repeats, at the full resolution, a trial that saw smaller images."""

    @classmethod
    def failed(cls, settings: dict[str, Value], error: str) -> "Trial":
        return cls(
            settings=settings, status="failed", losses=[], seconds=0, peak_memory=0, error=error
        )

    @property
    def loss(self) -> float | None:
        return min(self.losses, default=None)


class Fit(_Record, frozen=True, kw_only=True):
    """The final fit of a stage."""

    losses: list[float]
    validation: list[list[int]] | None
    """The confusion matrix on validation data, if the stage gives probabilities."""
    seconds: float
    images: int
    parameters: int | None
    bytes: int
    peak_memory: int
    peak_gpu_memory: int
    device: str


class StageRecord(_Record, frozen=True, kw_only=True):
    name: str
    reads_pixels: bool
    settings: dict[str, Value]
    trials: list[Trial]
    trial_resolution: int = 0
    """Of the trials that are not finalists; 0 if it is that of the final fit."""
    fit: Fit
    feature_seconds: float
    """Spent on getting this stage's input from upstream."""
    model: str
    """The saved model's name in the cache."""
    checksum: str = ""
    """Of that entry, by which it is told from a later fit under the same name."""
    weights: str = ""
    backend: str = ""


class Timing(_Record, frozen=True, kw_only=True):
    latency_seconds: float
    images_per_second: float
    device: str


class FoldRecord(_Record, frozen=True, kw_only=True):
    stages: list[StageRecord]
    timing: Timing
    sizes: dict[str, int]
