"""Search spaces. A setting's `default` is the published value or the library's; it is trial 1."""

from collections.abc import Mapping
from typing import Any

import msgspec

Value = bool | int | float | str
Settings = Mapping[str, Any]


class _Range(msgspec.Struct, frozen=True, tag=True):
    low: float
    high: float
    default: float

    def __post_init__(self) -> None:
        if not self.low <= self.default <= self.high or self.low == self.high:
            raise ValueError(f"{self} needs low <= default <= high, and low < high")


class Uniform(_Range, frozen=True):
    """A number between `low` and `high`."""


class LogUniform(_Range, frozen=True):
    """A positive number, searched on a log scale."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low <= 0:
            raise ValueError(f"{self} needs low > 0")


class Integer(_Range, frozen=True):
    """A whole number from `low` to `high`, both included."""

    low: int
    high: int
    default: int
    log: bool = False


class Choice(msgspec.Struct, frozen=True, tag=True):
    """One of `options`; the first is the default."""

    options: list[Value]

    @property
    def default(self) -> Value:
        return self.options[0]


class Fixed(msgspec.Struct, frozen=True, tag=True):
    """A setting that is not searched, but that `--set` can change."""

    default: Value


Dimension = Uniform | LogUniform | Integer | Choice | Fixed
Space = Mapping[str, Dimension]


def defaults(space: Space) -> dict[str, Value]:
    return {name: dimension.default for name, dimension in space.items()}
