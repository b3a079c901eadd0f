"""The runs that an audit of a method rests on, and the commands for those that are missing."""

import shlex
from collections.abc import Sequence

from harness.reported import Claim
from harness.results.boards import Results
from harness.results.finding import Which, rows_of
from harness.results.rows import Row
from harness.views.leaderboard import closest_claim


class Runs:
    """A method's results on one data set, by preference its paper's, and at one budget."""

    def __init__(
        self, results: Results, method: str, claims: Sequence[Claim], which: Which, dataset: str
    ) -> None:
        """`dataset` is the one to suggest if there are no results."""
        self.results, self.method = results, method
        rows = rows_of(results, method, which)
        papers = {claim.dataset for claim in claims if claim.method == method}
        rows.sort(key=lambda row: (row.stored.published, row.result.table.data.name not in papers))
        self.rows = [row for row in rows if _data(row) == _data(rows[0])]
        self.data = rows[0].result.table.data if rows else None
        self.dataset = rows[0].result.dataset if rows else dataset
        classes = len(self.data.classes) if self.data else which.classes or 0
        self.claim = closest_claim(claims, method, self.dataset, classes)
        self.paper = self._under("paper", None)
        self.grouped = self._under("paper-grouped", self.paper)
        self.strict = self._under("strict", self.paper)

    def departures(self, row: Row) -> list[str]:
        """What keeps a run from being a re-run of its paper."""
        table, claim = row.result.table, self.claim
        checks = {
            "other data": claim is None or claim.dataset != table.data.name,
            "other classes": claim is None or len(claim.supports) != len(table.data.classes),
            f"{table.budget.name} budget": table.budget.name != "paper",
            "changed counts": bool(table.budget.changes()),
            "changed settings": "=" in row.result.variant,
        }
        return [words for words, departs in checks.items() if departs]

    def beside(self, row: Row) -> list[Row]:
        """The rows of its table."""
        return next(b for b in self.results.boards if any(row is r for r in b.members)).scored

    def command(self, methods: Sequence[str], protocol: str, like: Row | None) -> str:
        """A run on the same data with the same budget as `like`."""
        words = ["harness", "run", "--method", ",".join(methods), "--dataset", self.dataset]
        words += ["--protocol", protocol] * (protocol != "strict")
        if like:
            theirs = shlex.split(like.result.command)
            for option in ("--budget", "--classes", "--seed"):
                words += theirs[theirs.index(option) :][:2] if option in theirs else []
            for name, count in like.result.table.budget.changes().items():
                words += ["--set", f"{name}={count}"]
            words += ["--published"] * ("--published" in theirs)
        words += ["--out", str(self.results.out)] * (str(self.results.out) != ".")
        return shlex.join(words)

    def _under(self, protocol: str, like: Row | None) -> Row | None:
        def likeness(row: Row) -> tuple[bool, ...]:
            if like is None:
                return (not self.departures(row),)
            ours, theirs = row.result, like.result
            return (ours.table.budget == theirs.table.budget, ours.variant == theirs.variant)

        rows = (row for row in self.rows if row.result.table.protocol == protocol)
        return max(rows, key=likeness, default=None)


def _data(row: Row) -> tuple[object, ...]:
    table = row.result.table
    return (table.data.fingerprint, table.data.classes, table.seed)
