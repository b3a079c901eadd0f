"""Which tables a suite's run filled, and the ranking across them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from harness.common.errors import InputError
from harness.results import store
from harness.results.ranking import Standing, rank
from harness.results.series import Series
from harness.results.tables import Results, Table
from harness.storage.files import write_atomically
from harness.storage.folders import shipped_results_dir

_SUFFIX = ".suite.json"


class SuiteRecord(msgspec.Struct, frozen=True, kw_only=True):
    """It holds no score: those come from the results in its tables."""

    suite_format: int = 1
    name: str
    title: str
    budget: str
    command: str
    """The one that repeats it, without --method."""
    tables: list[list[tuple[str, str]]]
    """For each experiment and seed, the data set's name and the table's key."""


@dataclass(eq=False)
class SuiteResults:
    record: SuiteRecord
    experiments: list[Series]
    published: list[Series | None]
    """For each experiment, shipped results on a copy, split or budget that is not this one."""

    @cached_property
    def standings(self) -> list[Standing]:
        """Of the methods that have every seed of every experiment."""
        whole = [label for label in self.labels if not self.lacks(label)]
        entrants = [[each.runs[label] for each in self.experiments] for label in whole]
        return rank(entrants, above_chance=True)

    @property
    def labels(self) -> list[str]:
        tables = (table for each in self.experiments for table in each.tables)
        return sorted({row.label for table in tables for row in table.members})

    def lacks(self, label: str) -> bool:
        return any(len(each.runs.get(label, ())) < len(each.tables) for each in self.experiments)


def record_path(out: Path, name: str, budget: str) -> Path:
    """Refuses if a file of somebody else's is there."""
    path = out / "results" / f"{store.slug(name)}-{budget}{_SUFFIX}"
    if path.exists() and _read(path) is None:
        raise InputError(f"{path} is in the way, and is no suite's record. Move it.")
    return path


def save_record(out: Path, record: SuiteRecord) -> None:
    content = msgspec.json.format(msgspec.json.encode(record), indent=1) + b"\n"
    write_atomically(record_path(out, record.name, record.budget), content)


def suites_in(results: Results) -> Iterator[SuiteResults]:
    """Those whose tables are all still there. One of the user's replaces a shipped namesake."""
    folders = (shipped_results_dir(), results.out / "results")
    paths = {path.name: path for folder in folders for path in folder.glob(f"*{_SUFFIX}")}
    tables = {(table.shared.data.name, table.key): table for table in results.tables}
    for record in filter(None, (_read(paths[name]) for name in sorted(paths))):
        if all(key in tables for keys in record.tables for key in keys):
            experiments = [Series([tables[key] for key in keys]) for keys in record.tables]
            published = [_published_beside(each, results.tables) for each in experiments]
            yield SuiteResults(record, experiments, published)


def _published_beside(own: Series, tables: list[Table]) -> Series | None:
    def design(table: Table) -> tuple[object, ...]:
        return table.shared.data.name, table.shared.data.classes, table.shared.experiment.protocol

    if any(row.stored.shipped for table in own.tables for row in table.members):
        return None
    alike = [
        t.series for t in tables if t.is_shipped and t.series and design(t) == design(own.tables[0])
    ]
    budget = own.tables[0].shared.budget
    return max(
        alike, key=lambda s: (s.tables[0].shared.budget == budget, len(s.runs)), default=None
    )


def _read(path: Path) -> SuiteRecord | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=SuiteRecord)
    except msgspec.DecodeError:
        return None
