"""The leaderboard in other formats."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.common.errors import unknown
from harness.reported.claims import Claim
from harness.results.rows import Row
from harness.results.series import experiments_in
from harness.results.suites import suites_in
from harness.results.tables import Results
from harness.storage.csv_files import write_table
from harness.views.overview import overview, own_suites
from harness.views.standings import suite_grids
from harness.views.tables import experiment_grids
from harness.views.text import Grid, plain

_RENDERERS = {"text": Grid.as_text, "markdown": Grid.as_markdown, "latex": Grid.as_latex}


def formatted(
    results: Results, claims: Sequence[Claim], form: str, with_shipped: bool
) -> list[str]:
    """Blocks of text. CSV is one table of plain numbers, with a row for each result."""
    if form == "csv":
        return [as_csv(results.rows(with_shipped), results.out).removesuffix("\n")]
    if form not in _RENDERERS:
        raise unknown("format", form, [*_RENDERERS, "csv"])
    suites = suites_in(results) if with_shipped else own_suites(results)
    grids = [grid for suite in suites for grid in suite_grids(suite)]
    for experiment in experiments_in(results.tables if with_shipped else results.own_tables):
        own = experiment_grids(experiment, claims)
        mark = " (published with cxr-harness)" if experiment.tables[0].is_shipped else ""
        grids += [replace(grid, title=grid.title + mark) for grid in own]
    answers = [" ".join(answer) for answer in overview(results).answers if form == "text"]
    return [*map(plain, answers), *map(_RENDERERS[form], grids)]


def flattened(row: Mapping[str, Any]) -> dict[str, Any]:
    """A JSON row's plain values, with two for each interval."""
    fields = {**row, "notes": " ".join(row["notes"])}
    for name, (low, high) in row.get("intervals", {}).items():
        fields |= {f"{name}_low": low, f"{name}_high": high}
    return {name: value for name, value in fields.items() if not isinstance(value, dict | list)}


def as_csv(rows: Sequence[Row], out: Path) -> str:
    lines = [flattened(row.as_json(out)) for row in rows]
    header = list(dict.fromkeys(name for line in lines for name in line))
    return write_table(header, ([line.get(name) for name in header] for line in lines))
