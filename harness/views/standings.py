"""Rankings over several seeds, and across a suite's experiments."""

import shlex
from collections.abc import Iterator, Sequence

from harness.results.ranking import Standing, mean_score
from harness.results.rows import Row
from harness.results.series import Series
from harness.results.suites import SuiteResults
from harness.scoring.retraining import FEWEST_FITS
from harness.views.controls import controls_sentence
from harness.views.differences import describe_lead
from harness.views.symbols import symbol_notes
from harness.views.text import METRIC_NAMES, NONE, Grid, in_words, percent, points

_GAP = "Gap to the leader"


def rank_cell(standing: Standing) -> str:
    is_marked = standing.level_with_leader and standing.rank != 1
    return f"≈ {standing.rank}" if is_marked else str(standing.rank)


def row_name(row: Row) -> str:
    return f"{row.label} (baseline)" if row.result.baseline else row.label


def series_grid(series: Series) -> Grid:
    rows, first = [], series.tables[0]
    for each in series.standings:
        scores = [row.ranking_score for row in each.runs[0].values()]
        spread = map(percent, (each.score, min(scores), max(scores)))
        rows.append([rank_cell(each), row_name(each.row), str(len(scores)), *spread, _gap(each)])
    headers = ["Rank", "Method", "Seeds", "Mean", "Lowest", "Highest", _GAP]
    title = f"{METRIC_NAMES[first.shared.experiment.rules.metric]} across seeds"
    intro = f"{describe_lead(series.standings)} As in: {first.title}.".strip()
    conclusion = controls_sentence(series.standings, series.standings[0].row.chance)
    notes = [_gap_note(series.standings), *symbol_notes(rows)]
    return Grid(title, headers, rows, intro, notes, [1], conclusion)


def suite_grids(suite: SuiteResults) -> Iterator[Grid]:
    """Its ranking; then any published rows that cannot be ranked with it."""
    record, standings, columns = suite.record, suite.standings, _columns(suite)
    rows = [
        [
            rank_cell(s),
            _name(s),
            percent(s.score),
            _gap(s),
            *(percent(mean_score(r)) for r in s.runs),
        ]
        for s in standings
    ]
    unranked = [label for label in suite.labels if suite.lacks(label)]
    rows += [[NONE, label, NONE, NONE, *_scores(label, suite.experiments)] for label in unranked]
    notes = [
        "The suite score is the mean, over the experiments, of the share of the way from chance "
        "to a perfect score. The other columns hold balanced accuracy, or the area under the ROC "
        "curve (AUC), in percent.",
        _gap_note(standings),
        *symbol_notes(rows),
        *(f"{name}: {each.title}." for name, each in zip(columns, suite.experiments, strict=True)),
    ]
    if unranked:
        notes.append(f"Not ranked, for want of a result in every experiment: {in_words(unranked)}.")
    title = ": ".join(filter(None, [f"Suite {record.name}, {record.budget} budget", record.title]))
    headers = ["Rank", "Method", "Suite score", _GAP, *columns]
    conclusion = controls_sentence(standings, 0) if standings else ""
    yield Grid(title, headers, rows, describe_lead(standings), notes, [1], conclusion)

    runs = {label: r for each in suite.published if each for label, r in each.runs.items()}
    if labels := sorted(runs.keys() - set(suite.labels)):
        plain = (next(iter(runs[label].values())).experiment for label in labels)
        methods = ",".join(dict.fromkeys(experiment.method for experiment in plain))
        intro = (
            "These were published on another copy of the data, or with another split or budget, "
            f"so they cannot be ranked with yours. To run them here: {record.command} "
            f"--method {shlex.quote(methods)}"
        )
        rows = [[label, *_scores(label, suite.published)] for label in labels]
        yield Grid(
            "Published rows, not ranked", ["Method", *columns], rows, intro, symbol_notes(rows)
        )


def _columns(suite: SuiteResults) -> list[str]:
    tables = [each.tables[0] for each in suite.experiments]
    short = {"balanced_accuracy": "balanced", "auc": "AUC"}
    names = [f"{t.data_name} {short[t.shared.experiment.rules.metric]}" for t in tables]
    return [f"{n} ({place})" if names.count(n) > 1 else n for place, n in enumerate(names, 1)]


def _scores(label: str, experiments: Sequence[Series | None]) -> list[str]:
    found = (each.runs.get(label) if each else None for each in experiments)
    return [percent(mean_score(runs)) if runs else NONE for runs in found]


def _name(standing: Standing) -> str:
    return row_name(standing.row) + (" (shipped)" if standing.row.stored.shipped else "")


def _gap_note(standings: Sequence[Standing]) -> str:
    note = (
        "A gap is in percentage points. Its 95% interval, in brackets, is for that pair alone, "
        "while the ranks allow for testing every row."
    )
    if any(each.gap and not each.gap.is_about_methods for each in standings):
        note += (
            f" With fewer than {FEWEST_FITS} fits, it is for these fitted models and leaves out "
            "the luck of training, so a row can be far behind and still be marked as level."
        )
    return note


def _gap(standing: Standing) -> str:
    return points(standing.gap.value, standing.gap.interval) if standing.gap else NONE
