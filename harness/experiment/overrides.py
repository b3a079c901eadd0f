"""`--set`: fixing settings that would otherwise be searched."""

import math
from collections.abc import Mapping, Sequence

from harness.common.errors import InputError, unknown
from harness.experiment.budgets import BUDGETS, COUNTS
from harness.experiment.experiment import Experiment
from harness.experiment.tasks.describe import MethodDescription, StageDescription
from harness.plugin.space import Choice, Dimension, Fixed, Integer, LogUniform, Value


def parse_settings(texts: Sequence[str]) -> dict[str, Value]:
    settings: dict[str, Value] = {}
    for text in texts:
        name, _, value = (word.strip() for word in text.partition("="))
        if not name or not value:
            raise InputError(f"--set takes NAME=VALUE, not '{text}'.")
        settings[name.replace("-", "_") if "." not in name else name] = _parse_value(value)
    return settings


def applicable(experiment: Experiment, method: MethodDescription | None) -> dict[str, Value]:
    """The `--set` values that change this method: counts of the budget first, then its settings."""
    given, stock = experiment.settings, BUDGETS[experiment.budget]
    counts = {n: given[n] for n in COUNTS if n in given and given[n] != getattr(stock, n)}
    names = _setting_names(method) if method else set()
    return counts | {name: given[name] for name in sorted(given) if name in names}


def require_known(methods: Sequence[MethodDescription], settings: Mapping[str, Value]) -> None:
    names = {name for method in methods for name in _setting_names(method)} | set(COUNTS)
    for name in sorted(set(settings) - names):
        raise unknown("setting", name, (each for each in names if ("." in each) == ("." in name)))


def overridden_space(
    stage: StageDescription, overrides: Mapping[str, Value]
) -> dict[str, Dimension]:
    space = dict(stage.space)
    for name, dimension in stage.space.items():
        if (value := overrides.get(f"{stage.name}.{name}", overrides.get(name))) is not None:
            space[name] = Fixed(_checked(name, dimension, value))
    return space


def _setting_names(method: MethodDescription) -> set[str]:
    pairs = [(stage.name, name) for stage in method.stages for name in stage.space]
    return {name for _, name in pairs if name not in COUNTS} | {".".join(pair) for pair in pairs}


def _parse_value(text: str) -> Value:
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(text.lower(), text)


def _checked(name: str, dimension: Dimension, value: Value) -> Value:
    """A value of the right kind. It may lie outside the range that is searched."""
    if isinstance(dimension, Choice):
        if value not in dimension.options:
            raise unknown(name, str(value), map(str, dimension.options))
        return value
    kind = type(dimension.default) if isinstance(dimension, Fixed | Integer) else float
    if kind is float and type(value) in (int, float) and math.isfinite(float(value)):
        value = float(value)
    elif type(value) is not kind or kind is float:
        wanted = {int: "a whole number", float: "a number", bool: "true or false"}.get(kind, "text")
        raise InputError(f"--set {name} takes {wanted}, not '{value}'.")
    counts = name == "batch_size" or (isinstance(dimension, Integer) and dimension.low > 0)
    if (counts and float(value) < 1) or (isinstance(dimension, LogUniform) and float(value) < 0):
        raise InputError(f"--set {name} cannot be as low as {value}.")
    return value
