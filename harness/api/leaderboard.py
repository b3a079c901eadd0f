"""The leaderboard: writing it, reading it, and checking it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.common.errors import InputError
from harness.plugin.discovery import BUILT_IN, find_plugins
from harness.results import store
from harness.results.claims import Claim, headline_claims
from harness.results.tables import Results, read_results
from harness.storage.files import write_atomically
from harness.views.leaderboard import render

FILE = "leaderboard.md"


@dataclass(frozen=True)
class Verification:
    rows: int
    problems: list[str]


def leaderboard(out: str | Path = ".", with_published: bool = False) -> list[dict[str, Any]]:
    """Rebuild leaderboard.md from the results in `out`, and return their rows."""
    results = write_leaderboard(Path(out))
    return [row.as_json(results.out) for row in results.rows(with_published)]


def write_leaderboard(out: Path) -> Results:
    """Where `out` has no results, nothing is written."""
    with store.lock(out):
        results = read_results(out)
        if results.rows() or results.damaged or (out / "results").is_dir():
            write_atomically(out / FILE, render(results, built_in_claims()).encode())
    return results


def built_in_claims() -> list[Claim]:
    return list(headline_claims(plugin for plugin in find_plugins() if plugin.origin == BUILT_IN))


def verify(out: str | Path = ".") -> Verification:
    """Check every record and prediction against its digest, and recompute the leaderboard."""
    out = Path(out)
    with store.lock(out):
        results = read_results(out)
        written = (out / FILE).read_text("utf-8", "replace") if (out / FILE).is_file() else ""
    rows = results.rows()
    if not rows and not results.damaged and not written:
        raise InputError(f"There are no results in {out / 'results'} to verify.")
    problems = [f"{path.relative_to(out)}: {reason}" for path, reason in results.damaged.items()]
    for row in rows:
        where = row.stored.path.relative_to(out)
        if row.stored.path != store.result_path(out, row.result):
            problems.append(f"{where}: this record is of {row.label}, and belongs elsewhere")
        for name in row.stored.contents:
            predictions = row.stored.read(name)
            assert predictions.probabilities is not None
            if (predictions.probabilities.argmax(axis=1) != predictions.predicted).any():
                problems.append(f"{where}: a predicted class is not the most probable one")
    return Verification(
        len(rows), problems + _stale_lines(written, render(results, built_in_claims()))
    )


def _stale_lines(written: str, expected: str) -> list[str]:
    if not written:
        return [f"{FILE} is missing"]
    old, new = (
        [" ".join(line.split()) for line in text.splitlines()] for text in (written, expected)
    )
    if old == new:
        return []

    def absent(lines: list[str], others: list[str]) -> list[str]:
        known = set(others)
        return [line for line in lines if line not in known and line.strip("|:- ")]

    return [
        *(f"{FILE} has a line that the results do not give: {line}" for line in absent(old, new)),
        *(f"{FILE} lacks: {line}" for line in absent(new, old)),
    ] or [f"{FILE} differs from the results in its order or layout"]
