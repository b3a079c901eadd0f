"""Picking the stored result that a name means."""

from dataclasses import asdict, dataclass
from pathlib import Path

from harness.errors import InputError, unknown
from harness.results.boards import Results
from harness.results.rows import Row


@dataclass(frozen=True)
class Which:
    """Narrows down a method's results. What is left open goes by the leaderboard's order."""

    dataset: str | Path | None = None
    protocol: str | None = None
    budget: str | None = None
    classes: int | None = None
    seed: int | None = None

    def matches(self, row: Row) -> bool:
        table = row.result.table
        names = {table.data.name, row.result.dataset}
        if self.dataset and Path(self.dataset).exists():
            path = Path(self.dataset).resolve()
            names |= {str(self.dataset)} if Path(row.result.dataset).resolve() == path else set()
        return (
            (self.dataset is None or str(self.dataset) in names)
            and self.protocol in (None, table.protocol)
            and self.budget in (None, table.budget.name)
            and self.classes in (None, len(table.data.classes))
            and self.seed in (None, table.seed)
        )


def rows_of(results: Results, method: str, which: Which) -> list[Row]:
    """One's own before shipped ones, and the plain method before its variants."""
    rows = [row for board in results.boards for row in board.members if not row.result.error]
    named = [r for r in rows if method in (r.result.method, r.result.label) and which.matches(r)]
    return sorted(named, key=lambda row: (row.stored.published, row.result.label != method))


def find_row(results: Results, method: str, which: Which) -> Row:
    rows = rows_of(results, method, which)
    if not rows:
        known = {row.result.label for board in results.boards for row in board.members}
        if known and not any(label.partition(" (")[0] == method for label in known):
            raise InputError(f"{unknown('result', method, known)} `harness run` makes one.")
        wanted = " ".join(
            f"--{name} {value}" for name, value in asdict(which).items() if value is not None
        )
        where = f"{results.out / 'results'}{f' matches {wanted}' if wanted else ''}"
        raise InputError(f"No result of '{method}' in {where}. `harness run` makes one.")
    datasets = {
        r.result.table.data.name for r in rows if r.stored.published == rows[0].stored.published
    }
    if len(datasets) > 1:
        raise InputError(
            f"'{method}' has results on {', '.join(sorted(datasets))}. Choose one with --dataset."
        )
    return rows[0]
