"""Learning what a plugin declares."""

from dataclasses import dataclass

import msgspec
import numpy as np

from harness.execution.task import CachedTask
from harness.experiment.records import Control
from harness.plugin import Augmentation, Method, PaperProtocol, Schedule, Stage, Weights
from harness.plugin.augmentation import TRANSFORM_COPIES
from harness.plugin.declaration import check_declaration
from harness.plugin.loader import load_method, load_module
from harness.plugin.preloads import preloads
from harness.plugin.space import Dimension


class StageDescription(msgspec.Struct, frozen=True):
    id: int
    """Equal for the methods of one plugin that share this stage."""
    name: str
    upstream: list["StageDescription"]
    space: dict[str, Dimension]
    in_epochs: bool
    paper: Schedule
    weights: Weights | None
    trainer: str
    backend: str
    uses_gpu: bool
    is_frozen: bool


class MethodDescription(msgspec.Struct, frozen=True):
    input_id: int
    size: int
    channels: int
    min_size: int
    stages: list[StageDescription]
    """Upstream ones first; the last one gives the probabilities."""
    baseline: bool
    augmentation: Augmentation | None
    """None also for a transform, which is code."""
    combinations: int
    """How many different copies of an image its augmentation gives."""
    paper: PaperProtocol | None
    reads_attributes: bool
    control: Control
    preloads: tuple[str, ...]


@dataclass(frozen=True)
class Describe(CachedTask[MethodDescription]):
    cache_kind, returns = "methods", MethodDescription

    def run(self) -> MethodDescription:
        method = load_method(self.plugin)
        check_declaration(method)
        declared = [*vars(load_module(self.plugin)).values(), method]
        siblings = [m for m in declared if isinstance(m, Method) and isinstance(m.stage, Stage)]
        stages = [stage for each in siblings for stage in each.stages()]
        levels = method.augmentation if isinstance(method.augmentation, Augmentation) else None
        described = MethodDescription(
            [each.input for each in siblings].index(method.input),
            method.input.size,
            method.input.channels,
            method.input.min_size,
            [_describe_stage(stage, stages) for stage in method.stages()],
            method.baseline,
            levels,
            levels.combinations if levels else TRANSFORM_COPIES if method.augmentation else 1,
            method.paper,
            method.input.attributes,
            "" if not method.shortcut else "coarse" if method.coarse else "blind",
            preloads(self.plugin, method),
        )
        # Only plain values go back: the run's own process must never import a plugin's types.
        return msgspec.convert(msgspec.to_builtins(described, enc_hook=_plain), MethodDescription)


def _plain(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"{value!r} is declared where text, a number, True or False must be")


def _describe_stage(stage: Stage, siblings: list[Stage]) -> StageDescription:
    upstream, space = [_describe_stage(s, siblings) for s in stage.upstream], stage.full_space()
    declared = (stage.in_epochs, stage.paper, stage.weights, stage.trainer, stage.backend)
    kind = (stage.uses_gpu, stage.is_frozen)
    return StageDescription(
        siblings.index(stage), stage.name, upstream, dict(space), *declared, *kind
    )
