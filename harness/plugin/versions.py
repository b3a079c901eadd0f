"""Whether a plugin is still the one that fitted a model."""

from functools import cache
from pathlib import PurePath

import msgspec

from harness.plugin.discovery import BUILT_IN, Plugin
from harness.storage.digests import bytes_digest
from harness.storage.folders import shipped
from harness.storage.opened_files import OpenedFiles

RELEASED = "released.toml"


class PluginVersion(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    code: str = ""
    """A digest of the plugin and its helpers. Format 1 has at most `text`, of the one file."""
    text: str = ""
    is_released: bool = False
    """Whether it was a built-in plugin as released, whose models every later release loads."""
    opened_files: OpenedFiles = {}

    @classmethod
    def of(cls, plugin: Plugin, opened_files: OpenedFiles) -> "PluginVersion":
        released = _released_code(plugin) == plugin.code_digest
        return cls(code=plugin.code_digest, is_released=released, opened_files=opened_files)

    def matches(self, plugin: Plugin) -> bool | None:
        """None if it cannot be told: format 1 saved an outside plugin's model with no digest."""
        released = _released_code(plugin)
        if released == plugin.code_digest and (self.is_released or not self.code):
            return True
        if self.code or self.text:
            return self.code == plugin.code_digest or self.text == bytes_digest(plugin.code)
        return False if released else None

    def changed_files(self, opened_now: OpenedFiles) -> list[str]:
        """Files go by their names, since a model may be used far from where it was fitted."""
        fitted = {(PurePath(path).name, digest) for path, digest in self.opened_files.items()}
        names = {name for name, _ in fitted}
        return [
            path
            for path, digest in opened_now.items()
            if PurePath(path).name in names and (PurePath(path).name, digest) not in fitted
        ]


def _released_code(plugin: Plugin) -> str | None:
    return _released().get(plugin.path.stem) if plugin.origin == BUILT_IN else None


@cache
def _released() -> dict[str, str]:
    return msgspec.toml.decode((shipped("methods") / RELEASED).read_bytes(), type=dict[str, str])
