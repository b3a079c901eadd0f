"""Picking the stored result that a name means."""

from dataclasses import asdict, dataclass
from pathlib import Path

from harness.common.errors import InputError, unknown
from harness.results.rows import Row
from harness.results.tables import Results, read_results

_FIELDS = ("protocol", "budget", "seed")


@dataclass(frozen=True)
class Which:
    """Narrows down a method's results. What is left open goes by the leaderboard's order."""

    dataset: str | Path | None = None
    protocol: str | None = None
    budget: str | None = None
    classes: int | None = None
    seed: int | None = None

    def matches(self, row: Row) -> bool:
        experiment, data = row.experiment, row.result.data
        same_path = Path(self.dataset or "").resolve() == Path(experiment.dataset).resolve()
        return (
            (self.dataset is None or str(self.dataset) == data.name or same_path)
            and self.classes in (None, len(data.classes))
            and all(getattr(self, name) in (None, getattr(experiment, name)) for name in _FIELDS)
        )


def rows_of(results: Results, method: str, which: Which) -> list[Row]:
    """One's own before shipped ones, and the plain method before its variants."""
    rows = [row for table in results.tables for row in table.members if not row.result.error]
    named = [r for r in rows if method in (r.experiment.method, r.label) and which.matches(r)]
    return sorted(named, key=lambda row: (row.stored.shipped, row.label != method))


def look_up(method: str, which: Which | None, out: str | Path) -> Row:
    return find_row(read_results(Path(out)), method, which or Which())


def find_row(results: Results, method: str, which: Which) -> Row:
    rows = rows_of(results, method, which)
    if not rows:
        known = {row.label for table in results.tables for row in table.members}
        if known and not any(label.partition(" (")[0] == method for label in known):
            raise InputError(f"{unknown('result', method, known)} `harness run` makes one.")
        wanted = " ".join(
            f"--{name} {value}" for name, value in asdict(which).items() if value is not None
        )
        where = f"{results.out / 'results'}{f' matches {wanted}' if wanted else ''}"
        raise InputError(f"No result of '{method}' in {where}. `harness run` makes one.")
    datasets = {r.result.data.name for r in rows if r.stored.shipped == rows[0].stored.shipped}
    if len(datasets) > 1:
        raise InputError(
            f"'{method}' has results on {', '.join(sorted(datasets))}. Choose one with --dataset."
        )
    return rows[0]
