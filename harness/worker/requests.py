"""What the coordinator asks of a worker, and what a worker says about a method."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from harness.plugin import Array, Augmentation, PaperProtocol, Schedule, Weights
from harness.plugin.space import Dimension, Value
from harness.registry import Plugin

MODEL_FORMAT = 1


class StageSpec(msgspec.Struct, frozen=True):
    id: int
    """Equal for the methods of one plugin that share this stage."""
    name: str
    sources: list[str]
    space: dict[str, Dimension]
    in_epochs: bool
    paper: Schedule
    weights: Weights | None
    backend: str


class MethodSpec(msgspec.Struct, frozen=True):
    input_id: int
    size: int
    min_size: int
    stages: list[StageSpec]
    """Sources first; the last one gives the probabilities."""
    baseline: bool
    augmentation: Augmentation | None
    paper: PaperProtocol | None


class SavedStage(msgspec.Struct, frozen=True):
    folder: str
    settings: dict[str, Value]


class SavedModel(msgspec.Struct, frozen=True):
    """With the plugin, all that is needed to load a fitted method."""

    format: int
    method: str
    classes: list[str]
    size: int
    seed: int
    stages: dict[str, SavedStage]
    files: dict[str, str] = {}
    """In a folder of its own: the digest of each file."""


@dataclass(frozen=True)
class Images:
    """Rows of a pixel file."""

    key: str
    file: Path
    rows: Array
    variants: Array | None = None


Inputs = Images | tuple[Path, ...]
"""Images, or the files of the features of a stage's sources."""


@dataclass(frozen=True, kw_only=True)
class FitRequest:
    plugin: Plugin
    stage: str
    key: str
    """The same for all trials of one search."""
    classes: int
    size: int
    seed: int
    precision: str
    weights: Path | None
    train: Inputs
    train_labels: Array
    val: Inputs
    val_labels: Array
    images_per_epoch: int
    papers_own: bool
    """Under a paper's protocol, batches are neither balanced nor augmented as they are drawn."""
    gives_probabilities: bool
    cross_validation: int = 0
    settings: dict[str, Value] = field(default_factory=dict)
    epochs: int = 1
    limits: tuple[float, ...] = ()
    """After each epoch, the trial stops if its best loss is above that epoch's limit."""
