"""A paper's own procedure, as data."""

from typing import Literal

import msgspec

from harness.plugin.space import Value

Headline = Literal["mean", "first", "best"]


class Schedule(msgspec.Struct, frozen=True):
    """What the `paper` budget gives a stage."""

    trials: int = 30
    epochs: int = 30


class Repeat(msgspec.Struct, frozen=True):
    """One split into training, validation and test shares."""

    shares: tuple[float, float, float]
    published: dict[str, Value] = {}
    """Settings that the paper gives for this split, which `--published` uses."""


class PaperProtocol(msgspec.Struct, frozen=True, kw_only=True):
    """The steps in order: deduplicate, augment and balance, split, choose the reported figure."""

    deduplicate: bool = False
    per_class: int | None = None
    """Classes are filled to this size with the method's augmentation, or cut to it."""
    repeat_variants: bool = False
    """Whether a small class is filled with repeats; if not, all classes shrink to match it."""
    repeats: tuple[Repeat, ...] = (Repeat((0.8, 0.1, 0.1)),)
    disjoint_tests: bool = False
    """Whether the repeats are folds, which test different images."""
    official_test: bool = False
    """Whether the data set's own test list is used."""
    head_folds: int = 0
    """Heads are tuned by this many folds of the training part, not on the validation part."""
    pick_head_on_test: bool = False
    """Whether the last stage's settings are chosen by test accuracy."""
    headline: Headline = "mean"
    """Which of the repeats the reported figure comes from."""
