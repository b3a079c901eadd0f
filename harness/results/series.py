"""Series: tables that differ only in their seed."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from harness.results.ranking import Standing, rank
from harness.results.rows import Row

if TYPE_CHECKING:
    from harness.results.tables import Table


@dataclass(eq=False)
class Series:
    tables: list["Table"]

    @cached_property
    def runs(self) -> dict[str, dict[int, Row]]:
        """Each method's rows, by their label and seed."""
        found = defaultdict[str, dict[int, Row]](dict)
        for row in (row for table in self.tables for row in table.members if not row.result.error):
            found[row.label][row.experiment.seed] = row
        return dict(sorted(found.items()))

    @property
    def title(self) -> str:
        seeds = [str(table.shared.experiment.seed) for table in self.tables]
        if len(seeds) == 1:
            return self.tables[0].title
        return f"{self.tables[0].title_without_seed}, seeds {', '.join(seeds[:-1])} and {seeds[-1]}"

    @property
    def ranking(self) -> list[Standing]:
        """Across the seeds, unless that leaves nothing to compare; then the first seed's."""
        own = self.tables[0].standings
        return self.standings if len(self.standings) >= min(2, len(own)) > 0 else own

    @cached_property
    def standings(self) -> list[Standing]:
        """Of the methods that have several seeds."""
        found = rank([[runs] for runs in self.runs.values() if len(runs) > 1])
        for each in found:
            for row in each.runs[0].values():
                row.across_seeds = {
                    "seeds": sorted(each.runs[0]),
                    "mean": each.score,
                    "rank": each.rank,
                    "level_with_leader": each.level_with_leader,
                }
        return found


def experiments_in(tables: Iterable["Table"]) -> list[Series]:
    """Each table with its other seeds, or else alone."""
    return list({table.series or Series([table]): None for table in tables})


def series_of(tables: Iterable["Table"]) -> list[Series]:
    """Of the ranked ones. Where a seed has several tables, the newest counts."""
    alike = defaultdict[object, dict[int, "Table"]](dict)
    for table in sorted((t for t in tables if t.is_ranked), key=lambda t: t.newest.recency):
        shared, experiment = table.shared, table.shared.experiment
        data = (table.data_name, shared.data.fingerprint, tuple(shared.data.classes))
        design = (experiment.protocol, experiment.folds, shared.budget, table.is_shipped)
        alike[data, design][experiment.seed] = table
    series = (Series([by_seed[seed] for seed in sorted(by_seed)]) for by_seed in alike.values())
    return sorted(series, key=lambda each: each.tables[0].title)
