"""A plan: one method on one split, with everything settled before any training."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from harness.budgets import Budget
from harness.data.split import Split
from harness.engine.allowance import Allowance, allowance, resolution
from harness.engine.describing import code_digest, library_versions
from harness.engine.external import ExternalSet
from harness.engine.options import RunOptions
from harness.engine.pins import pinned_space, pins_for
from harness.files import bytes_digest, digest, file_digest
from harness.plugin.space import Dimension, Fixed, Value, defaults
from harness.provenance import source_digest, versions
from harness.registry import Plugin
from harness.results.records import FORMAT, Result, Table
from harness.worker.requests import MethodSpec, StageSpec


@dataclass(frozen=True)
class Conditions:
    """What all methods of a run share."""

    options: RunOptions
    budget: Budget
    precision: str
    hardware: tuple[str, ...]


def blank_result(plugin: Plugin, table: Table, conditions: Conditions) -> Result:
    """A result that names its row, and holds nothing yet."""
    return Result(
        format=FORMAT,
        method=plugin.name,
        variant="",
        table=table,
        key="",
        command=conditions.options.command(plugin.name, table.seed, {}),
        dataset=str(conditions.options.dataset),
        plugin=bytes_digest(plugin.source),
        versions=versions("cxr-harness") | library_versions(),
        precision=conditions.precision,
    )


@dataclass(frozen=True)
class Plan:
    plugin: Plugin
    spec: MethodSpec
    split: Split
    table: Table
    conditions: Conditions
    external: list[ExternalSet]
    weights: Mapping[str, Path]
    """By stage."""

    @cached_property
    def pins(self) -> dict[str, Value]:
        return pins_for(self.spec, self.conditions.options.settings)

    @cached_property
    def size(self) -> int:
        return resolution(self.spec, self.conditions.budget)

    @cached_property
    def code(self) -> str:
        return code_digest(self.plugin)

    @cached_property
    def weight_digests(self) -> dict[str, str]:
        return {stage: file_digest(path) for stage, path in self.weights.items()}

    @property
    def is_papers_own(self) -> bool:
        return self.conditions.options.is_papers_own

    def backend(self, stage: StageSpec) -> tuple[str, dict[str, str]] | None:
        return (stage.backend, library_versions()) if stage.backend else None

    def space(self, stage: StageSpec, fold: int = 0) -> dict[str, Dimension]:
        space = pinned_space(stage, self.pins)
        if not self.conditions.options.published:
            return space
        values = defaults(space)
        if self.is_papers_own and self.spec.paper:
            own = self.spec.paper.repeats[fold].published
            values |= {n: v for n, v in own.items() if n in space and space[n] == stage.space[n]}
        return {name: Fixed(value) for name, value in values.items()}

    def allowance(self, stage: StageSpec, fold: int = 0) -> Allowance:
        train = len(self.split.folds[fold].train)
        return allowance(stage, self.space(stage, fold), self.conditions.budget, train)

    @cached_property
    def variant(self) -> str:
        searches = any(not isinstance(d, Fixed) for s in self.spec.stages for d in s.space.values())
        words = ["published"] * (self.conditions.options.published and searches)
        words += sorted({stage.backend for stage in self.spec.stages} - {"", "torch"})
        return ", ".join([*words, *(f"{name}={value}" for name, value in self.pins.items())])

    @cached_property
    def key(self) -> str:
        conditions = self.conditions
        return digest(
            (self.code, self.plugin.variable, self.variant, self.weight_digests),
            [self.backend(stage) for stage in self.spec.stages],
            (self.split.fingerprint, self.table, conditions.options.trial_batch),
            (conditions.precision, conditions.hardware, source_digest("engine/*.py")),
        )

    @cached_property
    def result(self) -> Result:
        paper = self.spec.paper if self.is_papers_own else None
        command = self.conditions.options.command(self.plugin.name, self.table.seed, self.pins)
        backends = {stage.backend for stage in self.spec.stages} - {"", "torch"}
        return replace(
            blank_result(self.plugin, self.table, self.conditions),
            variant=self.variant,
            key=self.key,
            command="".join(f"KERAS_BACKEND={backend} " for backend in backends) + command,
            resolution=self.size,
            baseline=self.spec.baseline,
            headline=paper.headline if paper else "mean",
        )
