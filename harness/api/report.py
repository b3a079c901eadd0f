"""The report: one HTML page that needs nothing else."""

import base64
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from harness.api.audit import audit_method
from harness.api.explanations import explain_row
from harness.api.leaderboard import built_in_claims
from harness.api.model_worker import ModelWorker, cached_model
from harness.api.models import NOT_A_DIAGNOSIS
from harness.auditor.arithmetic import SECONDS
from harness.common.errors import InputError, MethodError
from harness.experiment.records import StageRecord
from harness.plugin.discovery import find_plugins
from harness.reported.reader import claims_beside
from harness.results.lookup import Which
from harness.results.rows import Row
from harness.results.tables import Table, read_results
from harness.storage.files import free_path, write_output
from harness.storage.folders import PACKAGE
from harness.views import leaderboard, scores, searches
from harness.views.figures import rendered
from harness.views.text import METRIC_NAMES

MOST_PLOTTED, MOST_EXPLAINED = 20, 2
Picture = tuple[str, str]
"""A caption, and the picture as a data URL."""


@dataclass
class Gallery:
    title: str
    pictures: list[Picture]
    tiles: list[Picture]
    notes: list[str] = field(default_factory=list)


def report(
    out: str | Path = ".",
    output: str | Path | None = None,
    data_dir: str | Path | None = None,
    say: Callable[[str], None] = lambda message: None,
) -> Path:
    """Write the page, by default `out`/report.html, of the results there or else of ours."""
    everything = read_results(Path(out))
    results = replace(
        everything, tables=[b for b in everything.tables if not b.is_shipped] or everything.tables
    )
    if not results.tables:
        raise InputError(
            f"There are no results in {Path(out) / 'results'}. `harness run` makes them."
        )
    sections = []
    for heading, grids in leaderboard.sections(results, built_in_claims()):
        say(f"Drawing {heading}")
        tables = [
            b for b in results.tables if leaderboard.section_heading(b) == heading and b.scored
        ]
        main = leaderboard.main_table(tables)
        galleries = [
            _gallery(table, table is main, data_dir)
            for table in sorted(tables, key=lambda b: b is not main)
        ]
        sections.append({"heading": heading, "grids": grids, "galleries": galleries})

    run = {row.experiment.method for table in results.tables for row in table.scored}
    papers = {p.path: p for p in reversed(find_plugins()) if p.name in run and claims_beside(p)}
    say("Auditing")
    audits = [
        audit_method(p, results, Which(), SECONDS, data_dir) for p in reversed(papers.values())
    ]
    template = jinja2.Template(
        (PACKAGE / "views" / "report.html").read_text("utf-8"), autoescape=True, trim_blocks=True
    )
    page = template.render(
        legend=leaderboard.LEGEND,
        disclaimer=NOT_A_DIAGNOSIS,
        sections=sections,
        damaged=leaderboard.damaged_grid(results),
        audits=audits,
    )
    path = Path(output) if output else free_path(Path(out) / "report.html")
    write_output(path, page.encode())
    return path


def _gallery(table: Table, with_heat_maps: bool, data_dir: str | Path | None) -> Gallery:
    rows = table.scored[:MOST_PLOTTED]
    notes = [f"Only the best {MOST_PLOTTED} rows are plotted."] if rows != table.scored else []
    by_network: dict[str, Row] = {}
    for row in rows:
        if with_heat_maps and not (row.result.baseline or row.result.control):
            by_network.setdefault(row.stages[0].model, row)
    explained = list(by_network.values())[:MOST_EXPLAINED]
    with ExitStack() as stack:
        runners = [_start(row, stack) for row in explained]  # They load while the plots are drawn.
        pictures = [(caption, _data_url(figure)) for caption, figure in _plots(table).items()]
        tiles = [
            (f"Confusion matrix of {row.label}", _data_url(scores.confusion_plot(row)))
            for row in rows
        ]
        for row, runner in zip(explained, runners, strict=True):
            if runner and (heat_maps := _heat_maps(row, table, runner, data_dir)):
                pictures += heat_maps
            else:
                notes.append(
                    f"No heat maps of {row.label}: its model or its images are not at hand."
                )
    return Gallery(table.title, pictures, tiles, notes)


def _start(row: Row, stack: ExitStack) -> ModelWorker | None:
    try:
        return stack.enter_context(closing(ModelWorker(cached_model(row), "auto", row)))
    except InputError:
        return None


def _heat_maps(
    row: Row, table: Table, runner: ModelWorker, data_dir: str | Path | None
) -> list[Picture]:
    try:
        drawn = explain_row(row, table, runner, "auto", 24, (None, None), data_dir)
    except (InputError, MethodError):
        return []
    return [
        (f"Heat maps of {row.label} {each.stage}".strip(), _data_url(each.figure)) for each in drawn
    ]


def _plots(table: Table) -> dict[str, Figure]:
    rows, metric = table.scored[:MOST_PLOTTED], METRIC_NAMES[table.shared.experiment.rules.metric]
    figures = {
        f"{metric} with 95% intervals.": scores.interval_plot(table),
        "Accuracy against cost.": scores.cost_plot(rows),
        "ROC and calibration curves.": scores.curves_plot(rows),
    }
    searched: dict[str, tuple[str, StageRecord]] = {}
    for row in rows:
        own = row.result.folds[0].stages
        for stage in filter(lambda stage: stage.trials, own):
            name = f"{row.label}: {stage.name}" if len(own) > 1 else row.label
            searched.setdefault(stage.model, (name, stage))
    if stages := dict(searched.values()):
        figures["Search convergence."] = searches.convergence(stages)
    return figures


def _data_url(figure: Figure) -> str:
    return f"data:image/png;base64,{base64.b64encode(rendered(figure)).decode()}"
