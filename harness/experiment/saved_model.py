"""A fitted method on disk. A change to this format needs a new MODEL_FORMAT and a migration."""

import msgspec

from harness.plugin.space import Value
from harness.plugin.versions import PluginVersion

MODEL_FORMAT = 2


class SavedStage(msgspec.Struct, frozen=True):
    folder: str
    settings: dict[str, Value]


class SavedModel(msgspec.Struct, frozen=True):
    """With the plugin, all that is needed to load a fitted method."""

    method: str
    classes: list[str]
    size: int
    seed: int
    stages: dict[str, SavedStage]
    plugin: PluginVersion = PluginVersion()
    """The one that fitted it. Format 1 did not record this."""
    plain: bool = False
    format: int = MODEL_FORMAT
    files: dict[str, str] = {}
    """In a folder of its own: the digest of each file."""
