"""The format of a result file. A change to it needs a new FORMAT and a migration."""

import msgspec

from harness.data.regions import Region
from harness.data.split import LabelledDataset
from harness.experiment.budgets import Budget
from harness.experiment.experiment import Experiment
from harness.experiment.records import Control, FoldRecord
from harness.plugin.paper import Headline
from harness.plugin.versions import PluginVersion
from harness.results.origins import Origin

FORMAT = 5


class Data(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    title: str
    fingerprint: str
    images: int
    classes: list[str]
    notes: list[str]
    skipped: list[str] = []
    synthetic: bool = False
    pretrained: bool = True

    @classmethod
    def of(cls, data: LabelledDataset) -> "Data":
        dataset = data.dataset
        return cls(
            name=dataset.name,
            title=dataset.card.title,
            fingerprint=dataset.fingerprint,
            images=len(data.rows),
            classes=data.classes,
            notes=data.notes(),
            skipped=dataset.skipped,
            synthetic=dataset.card.synthetic,
            pretrained=dataset.card.pretrained,
        )


class External(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    """No other set of the result has it."""
    origin: Origin
    fingerprint: str
    key: str = ""
    """A digest of all that its predictions record of the data."""
    duplicates_dropped: int
    patients_dropped: int | None = None
    """Formats 1 and 2 left out no patients."""
    unmatched_dropped: int
    notes: list[str]


class Result(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    format: int
    experiment: Experiment
    data: Data
    budget: Budget
    """The counts that the budget's name stood for."""
    split: str
    """The split's fingerprint; empty where each method has a split of its own."""
    key: str = ""
    """A digest of all that shapes the result."""
    origins: list[Origin]
    """Where this very data lay, the latest place first. Identical copies share their results."""
    finished: str = ""
    """In UTC, and later than any earlier result on this data. Format 1 did not record it."""
    plugin: PluginVersion = PluginVersion()
    trainers: dict[str, int] = {}
    versions: dict[str, str] = {}
    precision: str = ""
    resolution: int = 0
    region: Region = Region()
    reads_attributes: bool = False
    baseline: bool = False
    control: Control = ""
    default_folds: int = 0
    """The folds that a run without --folds would have had. Formats 1 to 3 did not record them."""
    headline: Headline = "mean"
    folds: list[FoldRecord] = []
    external: list[External] = []
    error: str = ""
    files: dict[str, str] = {}
    """The digest of each predictions file."""

    @property
    def label(self) -> str:
        return self.experiment.label
