"""The format of a result file. A change to it needs a new FORMAT and a migration."""

from typing import Literal

import msgspec

from harness.budgets import Budget

FORMAT = 1
Value = bool | int | float | str


class _Record(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    pass


class Trial(_Record, frozen=True, kw_only=True):
    settings: dict[str, Value]
    status: Literal["complete", "pruned", "diverged"]
    losses: list[float]
    """The class-balanced validation log loss after each epoch."""
    balanced_accuracy: float | None
    """On validation data, at the best epoch."""
    seconds: float
    peak_memory: int
    test_accuracy: float | None = None
    """Only where a paper's protocol chooses by it."""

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
    fit: Fit
    feature_seconds: float
    """Spent on getting this stage's input from its sources."""
    model: str
    """The saved model's name in the cache."""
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


class Data(_Record, frozen=True, kw_only=True):
    name: str
    title: str
    fingerprint: str
    images: int
    classes: list[str]
    notes: list[str]
    skipped: list[str] = []
    synthetic: bool = False
    pretrained: bool = True


class Table(_Record, frozen=True, kw_only=True):
    """What rows must share to stand in one table."""

    data: Data
    protocol: str
    folds: int
    seed: int
    budget: Budget
    split: str
    """The split's fingerprint; empty where each method has a split of its own."""


class External(_Record, frozen=True, kw_only=True):
    name: str
    fingerprint: str
    duplicates_dropped: int
    unmatched_dropped: int
    notes: list[str]


class Result(_Record, frozen=True, kw_only=True):
    format: int
    method: str
    variant: str
    """How it departs from the plain method, such as "published"."""
    table: Table
    key: str
    """A digest of all that shapes the result."""
    command: str
    dataset: str
    """As it was named: a card, or the path of a folder or manifest."""
    plugin: str
    """A digest of the plugin's source."""
    versions: dict[str, str]
    precision: str
    resolution: int = 0
    baseline: bool = False
    headline: Literal["mean", "first", "best"] = "mean"
    folds: list[FoldRecord] = []
    external: list[External] = []
    error: str = ""
    files: dict[str, str] = {}
    """The digest of each predictions file."""
    checksum: str = ""

    @property
    def label(self) -> str:
        return f"{self.method} ({self.variant})" if self.variant else self.method
