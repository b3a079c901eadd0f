"""The report: one HTML page that needs nothing else."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jinja2

from harness.api.audit import audit_method, runs_of
from harness.api.leaderboard import built_in_claims
from harness.api.model_worker import cached_model
from harness.api.models import NOT_A_DIAGNOSIS
from harness.api.report_heat import Sheet, sheets_of
from harness.auditor.account import Account, account
from harness.auditor.arithmetic import SECONDS
from harness.common.errors import InputError, MethodError
from harness.common.threads import map_in_threads
from harness.experiment.saved_model import SavedModel
from harness.plugin.discovery import Plugin, find_plugins
from harness.reported.reader import claims_beside
from harness.results.lookup import Which
from harness.results.rows import Row
from harness.results.series import Series
from harness.results.tables import Results, read_results
from harness.storage.files import free_path, write_output
from harness.storage.folders import PACKAGE
from harness.views import charts
from harness.views.bars import score_bars
from harness.views.overview import overview
from harness.views.tables import damaged_grid, experiment_grids

MOST_SHOWN, MOST_EXPLAINED = 30, 40
"""Rows of one experiment that get charts, and networks in all that get heat maps."""


@dataclass
class Panel:
    """All that is shown of one row."""

    row: Row
    charts: list[charts.Chart]
    sheets: list[Sheet] = field(default_factory=list)
    no_sheets: str = ""


def report(
    out: str | Path = ".",
    output: str | Path | None = None,
    data_dir: str | Path | None = None,
    say: Callable[[str], None] = lambda message: None,
) -> Path:
    """Write the page, by default `out`/report.html, of the results there or else of ours."""
    results = read_results(Path(out))
    if not results.tables:
        raise InputError(
            f"There are no results in {Path(out) / 'results'}. `harness run` makes them."
        )
    first = overview(results)
    panels = {experiment: _panels(experiment) for experiment in first.experiments}
    say("Drawing the heat maps")
    _add_sheets([panel for own in panels.values() for panel in own], data_dir)
    say("Auditing")
    loader = jinja2.FileSystemLoader(PACKAGE / "views" / "report")
    templates = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    page = templates.get_template("page.html").render(
        overview=first,
        disclaimer=NOT_A_DIAGNOSIS,
        experiments=[
            {
                "title": experiment.title,
                "data": experiment.tables[0].shared.data.title,
                "grids": experiment_grids(experiment, built_in_claims()),
                "bars": score_bars(experiment) if experiment.ranking else None,
                "panels": own,
                "left_out": len(experiment.tables[0].scored) - len(own),
                "seed": experiment.tables[0].shared.experiment.seed
                if experiment.tables[1:]
                else None,
            }
            for experiment, own in panels.items()
        ],
        damaged=damaged_grid(results),
        accounts=list(_accounts(results, data_dir)),
    )
    path = Path(output) if output else free_path(Path(out) / "report.html")
    write_output(path, page.encode())
    return path


def _panels(experiment: Series) -> list[Panel]:
    table = experiment.tables[0]
    rows, rivals = table.scored[:MOST_SHOWN], table.is_ranked and len(table.scored) > 1
    return [
        Panel(
            row,
            [
                *charts.score_charts(row),
                *charts.search_charts(row),
                *(charts.cost_charts(row, rows) if rivals else ()),
            ],
        )
        for row in rows
    ]


def _add_sheets(panels: Sequence[Panel], data_dir: str | Path | None) -> None:
    """Each model loads in a process of its own, so several are explained at once."""
    at_hand = []
    for panel in panels:
        if panel.row.result.baseline:
            panel.no_sheets = "A baseline has no heat maps here; `harness explain` draws them."
            continue
        try:
            saved = cached_model(panel.row)
            at_hand.append((panel, saved))
        except InputError:
            panel.no_sheets = "There are no heat maps, since its model is not on this machine."
    for panel, _ in at_hand[MOST_EXPLAINED:]:
        panel.no_sheets = (
            f"Only {MOST_EXPLAINED} models get heat maps; `harness explain` draws more."
        )

    def explain(pair: tuple[Panel, SavedModel]) -> None:
        panel, saved = pair
        try:
            panel.sheets = sheets_of(panel.row, saved, data_dir)
        except (InputError, MethodError) as error:
            panel.no_sheets = f"There are no heat maps: {error}"

    list(map_in_threads(explain, at_hand[:MOST_EXPLAINED]))


def _accounts(results: Results, data_dir: str | Path | None) -> Iterator[Account]:
    """One for each paper, by preference of a method that has run under that paper's protocol."""
    run = {row.experiment.method for table in results.own_tables for row in table.scored}
    by_paper = defaultdict[Path, list[Plugin]](list)
    for plugin in (each for each in find_plugins() if each.name in run and claims_beside(each)):
        by_paper[plugin.path].append(plugin)
    for plugins in by_paper.values():
        found = [(plugin, runs_of(plugin, results, Which())) for plugin in plugins]
        plugin, runs = max(found, key=lambda each: bool(each[1].claim and each[1].paper))
        yield account(
            plugins[0].summary, runs, audit_method(plugin, results, Which(), SECONDS, data_dir)
        )
