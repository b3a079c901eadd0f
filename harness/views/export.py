"""The leaderboard in other formats."""

from collections.abc import Sequence
from dataclasses import replace

from harness.errors import unknown
from harness.reported import Claim
from harness.results.boards import Results
from harness.tables import write_table
from harness.views.leaderboard import LEGEND, sections
from harness.views.text import Grid

_RENDERERS = {"text": Grid.as_text, "markdown": Grid.as_markdown, "latex": Grid.as_latex}


def export(results: Results, claims: Sequence[Claim], form: str, with_published: bool) -> list[str]:
    """Blocks of text. CSV is one table of plain numbers, with a row for each result."""
    if form == "csv":
        return [_csv(results, with_published).removesuffix("\n")]
    if form not in _RENDERERS:
        raise unknown("format", form, [*_RENDERERS, "csv"])
    boards = [board for board in results.boards if with_published or not board.is_published]
    grids = [
        grid for _, grids in sections(replace(results, boards=boards), claims) for grid in grids
    ]
    return [*map(_RENDERERS[form], grids), *[LEGEND] * (bool(grids) and form != "latex")]


def _csv(results: Results, with_published: bool) -> str:
    rows = []
    for row in results.rows(with_published):
        fields = row.as_json(results.out)
        for name, (low, high) in fields.get("intervals", {}).items():
            fields |= {f"{name}_low": low, f"{name}_high": high}
        fields["notes"] = " ".join(fields["notes"])
        rows.append({k: v for k, v in fields.items() if not isinstance(v, dict | list)})
    header = list(dict.fromkeys(name for row in rows for name in row))
    return write_table(header, ([row.get(name) for name in header] for row in rows))
