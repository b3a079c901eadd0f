"""The leaderboard: writing it, reading it, and checking it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from harness.common.errors import InputError
from harness.plugin.discovery import BUILT_IN, find_plugins
from harness.reported.claims import Claim
from harness.reported.reader import headline_claims
from harness.results import store
from harness.results.tables import Results, read_results
from harness.storage.files import free_path, is_free, write_output
from harness.views.leaderboard import render

FILE, FOLDER = "leaderboard.md", "leaderboard"


@dataclass(frozen=True)
class Verification:
    rows: int
    problems: list[str]


def leaderboard(out: str | Path = ".", with_published: bool = False) -> list[dict[str, Any]]:
    """Rebuild leaderboard.md from the results in `out`, and return their rows."""
    results = write_leaderboard(Path(out))
    return [row.as_json(results.out) for row in results.rows(with_published)]


def write_leaderboard(out: Path, say: Callable[[str], None] = lambda message: None) -> Results:
    """Where `out` has no results and never had any, nothing is written."""
    with store.lock(out):
        results, path = read_results(out), free_path(out / FILE)
        if results.rows() or results.damaged or path.exists():
            for page, text in _pages(results).items():
                write_output(page, text.encode()) if text else page.unlink()
            results.cache.keep()
            if path.name != FILE:
                say(f"The harness did not write {out / FILE}, so the leaderboard is in {path}.")
    return results


@cache
def built_in_claims() -> list[Claim]:
    return list(headline_claims(plugin for plugin in find_plugins() if plugin.origin == BUILT_IN))


def _pages(results: Results) -> dict[Path, str]:
    """The text of each page, which is empty for one whose results have gone."""

    def holds_only_our_pages(folder: Path) -> bool:
        pages = folder.glob("*.md")
        return all(map(is_free, pages)) if folder.is_dir() else not folder.exists()

    first = free_path(results.out / FILE)
    folder = free_path(results.out / FOLDER, holds_only_our_pages)
    text, others = render(results, built_in_claims(), folder.name)
    gone = {page: "" for page in folder.glob("*.md") if page.stat().st_size}
    return {first: text} | gone | {folder / name: each for name, each in others.items()}


def verify(out: str | Path = ".") -> Verification:
    """Check every record and prediction against its digest, and recompute the leaderboard."""
    out = Path(out)
    with store.lock(out):
        results = read_results(out, afresh=True)
        expected = _pages(results)
        written = {page: page.read_text("utf-8", "replace") for page in expected if page.is_file()}
    stored = [*(row.stored for row in results.rows()), *results.superseded]
    if not stored and not results.damaged and not written:
        raise InputError(f"There are no results in {out / 'results'} to verify.")
    problems = [f"{path.relative_to(out)}: {reason}" for path, reason in results.damaged.items()]
    for each in stored:
        where = each.path.relative_to(out)
        if each.is_misplaced:
            problems.append(
                f"{where}: this record is of {each.result.label}, and belongs elsewhere"
            )
        for predictions in map(each.read, each.contents):
            assert predictions.probabilities is not None
            if (predictions.probabilities.argmax(axis=1) != predictions.predicted).any():
                problems.append(f"{where}: a predicted class is not the most probable one")
    for page, text in expected.items():
        problems += _stale_lines(page.relative_to(out).as_posix(), written.get(page, ""), text)
    return Verification(len(stored), problems)


def _stale_lines(file: str, written: str, expected: str) -> list[str]:
    if not written:
        return [f"{file} is missing"]
    if not expected:
        return [f"{file} has no results"]
    old, new = (
        [" ".join(line.split()) for line in text.splitlines()] for text in (written, expected)
    )
    if old == new:
        return []

    def absent(lines: list[str], others: list[str]) -> list[str]:
        known = set(others)
        return [line for line in lines if line not in known and line.strip("|:- ")]

    return [
        *(f"{file} has a line that the results do not give: {line}" for line in absent(old, new)),
        *(f"{file} lacks: {line}" for line in absent(new, old)),
    ] or [f"{file} differs from the results in its order or layout"]
