"""Results sorted into tables, and ranked within each."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.experiment.budgets import BUDGETS
from harness.protocols import PROTOCOLS
from harness.results import store
from harness.results.records import Result
from harness.results.rows import Row
from harness.scoring.paired import ALPHA, holm, permutation_p_values
from harness.storage.folders import shipped_results_dir


@dataclass
class Table:
    key: str
    members: list[Row]

    @property
    def shared(self) -> Result:
        """One of its results, for what all of them share: data, split and budget."""
        return self.members[0].result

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
    def scored(self) -> list[Row]:
        """Best first where ranked, and otherwise by name."""
        rows = sorted((r for r in self.members if not r.result.error), key=lambda r: r.label)
        if self.is_ranked and rows:
            rows.sort(key=lambda row: -_ranking_score(row))
            p_values = holm(permutation_p_values([row.predictions for row in rows]))[0]
            first_with_score = {
                _ranking_score(row): i for i, row in reversed(list(enumerate(rows)))
            }
            for row, p_value in zip(rows, p_values, strict=True):
                row.rank = 1 + first_with_score[_ranking_score(row)]
                row.level_with_leader = bool(p_value > ALPHA)
        return rows


@dataclass
class Results:
    out: Path
    tables: list[Table]
    damaged: dict[Path, str]

    def rows(self, with_shipped: bool = False) -> list[Row]:
        rows = [row for table in self.tables for row in (*table.scored, *table.failed)]
        return [row for row in rows if with_shipped or not row.stored.shipped]


def read_results(out: Path) -> Results:
    """The results in `out`, and those shipped in the package that `out` has not replaced."""
    stored, damaged = store.load_all(out / "results")
    if shipped_results_dir().resolve() != (out / "results").resolve():
        own = {(store.table_key(each.result), each.result.label) for each in stored}
        shipped, _ = store.load_all(shipped_results_dir(), shipped=True)
        stored += [p for p in shipped if (store.table_key(p.result), p.result.label) not in own]
    members = defaultdict(list)
    for each in stored:
        members[store.table_key(each.result)].append(Row(each))
    tables = [Table(key, rows) for key, rows in members.items()]
    return Results(out, sorted(tables, key=_order), damaged)


def _ranking_score(row: Row) -> float:
    return round(row.scores.overall["balanced_accuracy"], 12)


def _order(table: Table) -> tuple[object, ...]:
    data, experiment = table.shared.data, table.shared.experiment
    protocol, budget = (
        list(PROTOCOLS).index(experiment.protocol),
        -list(BUDGETS).index(experiment.budget),
    )
    rest = (len(data.classes), experiment.folds, experiment.seed, table.key)
    return (table.is_shipped, data.synthetic, data.name, protocol, budget, *rest)
