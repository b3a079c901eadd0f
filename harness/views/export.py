"""The leaderboard in other formats."""

from collections.abc import Sequence
from dataclasses import replace

from harness.common.errors import unknown
from harness.results.claims import Claim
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


def _csv(results: Results, with_shipped: bool) -> str:
    rows = []
    for row in results.rows(with_shipped):
        fields = row.as_json(results.out)
        for name, (low, high) in fields.get("intervals", {}).items():
            fields |= {f"{name}_low": low, f"{name}_high": high}
        fields["notes"] = " ".join(fields["notes"])
        rows.append({k: v for k, v in fields.items() if not isinstance(v, dict | list)})
    header = list(dict.fromkeys(name for row in rows for name in row))
    return write_table(header, ([row.get(name) for name in header] for row in rows))
