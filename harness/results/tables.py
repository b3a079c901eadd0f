"""Results sorted into tables, and ranked within each."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from harness.experiment.budgets import BUDGETS
from harness.experiment.experiment import Experiment
from harness.protocols import PROTOCOLS
from harness.results import store
from harness.results.history import current, on_one_data_set
from harness.results.ranking import Standing, rank
from harness.results.records import Data, Result
from harness.results.rows import Row
from harness.results.score_cache import ScoreCache
from harness.results.series import Series, series_of
from harness.storage.folders import shipped_results_dir


@dataclass(eq=False)
class Table:
    key: str
    members: list[Row]
    data_name: str
    """The data set's name, or its path where another set has that name."""
    distinction: str = ""
    """What tells it from a table of the same title."""
    series: Series | None = None
    """It and its other seeds, if it is ranked."""

    @property
    def title(self) -> str:
        return self._title(self.shared.experiment)

    @property
    def title_without_seed(self) -> str:
        return self._title(replace(self.shared.experiment, seed=0))

    def _title(self, experiment: Experiment) -> str:
        own = title(experiment, self.shared.data, self.data_name)
        return f"{own}, {self.distinction}" if self.distinction else own

    @cached_property
    def newest(self) -> store.Stored:
        return max(
            (row.stored for row in self.members), key=lambda each: (not each.shipped, each.recency)
        )

    @property
    def shared(self) -> Result:
        """One of its results, for what all of them share: data, split and budget."""
        return self.newest.result

    @property
    def is_ranked(self) -> bool:
        return self.shared.experiment.rules.is_ranked

    @property
    def is_shipped(self) -> bool:
        """Whether all its rows came with the package."""
        return all(row.stored.shipped for row in self.members)

    @property
    def failed(self) -> list[Row]:
        return [row for row in self.members if row.result.error]

    @cached_property
    def standings(self) -> list[Standing]:
        """Empty if it is not ranked."""
        found = rank([[{row.experiment.seed: row}] for row in self._by_name if self.is_ranked])
        for each in found:
            each.row.rank, each.row.level_with_leader = each.rank, each.level_with_leader
        return found

    @property
    def scored(self) -> list[Row]:
        """Best first where ranked, and otherwise by name."""
        return [each.row for each in self.standings] or self._by_name

    @property
    def _by_name(self) -> list[Row]:
        return sorted((r for r in self.members if not r.result.error), key=lambda r: r.label)


@dataclass
class Results:
    out: Path
    tables: list[Table]
    damaged: dict[Path, str]
    superseded: list[store.Stored]
    """Still on disk, but a later run of their experiment answers."""
    cache: ScoreCache

    def rows(self, with_shipped: bool = False) -> list[Row]:
        """With their ranks. Only the tables that they are in get scored."""
        tables = [table for table in self.tables if with_shipped or not table.is_shipped]
        across_seeds(tables)
        rows = [row for table in tables for row in (*table.scored, *table.failed)]
        return [row for row in rows if with_shipped or not row.stored.shipped]

    @property
    def own_tables(self) -> list[Table]:
        """Those with a row of the folder's own; if there are none, the published ones."""
        return [table for table in self.tables if not table.is_shipped] or self.tables

    def table_of(self, row: Row) -> Table:
        return next(table for table in self.tables if row in table.members)


def across_seeds(tables: Iterable[Table]) -> list[Series]:
    """The rankings over several seeds that these tables are part of."""
    return list({table.series: None for table in tables if table.series and table.series.standings})


def read_results(out: Path, afresh: bool = False) -> Results:
    """The results in `out`, and those shipped in the package that `out` has not replaced.

    With `afresh`, no score is taken from the cache.
    """
    cache = ScoreCache(None if afresh else out)
    with store.lock(out):
        stored, damaged = store.load_all(out / "results")
    own, shipped = current(stored), []
    if shipped_results_dir().resolve() != (out / "results").resolve():
        shipped = current(store.load_all(shipped_results_dir(), shipped=True)[0])
    members: dict[tuple[str, str], dict[object, Row]] = defaultdict(dict)
    for each in (*own, *shipped):
        rows = members[each.result.data.name, store.table_key(each.result)]
        rows.setdefault((each.result.label, bool(each.result.error)), Row(each, cache))
    tables = [
        Table(key, sorted(rows.values(), key=lambda row: row.label), name)
        for (name, key), rows in members.items()
    ]
    _tell_apart([table for table in tables if not table.is_shipped])
    for series in series_of(tables):
        for table in series.tables:
            table.series = series
    superseded = sorted(set(stored) - set(own), key=lambda each: each.path)
    return Results(out, sorted(tables, key=_order), damaged, superseded, cache)


def title(experiment: Experiment, data: Data, data_name: str = "") -> str:
    changes = "".join(f" with {name}={count}" for name, count in experiment.changed_counts.items())
    words = [data_name or data.name, f"{experiment.protocol} protocol"]
    words += [f"{experiment.budget} budget{changes}", f"{len(data.classes)} classes"]
    particulars = {
        f"only {' and '.join(experiment.only)}": bool(experiment.only),
        f"{experiment.folds} folds": experiment.folds > 1,
        f"seed {experiment.seed}": experiment.seed > 0,
        "synthetic": data.synthetic,
        "no pretrained weights": not data.pretrained,
    }
    return ", ".join([*words, *(text for text, applies in particulars.items() if applies)])


def _tell_apart(tables: list[Table]) -> None:
    """Gives each table a title of its own."""
    latest: dict[str, list[store.Stored]] = defaultdict(list)  # Of each data set, by its name.
    tables = sorted(tables, key=lambda table: table.newest.recency, reverse=True)
    for table in tables:
        namesakes = latest[table.shared.data.name]
        if not any(on_one_data_set(table.newest, each) for each in namesakes):
            namesakes.append(table.newest)
    titles = set()
    for table in tables:
        data, namesakes = table.shared.data, latest[table.shared.data.name]
        newest = next(each for each in namesakes if on_one_data_set(table.newest, each)).result
        if len(namesakes) > 1:
            table.data_name = newest.origins[0].text
        if newest.data.fingerprint != data.fingerprint:
            table.distinction = f"earlier data ({data.fingerprint[:8]})"
        if table.title in titles:
            table.distinction = f"earlier split ({table.key[:8]})"
        titles.add(table.title)


def _order(table: Table) -> tuple[object, ...]:
    data, experiment = table.shared.data, table.shared.experiment
    protocol, budget = (
        list(PROTOCOLS).index(experiment.protocol),
        -list(BUDGETS).index(experiment.budget),
    )
    dataset = (data.synthetic, data.name, table.data_name, bool(table.distinction))
    rest = (len(data.classes), experiment.folds, experiment.seed, bool(experiment.changed_counts))
    return (table.is_shipped, dataset, protocol, budget, rest, table.key)
