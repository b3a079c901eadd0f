"""The report: one HTML page that needs nothing else."""

import base64
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from harness.api.auditing import audit_method
from harness.api.explaining import explain_row
from harness.api.models import NOT_A_DIAGNOSIS, ModelWorker, cached_model
from harness.api.standings import built_in_claims
from harness.auditor.arithmetic import SECONDS
from harness.errors import InputError, MethodError
from harness.files import write_atomically
from harness.folders import PACKAGE
from harness.registry import find_plugins
from harness.reported import claims_beside
from harness.results.boards import Board, read_results
from harness.results.finding import Which
from harness.results.records import StageRecord
from harness.results.rows import Row
from harness.views import leaderboard, scores, searches
from harness.views.figures import rendered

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
        everything, boards=[b for b in everything.boards if not b.is_published] or everything.boards
    )
    if not results.boards:
        raise InputError(
            f"There are no results in {Path(out) / 'results'}. `harness run` makes them."
        )
    sections = []
    for heading, grids in leaderboard.sections(results, built_in_claims()):
        say(f"Drawing {heading}")
        boards = [
            b for b in results.boards if leaderboard.section_heading(b) == heading and b.scored
        ]
        main = leaderboard.main_board(boards)
        galleries = [
            _gallery(board, board is main, data_dir)
            for board in sorted(boards, key=lambda b: b is not main)
        ]
        sections.append({"heading": heading, "grids": grids, "galleries": galleries})

    run = {row.result.method for board in results.boards for row in board.scored}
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
    path = Path(output or Path(out) / "report.html")
    write_atomically(path, page.encode())
    return path


def _gallery(board: Board, with_heat_maps: bool, data_dir: str | Path | None) -> Gallery:
    rows = board.scored[:MOST_PLOTTED]
    notes = [f"Only the best {MOST_PLOTTED} rows are plotted."] * (len(board.scored) > MOST_PLOTTED)
    by_network: dict[str, Row] = {}
    for row in rows:
        if with_heat_maps and not row.result.baseline:
            by_network.setdefault(row.stages[0].model, row)
    explained = list(by_network.values())[:MOST_EXPLAINED]
    with ExitStack() as stack:
        runners = [_start(row, stack) for row in explained]  # They load while the plots are drawn.
        pictures = [(caption, _data_url(figure)) for caption, figure in _plots(board).items()]
        tiles = [
            (f"Confusion matrix of {row.result.label}", _data_url(scores.confusion_plot(row)))
            for row in rows
        ]
        for row, runner in zip(explained, runners, strict=True):
            if runner and (heat_maps := _heat_maps(row, runner, data_dir)):
                pictures += heat_maps
            else:
                notes.append(
                    f"No heat maps of {row.result.label}: its model or its images are not at hand."
                )
    return Gallery(leaderboard.title(board.table), pictures, tiles, notes)


def _start(row: Row, stack: ExitStack) -> ModelWorker | None:
    try:
        return stack.enter_context(closing(ModelWorker(cached_model(row), "auto")))
    except InputError:
        return None


def _heat_maps(row: Row, runner: ModelWorker, data_dir: str | Path | None) -> list[Picture]:
    try:
        drawn = explain_row(row, runner, "auto", 24, (None, None), data_dir)
    except (InputError, MethodError):
        return []
    return [
        (f"Heat maps of {row.result.label} {each.stage}".strip(), _data_url(each.figure))
        for each in drawn
    ]


def _plots(board: Board) -> dict[str, Figure]:
    rows = board.scored[:MOST_PLOTTED]
    figures = {
        "Balanced accuracy with 95% intervals.": scores.interval_plot(board),
        "Accuracy against cost.": scores.cost_plot(rows),
        "ROC and calibration curves.": scores.curves_plot(rows),
    }
    searched: dict[str, tuple[str, StageRecord]] = {}
    for row in rows:
        own = row.result.folds[0].stages
        for stage in filter(lambda stage: stage.trials, own):
            name = row.result.label + f": {stage.name}" * (len(own) > 1)
            searched.setdefault(stage.model, (name, stage))
    if stages := dict(searched.values()):
        figures["Search convergence."] = searches.convergence(stages)
    return figures


def _data_url(figure: Figure) -> str:
    return f"data:image/png;base64,{base64.b64encode(rendered(figure)).decode()}"
