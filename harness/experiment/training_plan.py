"""A plan: an experiment with its split, weights and counts settled, before any training."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from harness.data.regions import Region
from harness.data.split import Indices, Split
from harness.execution.pool import Hardware
from harness.experiment.cache_keys import plugin_key
from harness.experiment.experiment import Experiment
from harness.experiment.external_sets import ExternalSet
from harness.experiment.overrides import overridden_space
from harness.experiment.stage_budget import StageBudget, resolution, stage_budget, trial_resolution
from harness.experiment.tasks.describe import MethodDescription, StageDescription
from harness.experiment.view import View
from harness.plugin import PaperProtocol, Setup
from harness.plugin.discovery import Plugin
from harness.plugin.space import Dimension, Fixed, defaults
from harness.plugin.used_settings import may_branch
from harness.storage.digests import digest, file_digest
from harness.storage.versions import TRAINERS, library_versions

_SEED_STEP = 1_000_003


@dataclass(frozen=True, eq=False)
class TrainingPlan:
    experiment: Experiment
    plugin: Plugin
    method: MethodDescription
    split: Split
    hardware: Hardware
    weights: Mapping[str, Path] = field(default_factory=dict)
    """By stage."""
    external: Sequence[ExternalSet] = ()
    region: Region = field(default_factory=Region)
    subject: str = ""
    """Its name in the news of a run, if that is not its label."""
    keeps_outputs: bool = False
    """Whether each fit also writes its validation outputs, to hold the reloaded model against."""

    @cached_property
    def size(self) -> int:
        return resolution(self.method, self.experiment)

    def trial_size(self, stage: StageDescription) -> int:
        is_scaled = stage.in_epochs and not stage.upstream and not self.method.reads_attributes
        return trial_resolution(self.method, self.experiment) if is_scaled else self.size

    @cached_property
    def views(self) -> list[View]:
        """Of its own data, and then of each external set."""
        sets = (self.split.data, *(each.data for each in self.external))
        return [View(data, self.region, self.size, self.method.reads_attributes) for data in sets]

    @property
    def precision(self) -> str:
        if self.experiment.precision != "auto":
            return self.experiment.precision
        on_gpu = any(stage.uses_gpu for stage in self.method.stages if stage.in_epochs)
        has_it = self.hardware.bfloat16 if on_gpu else self.hardware.cpu_bfloat16
        return "bfloat16" if has_it else "float32"

    @property
    def uses_gpu(self) -> bool:
        return self.hardware.has_gpu and any(stage.uses_gpu for stage in self.method.stages)

    @property
    def paper(self) -> PaperProtocol:
        """The steps of its paper that the protocol takes."""
        return self.experiment.rules.steps(self.method.paper)

    def searches_in(self, fold: int) -> bool:
        """Whether the fold chooses its own settings. If not, it takes the first fold's."""
        return fold == 0 or self.experiment.published or not self.experiment.rules.shares_search

    @property
    def preloads(self) -> tuple[str, ...]:
        return () if self.experiment.plain else self.method.preloads

    def shares_features(self, stage: StageDescription) -> bool:
        """Whether it learns nothing, and the folds need its features of every image as it is."""
        folds = self.split.folds
        needs_all = len(folds) > 1 or len(folds[0].train) <= self.experiment.counts().head_rows
        may_share = self.experiment.rules.is_ranked and not self.experiment.plain
        return stage.is_frozen and needs_all and may_share

    def must_read(self, stage: StageDescription) -> list[str]:
        """The settings that `--set` fixed, unless a searched one may decide if they are read."""
        space = self.space(stage)
        if may_branch({name: each for name, each in space.items() if not isinstance(each, Fixed)}):
            return []
        given = self.experiment.overrides
        return [name for name in space if name in given or f"{stage.name}.{name}" in given]

    def seed(self, fold: int) -> int:
        """Folds that shared their random draws would share their luck, and so hide it."""
        return (self.experiment.seed + _SEED_STEP * fold * self.experiment.rules.is_ranked) % 2**31

    def setup(self, stage: StageDescription, fold: int) -> Setup:
        return Setup(
            classes=len(self.split.data.classes),
            size=self.size,
            channels=self.method.channels,
            settings={},
            seed=self.seed(fold),
            precision=self.precision,
            plain=self.experiment.plain,
            weights=self.weights.get(stage.name),
        )

    def space(self, stage: StageDescription, fold: int = 0) -> dict[str, Dimension]:
        space = overridden_space(stage, self.experiment.overrides)
        if not self.experiment.published:
            return space
        own = self.paper.repeats[fold % len(self.paper.repeats)].published
        own = {name: own[name] for name in own.keys() & space if space[name] == stage.space[name]}
        return {name: Fixed(value) for name, value in (defaults(space) | own).items()}

    def budget(self, stage: StageDescription, fold: int = 0) -> StageBudget:
        train, space = len(self.split.folds[fold].train), self.space(stage, fold)
        can_shrink = self.trial_size(stage) < self.size
        return stage_budget(stage, space, self.experiment.counts(), train, can_shrink)

    @cached_property
    def weight_digests(self) -> dict[str, str]:
        return {stage: file_digest(path) for stage, path in self.weights.items()}

    @cached_property
    def stage_keys(self) -> dict[str, str]:
        """For each stage, a digest of all that shapes it but its data, counts and settings."""
        return {name: digest(key, self.experiment.seed) for name, key in self.code_keys.items()}

    def stage_work(self, stage: str, fold: int) -> Hashable:
        """Equal for the plans of a run that share this stage's search and fit."""
        data = (self.method.input_id, self.region, self.split.fingerprint, fold)
        return self.stage_keys[stage], data, self.experiment.counts(), self.experiment.variant

    def fold_work(self, fold: int) -> Hashable:
        """Stands for what a fold does besides its stages, which no other plan shares."""
        return self.key, fold

    @cached_property
    def shuffled_rows(self) -> Indices:
        """All the rows, in an order that says nothing of their classes."""
        return np.random.default_rng(0).permutation(self.split.data.rows)

    @cached_property
    def code_keys(self) -> dict[str, str]:
        """As `stage_keys`, for any seed."""
        shared = (plugin_key(self.plugin), self.method.augmentation)
        machine = (self.precision, self.experiment.plain, sorted(set(self.hardware.names)))
        return {
            stage.name: digest(
                (shared, machine, stage.id, self.weight_digests.get(stage.name)),
                (trainer_versions([stage]), stage.backend, library_versions(stage.backend)),
            )
            for stage in self.method.stages
        }

    @cached_property
    def key(self) -> str:
        """A digest of all that shapes its result, but the files that the plugin opens."""
        experiment = self.experiment
        search = (experiment.counts(), experiment.variant, experiment.trial_batch)
        method = (self.stage_keys, self.plugin.variable, self.views[0].key)
        return digest(
            method, search, experiment.protocol, self.split.fingerprint, self.split.data.digest
        )


def trainer_versions(stages: Sequence[StageDescription]) -> dict[str, int]:
    """A stage that trains itself may call on any of our trainers."""
    used = {"decoder", "search", *(stage.trainer for stage in stages)}
    return {name: version for name, version in TRAINERS.items() if name in used or "" in used}
