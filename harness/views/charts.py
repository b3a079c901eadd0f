"""Small charts for the report, which draws them as SVG so that they can be read at any width."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby

from harness.experiment.records import StageRecord, Trial
from harness.results.rows import Row
from harness.scoring.curves import FEWEST_IN_BIN, calibration_curve, roc_curves
from harness.views.text import METRIC_NAMES

_MOST_TICKS = 6
_TRIAL_KINDS = {"complete": "ran in full", "pruned": "stopped early"}


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: Sequence[float]
    is_log: bool = False

    @classmethod
    def linear(cls, title: str, values: Sequence[float]) -> "Axis":
        low, high = min(values), max(values)
        steps = (step * 10**power for power in range(6) for step in (1, 2, 5))
        step = next(s for s in steps if math.ceil(high / s) - math.floor(low / s) < _MOST_TICKS)
        first = math.floor(low / step)
        return cls(
            title, [n * step for n in range(first, max(math.ceil(high / step), first + 1) + 1)]
        )

    @classmethod
    def log(cls, title: str, values: Sequence[float]) -> "Axis":
        low, high = min(values), max(values)
        first, last = math.floor(math.log10(low)), math.floor(math.log10(high)) + 1
        fine = [step * 10.0**power for power in range(first, last + 1) for step in (1, 2, 5)]
        below, above = sum(t <= low for t in fine) - 1, sum(t <= high for t in fine)
        if len(ticks := fine[max(below, 0) : above + 1]) > _MOST_TICKS:
            step = math.ceil((last - first) / (_MOST_TICKS - 2))
            ticks = [10.0**power for power in range(first, last + step, step)]
        return cls(title, ticks, is_log=True)

    def share(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 1."""
        scale = math.log if self.is_log else float
        low, high = scale(self.ticks[0]), scale(self.ticks[-1])
        return round((scale(value) - low) / (high - low), 3)


@dataclass(frozen=True)
class Trace:
    name: str
    points: list[tuple[float, float]]
    """As shares of the axes."""
    is_line: bool


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    x: Axis
    y: Axis
    has_diagonal: bool = False
    traces: list[Trace] = field(default_factory=list)

    def add(self, name: str, points: Iterable[tuple[float, float]], is_line: bool) -> "Chart":
        shares = ((self.x.share(x), self.y.share(y)) for x, y in points)
        if distinct := [point for point, _ in groupby(shares)]:
            self.traces.append(Trace(name, _corners(distinct) if is_line else distinct, is_line))
        return self


def score_charts(row: Row) -> Iterator[Chart]:
    def unit(title: str) -> Axis:
        return Axis(title, (0, 0.25, 0.5, 0.75, 1))

    caption = "Nearer the top left is better. The dotted line is chance."
    roc = Chart("ROC curve", caption, unit("1 - specificity"), unit("Sensitivity"), True)
    for name, curve in roc_curves(row.predictions).items():
        roc.add(name, zip(*curve, strict=True), is_line=True)
    yield roc
    caption = (
        "Below the dotted line, the model is surer than it should be. Each point has "
        f"{FEWEST_IN_BIN} or more images, if any has."
    )
    chart = Chart("Calibration", caption, unit("Confidence"), unit("Share that is right"), True)
    yield chart.add("", zip(*calibration_curve(row.predictions), strict=True), is_line=False)


def search_charts(row: Row) -> Iterator[Chart]:
    """Of the first fold."""
    stages = row.result.folds[0].stages
    for stage in (each for each in stages if any(trial.losses for trial in each.trials)):
        yield _search(stage, f"Search of {stage.name}" if len(stages) > 1 else "Search")


def cost_charts(row: Row, rows: Sequence[Row]) -> Iterator[Chart]:
    metric = METRIC_NAMES[row.experiment.rules.metric]
    scores = {each: 100 * each.ranking_score for each in rows}
    for name, unit, cost in (
        ("Fit time", "s", {each: each.cost.fit_seconds for each in rows}),
        ("Latency", "ms", {each: 1000 * each.cost.latency_seconds for each in rows}),
        ("Size", "MB", {each: each.cost.model_bytes / 1e6 for each in rows}),
    ):
        points = {each: (max(cost[each], 1e-3), scores[each]) for each in rows}
        x = Axis.log(f"{name} ({unit})", [x for x, _ in points.values()])
        y = Axis.linear(f"{metric} (%)", list(scores.values()))
        chart = Chart(f"Score against {name.lower()}", "", x, y)
        chart.add("other rows", (points[each] for each in rows if each is not row), is_line=False)
        yield chart.add(row.label, [points[row]], is_line=False)


def _search(stage: StageRecord, title: str) -> Chart:
    def kind(trial: Trial) -> str:
        return "again at full size" if trial.is_finalist else _TRIAL_KINDS[trial.status]

    numbered = enumerate(stage.trials, start=1)
    scored = [(n, max(min(t.losses), 1e-6), t) for n, t in numbered if t.losses]
    caption = "Each trial tries other settings on the validation images. Lower is better."
    if lost := len(stage.trials) - len(scored):
        caption += f" {lost} of {len(stage.trials)} trials gave no score."
    x = Axis.linear("Trial", [0, len(stage.trials)])
    chart = Chart(title, caption, x, Axis.log("Validation log loss", [y for _, y, _ in scored]))
    for name in dict.fromkeys(kind(trial) for *_, trial in scored):
        chart.add(name, ((n, loss) for n, loss, t in scored if kind(t) == name), is_line=False)
    numbers, losses = zip(*((n, loss) for n, loss, t in scored if not t.is_finalist), strict=True)
    return chart.add("best so far", zip(numbers, accumulate(losses, min), strict=True), True)


def _corners(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """Without the points inside a level or upright stretch."""
    inner = zip(points, points[1:], points[2:], strict=False)
    turns = [b for a, b, c in inner if not (a[0] == b[0] == c[0] or a[1] == b[1] == c[1])]
    return [points[0], *turns, points[-1]]
