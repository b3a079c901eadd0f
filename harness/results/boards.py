"""Results sorted into tables, and ranked within each."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.folders import published_dir
from harness.results import store
from harness.results.records import Table
from harness.results.rows import Row
from harness.scoring.paired import ALPHA, holm, permutation_p_values

PROTOCOLS = ("strict", "official", "paper", "paper-grouped")
RANKED_PROTOCOLS = PROTOCOLS[:2]
_BUDGET_ORDER = ("paper", "standard", "quick", "smoke")


@dataclass
class Board:
    key: str
    members: list[Row]

    @property
    def table(self) -> Table:
        return self.members[0].result.table

    @property
    def is_ranked(self) -> bool:
        return self.table.protocol in RANKED_PROTOCOLS

    @property
    def is_published(self) -> bool:
        """Whether all its rows came with the package."""
        return all(row.stored.published for row in self.members)

    @property
    def failed(self) -> list[Row]:
        return [row for row in self.members if row.result.error]

    @cached_property
    def scored(self) -> list[Row]:
        """Best first where ranked, and otherwise by name."""
        rows = sorted((r for r in self.members if not r.result.error), key=lambda r: r.result.label)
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
    boards: list[Board]
    damaged: list[store.Damaged]

    def rows(self, with_published: bool = False) -> list[Row]:
        rows = [row for board in self.boards for row in (*board.scored, *board.failed)]
        return [row for row in rows if with_published or not row.stored.published]


def read_results(out: Path) -> Results:
    """The results in `out`, and those shipped in the package that `out` has not replaced."""
    stored, damaged = store.load_all(out / "results")
    if published_dir().resolve() != (out / "results").resolve():
        own = {(store.table_key(each.result.table), each.result.label) for each in stored}
        published, _ = store.load_all(published_dir(), published=True)
        stored += [
            p for p in published if (store.table_key(p.result.table), p.result.label) not in own
        ]
    members = defaultdict(list)
    for each in stored:
        members[store.table_key(each.result.table)].append(Row(each))
    boards = [Board(key, rows) for key, rows in members.items()]
    return Results(out, sorted(boards, key=_order), damaged)


def _ranking_score(row: Row) -> float:
    return round(row.scores.overall["balanced_accuracy"], 12)


def _order(board: Board) -> tuple[object, ...]:
    table = board.table
    return (
        board.is_published,
        table.data.synthetic,
        table.data.name,
        PROTOCOLS.index(table.protocol),
        _BUDGET_ORDER.index(table.budget.name),
        len(table.data.classes),
        table.folds,
        table.seed,
        board.key,
    )
