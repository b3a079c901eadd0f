"""The leaderboard in other formats."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from harness.common.errors import unknown
from harness.reported.claims import Claim
from harness.results.tables import Results
from harness.storage.csv_files import write_table
from harness.views.leaderboard import LEGEND, sections
from harness.views.text import Grid

_RENDERERS = {"text": Grid.as_text, "markdown": Grid.as_markdown, "latex": Grid.as_latex}


def export(results: Results, claims: Sequence[Claim], form: str, with_shipped: bool) -> list[str]:
    """Blocks of text. CSV is one table of plain numbers, with a row for each result."""
    if form == "csv":
        return [_csv(results, with_shipped).removesuffix("\n")]
    if form not in _RENDERERS:
        raise unknown("format", form, [*_RENDERERS, "csv"])
    tables = [table for table in results.tables if with_shipped or not table.is_shipped]
    grids = [
        grid for _, grids in sections(replace(results, tables=tables), claims) for grid in grids
    ]
    blocks = [_RENDERERS[form](grid) for grid in grids]
    return [*blocks, LEGEND] if blocks and form != "latex" else blocks


def flattened(row: Mapping[str, Any]) -> dict[str, Any]:
    """A JSON row's plain values, with two for each interval."""
    fields = {**row, "notes": " ".join(row["notes"])}
    for name, (low, high) in row.get("intervals", {}).items():
        fields |= {f"{name}_low": low, f"{name}_high": high}
    return {name: value for name, value in fields.items() if not isinstance(value, dict | list)}


def _csv(results: Results, with_shipped: bool) -> str:
    rows = [flattened(row.as_json(results.out)) for row in results.rows(with_shipped)]
    header = list(dict.fromkeys(name for row in rows for name in row))
    return write_table(header, ([row.get(name) for name in header] for row in rows))
