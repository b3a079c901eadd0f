"""Plots of one table's scores."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import seaborn as sns
from matplotlib.figure import Figure

from harness.common.class_names import COVID, meaning
from harness.common.errors import InputError
from harness.results.rows import Row
from harness.results.tables import Results, Table
from harness.scoring.metrics import calibration_bins, ratio
from harness.scoring.scores import Scores
from harness.views.figures import MARKERS, PALETTE, log_axis, panels, styled
from harness.views.leaderboard import main_table
from harness.views.standings import row_name
from harness.views.text import METRIC_NAMES


def headline_plot(results: Results) -> Figure:
    tables = [table for table in results.tables if not table.is_shipped] or results.tables
    if (table := main_table(tables)) is None:
        raise InputError("There is no result under the strict protocol to plot.")
    return interval_plot(table, f"Balanced accuracy with 95% intervals\n{table.title}")


@styled()
def interval_plot(table: Table, heading: str = "") -> Figure:
    """Each row's score on its own test images, and on external ones."""
    rows, metric = table.scored, table.shared.experiment.rules.metric
    figure, ((axis,),) = panels(1, 1, 8.5, 1.2 + 0.3 * len(rows), heading)
    external = " and ".join(dict.fromkeys(name for row in rows for name in row.external))
    series: dict[str, list[Scores | None]] = {
        f"test images of {table.shared.data.name}": [row.scores for row in rows],
        f"external images of {external}": [row.pooled_external for row in rows],
    }
    for index, (label, scores) in enumerate(series.items()):
        shown = [
            (place, each.overall)
            for place, each in enumerate(scores)
            if each and metric in each.overall.values
        ]
        if shown:
            values = 100 * np.array([overall[metric] for _, overall in shown])
            bounds = 100 * np.array([overall.intervals[metric] for _, overall in shown]).T
            places = [place + 0.24 * index - 0.12 if external else place for place, _ in shown]
            axis.errorbar(
                values,
                places,
                xerr=abs(bounds - values),
                fmt=MARKERS[index],
                color=PALETTE[3 * index],
                label=label,
            )
    names = [row_name(row) for row in rows]
    axis.set_yticks(range(len(rows)), names)
    axis.set(xlabel=f"{METRIC_NAMES[metric]} (%)", xlim=(0, 101), ylim=(len(rows) - 0.4, -0.6))
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


@styled()
def cost_plot(rows: Sequence[Row]) -> Figure:
    figure, (axes,) = panels(1, 3, 3.5, 4.3, sharey=True)
    costs = {
        "fit time (s)": [row.cost.fit_seconds for row in rows],
        "latency (ms)": [1000 * row.cost.latency_seconds for row in rows],
        "model size (MB)": [row.cost.model_bytes / 1e6 for row in rows],
    }
    for axis, (name, values) in zip(axes, costs.items(), strict=True):
        for index, (row, value) in enumerate(zip(rows, values, strict=True)):
            axis.scatter(max(value, 1e-4), 100 * row.ranking_score, s=45, **_style(index))
        log_axis(axis.xaxis)
        axis.set_xlabel(name)
    axes[0].set_ylabel(f"{METRIC_NAMES[rows[0].experiment.rules.metric]} (%)")
    _legend(figure, axes[0].collections, rows)
    return figure


@styled()
def confusion_plot(row: Row) -> Figure:
    matrix, classes = row.predictions.confusion, row.predictions.classes
    side = 1.7 + 0.45 * len(classes)
    figure, ((axis,),) = panels(1, 1, side + 0.2, side)
    shares = ratio(matrix, matrix.sum(axis=1, keepdims=True))
    names = {"xticklabels": classes, "yticklabels": classes}
    sns.heatmap(
        shares, annot=matrix, fmt="d", cmap="Blues", vmin=0, vmax=1, cbar=False, ax=axis, **names
    )
    axis.set(title=row.label, xlabel="predicted", ylabel="true")
    axis.tick_params("x", labelrotation=30, labelsize=8)
    axis.tick_params("y", labelrotation=0, labelsize=8)
    return figure


@styled()
def curves_plot(rows: Sequence[Row]) -> Figure:
    """ROC for COVID-19, or else the first class, against the rest; and calibration."""
    figure, ((roc, calibration),) = panels(1, 2, 5, 5)
    classes = rows[0].predictions.classes
    target = next((i for i, name in enumerate(classes) if meaning(name) == COVID), 0)
    for index, predictions in enumerate(row.predictions for row in rows):
        assert predictions.probabilities is not None
        scores, positive = predictions.probabilities[:, target], predictions.labels == target
        level = np.unique(-scores, return_inverse=True)[1]
        rates = [
            np.r_[0, np.bincount(level, side).cumsum() / side.sum()]
            for side in (~positive, positive)
        ]
        roc.plot(*rates, markevery=0.25, **_style(index))
        counts, confidence, right = calibration_bins(
            predictions.correct, predictions.probabilities.max(1)
        )
        used = counts >= min(10, counts.max())
        calibration.plot(
            confidence[used] / counts[used], right[used] / counts[used], **_style(index)
        )
    roc.set(
        title=f"ROC: {classes[target]} against the rest",
        xlabel="false positive rate",
        ylabel="recall",
    )
    calibration.set(
        title="Calibration (bins of 10 or more images)", xlabel="confidence", ylabel="share right"
    )
    _legend(figure, list(roc.lines), rows)
    for axis in (roc, calibration):
        axis.plot([0, 1], [0, 1], ":", color="0.5")
    return figure


def _style(index: int) -> dict[str, Any]:
    return {"color": PALETTE[index % 10], "marker": MARKERS[(index + index // 10) % 10]}


def _legend(figure: Figure, handles: Sequence[Any], rows: Sequence[Row]) -> None:
    labels = [row.label for row in rows]
    columns = min(4, math.ceil(len(rows) / 2))
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)
