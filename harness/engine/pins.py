"""`--set`: fixing settings that would otherwise be searched."""

import math
from collections.abc import Mapping, Sequence

from harness.budgets import COUNTS
from harness.errors import InputError, unknown
from harness.plugin.space import Choice, Dimension, Fixed, Integer, LogUniform, Value
from harness.worker.requests import MethodSpec, StageSpec


def parse_settings(texts: Sequence[str]) -> dict[str, Value]:
    settings: dict[str, Value] = {}
    for text in texts:
        name, _, value = (word.strip() for word in text.partition("="))
        if not name or not value:
            raise InputError(f"--set takes NAME=VALUE, not '{text}'.")
        settings[name.replace("-", "_") if "." not in name else name] = _parse_value(value)
    return settings


def pins_for(spec: MethodSpec, settings: Mapping[str, Value]) -> dict[str, Value]:
    """Those of `settings` that this method has."""
    names = _setting_names(spec)
    return {name: value for name, value in sorted(settings.items()) if name in names}


def require_known(specs: Sequence[MethodSpec], settings: Mapping[str, Value]) -> None:
    names = {name for spec in specs for name in _setting_names(spec)} | set(COUNTS)
    for name in sorted(set(settings) - names):
        raise unknown("setting", name, (each for each in names if ("." in each) == ("." in name)))


def pinned_space(stage: StageSpec, pins: Mapping[str, Value]) -> dict[str, Dimension]:
    space = dict(stage.space)
    for name, dimension in stage.space.items():
        if (value := pins.get(f"{stage.name}.{name}", pins.get(name))) is not None:
            space[name] = Fixed(_checked(name, dimension, value))
    return space


def _setting_names(spec: MethodSpec) -> set[str]:
    pairs = [(stage.name, name) for stage in spec.stages for name in stage.space]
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
