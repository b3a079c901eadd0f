"""An experiment's scores with their intervals, for any way of drawing them."""

from typing import NamedTuple

from harness.results.ranking import Standing
from harness.results.series import Series
from harness.scoring.scores import Metrics
from harness.views.standings import row_name
from harness.views.text import METRIC_NAMES, in_words


class Bar(NamedTuple):
    """In percent."""

    value: float
    low: float
    high: float


class Bars(NamedTuple):
    metric: str
    chance: float
    names: list[str]
    kinds: dict[str, list[Bar | None]]
    """For the experiment's own test images, and then any external ones: a bar for each name."""
    external_chance: float | None
    """Given where the external images lack a class, so that a guess scores more on them."""


def score_bars(experiment: Series) -> Bars:
    standings, table = experiment.ranking, experiment.tables[0]
    metric, rows = table.shared.experiment.rules.metric, [each.row for each in standings]

    def of(overall: Metrics) -> Bar | None:
        has_it = metric in overall.values
        return _bar(overall[metric], *overall.intervals[metric]) if has_it else None

    def own(standing: Standing) -> Bar | None:
        if len(standing.runs[0]) == 1:
            return of(standing.row.scores.overall)
        return _bar(standing.score, *standing.interval())

    kinds = {f"test images of {table.data_name}": list(map(own, standings))}
    external = [of(row.pooled_external.overall) if row.pooled_external else None for row in rows]
    if any(external):
        names = list(dict.fromkeys(name for row in rows for name in row.external_scores))
        kinds[f"external images of {in_words(names)}"] = external
    chance, labels = rows[0].chance, list(map(row_name, rows))
    recalls = [row.pooled_external.chance_recall for row in rows if row.pooled_external]
    is_higher = metric != "auc" and len(set(recalls)) == 1 and recalls[0] > chance
    external_chance = 100 * recalls[0] if is_higher else None
    return Bars(METRIC_NAMES[metric], 100 * chance, labels, kinds, external_chance)


def _bar(*fractions: float) -> Bar:
    return Bar(*(round(100 * min(max(each, 0), 1), 1) for each in fractions))
