"""A fitted method on disk. A change to this format needs a new MODEL_FORMAT and a migration."""

import msgspec

from harness.data.regions import Region
from harness.plugin.space import Value
from harness.plugin.versions import PluginVersion

MODEL_FORMAT = 3


class SavedStage(msgspec.Struct, frozen=True):
    folder: str
    settings: dict[str, Value]


class TrainingRecord(msgspec.Struct, frozen=True):
    """What a model keeps of its data. It holds no id, name or pixel, and its order says nothing."""

    seen: list[str] = []
    """Digests of the files and pictures that it was trained or validated on."""
    card: str = ""
    """The public data set that they are from, if any."""
    validation: list[tuple[int, list[float]]] = []
    """Each validation image's class and probabilities, on which thresholds are fixed."""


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
    region: Region = Region()
    reads_attributes: bool = False
    format: int = MODEL_FORMAT
    files: dict[str, str] = {}
    """In a folder of its own: the digest of each file."""
