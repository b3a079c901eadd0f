"""What a method's declaration and a model's outputs must be."""

from types import UnionType

import numpy as np

from harness.plugin import (
    Array,
    Augmentation,
    Input,
    Method,
    PaperProtocol,
    Schedule,
    Stage,
    Weights,
)
from harness.plugin.space import Choice, Dimension

MAX_SIZE = 2048


class ContractError(Exception):
    """A plugin broke the contract; the message says how to mend it."""


def check_declaration(method: Method) -> None:
    if not isinstance(method, Method):
        raise ContractError(f"the plugin gives {type(method).__name__}, not a Method")
    if not isinstance(method.stage, Stage):
        raise ContractError("Method takes an instance of a stage: write MyStage(), not MyStage")
    _require(method.input, Input, "the method's input", "an Input")
    _require(method.augmentation, Augmentation | None, "augmentation", "an Augmentation")
    _require(method.paper, PaperProtocol | None, "the method's paper", "a PaperProtocol")
    for name in ("size", "min_size", "channels"):
        value = getattr(method.input, name)
        if not isinstance(value, int | np.integer) or not 1 <= value <= MAX_SIZE:
            raise ContractError(f"Input's {name} is {value!r}. Give 1 to {MAX_SIZE:,}")
    if method.augmentation and not method.augmentation.combinations:
        raise ContractError("each change of an Augmentation needs at least one level")
    names = [stage.name for stage in method.stages()]
    if len(set(names)) < len(names):
        raise ContractError(f"two stages share a name among {names}: pass name=... to one")
    for stage in method.stages():
        _require(stage.weights, Weights | None, f"the weights of '{stage.name}'", "a Weights")
        _require(stage.paper, Schedule, f"the paper of '{stage.name}'", "a Schedule")
        for name, dimension in stage.full_space().items():
            kinds = "a Uniform, LogUniform, Integer, Choice or Fixed"
            _require(dimension, Dimension, f"the setting '{name}'", kinds)
            if isinstance(dimension, Choice) and not dimension.options:
                raise ContractError(f"the setting '{name}' is a Choice without options")


def _require(value: object, kind: type | UnionType, what: str, wanted: str) -> None:
    if not isinstance(value, kind):
        raise ContractError(
            f"{what} must be {wanted} from harness.plugin, not {type(value).__name__}"
        )


def checked_probabilities(values: object, rows: int, classes: int, finite: bool = True) -> Array:
    probabilities = np.asarray(values, dtype=np.float64)
    if probabilities.shape != (rows, classes):
        raise ContractError(
            f"predict returned the shape {probabilities.shape}, not ({rows}, {classes}). "
            "Return one row per input and one column for each of `setup.classes`"
        )
    if not np.isfinite(probabilities).all():
        if finite:
            raise ContractError("predict returned NaN or infinity. Try a lower learning rate")
    elif (probabilities < 0).any() or np.abs(probabilities.sum(axis=1) - 1).max() > 1e-3:
        raise ContractError(
            "predict returned rows that are not probabilities summing to 1. Apply a softmax"
        )
    return probabilities


def checked_features(values: object, rows: int) -> Array:
    features = np.asarray(values, dtype=np.float32)
    if features.ndim != 2 or len(features) != rows:
        raise ContractError(f"features returned the shape {features.shape}, not ({rows}, width)")
    if not np.isfinite(features).all():
        raise ContractError("features returned NaN or infinity. Try a lower learning rate")
    return features
