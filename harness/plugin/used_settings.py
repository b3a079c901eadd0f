"""Noticing a setting that a stage never reads."""

from collections.abc import Iterator, Sequence
from typing import Any

from harness.common.errors import InputError
from harness.plugin.declaration import own_code
from harness.plugin.space import Choice, Dimension, Fixed, Integer, Space
from harness.plugin.stage import Stage


class WatchedSettings(dict[str, Any]):
    """Going through all of them, as `**settings` does, counts as reading each."""

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        self.read.add(name)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        self.read.add(name)
        return super().get(name, default)

    def pop(self, name: str, *default: Any) -> Any:
        self.read.add(name)
        return super().pop(name, *default)

    def __iter__(self) -> Iterator[str]:
        self.read.update(super().__iter__())
        return super().__iter__()

    def items(self) -> Any:
        return {name: self[name] for name in self}.items()

    def values(self) -> Any:
        return [self[name] for name in self]

    def copy(self) -> dict[str, Any]:
        return dict(self.items())


def may_branch(space: Space) -> bool:
    """Whether one setting may decide if another is read, as a choice of head or a depth can."""
    return any(_may_branch(dimension) for name, dimension in space.items() if name != "batch_size")


def require_read(stage: Stage, settings: WatchedSettings, overridden: Sequence[str]) -> None:
    """After a fit. `overridden` are those that the user fixed, and that no search could wake."""
    space = stage.full_space()
    read_space = {name: space[name] for name in settings.read & space.keys()}
    suspects = set(overridden) if may_branch(read_space) else set(space)
    # One that the stage's code names may yet be read on loading or predicting.
    named = {each for code in own_code(stage) for each in code.co_consts if isinstance(each, str)}
    if unread := sorted(suspects - settings.read - (named - set(overridden))):
        raise InputError(
            f"'{stage.name}' never reads the setting '{unread[0]}', so it would have no effect. "
            + ("Leave it out of --set" if unread[0] in overridden else "Use it, or remove it")
        )


def _may_branch(dimension: Dimension) -> bool:
    if isinstance(dimension, Fixed):
        return not isinstance(dimension.default, float)
    return isinstance(dimension, Choice | Integer)
