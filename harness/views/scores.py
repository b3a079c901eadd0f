"""Figures of scores, for files."""

import numpy as np
import seaborn as sns
from matplotlib.figure import Figure

from harness.common.errors import InputError
from harness.results.rows import Row
from harness.results.series import Series
from harness.results.tables import Results
from harness.scoring.curves import FEWEST_IN_BIN, calibration_curve, roc_curves
from harness.scoring.metrics import ratio
from harness.views.bars import score_bars
from harness.views.figures import MARKERS, PALETTE, panels, styled
from harness.views.tables import main_table


def headline_plot(results: Results) -> Figure:
    if (table := main_table(results.own_tables)) is None:
        raise InputError("There is no result under the strict protocol to plot.")
    return interval_plot(Series([table]), f"Balanced accuracy with 95% intervals\n{table.title}")


@styled()
def interval_plot(experiment: Series, heading: str = "") -> Figure:
    """Each row's score on its own test images, and on external ones."""
    metric, chance, names, kinds, external_chance = score_bars(experiment)
    figure, ((axis,),) = panels(1, 1, 7, 1.2 + 0.28 * len(names), heading)
    for index, (label, bars) in enumerate(kinds.items()):
        shift = 0.24 * index - 0.12 if len(kinds) > 1 else 0
        shown = [(place + shift, *bar) for place, bar in enumerate(bars) if bar]
        places, values, *bounds = np.array(shown).reshape(-1, 4).T
        style = {"fmt": MARKERS[index], "color": PALETTE[3 * index], "label": label}
        axis.errorbar(values, places, xerr=abs(np.array(bounds) - values), **style)
    axis.axvline(chance, linestyle=":", color="0.4", label="chance on the test images")
    if external_chance:
        style = {"color": PALETTE[3], "label": "chance on the external images"}
        axis.axvline(external_chance, linestyle="--", linewidth=1, **style)
    axis.set_yticks(range(len(names)), names)
    axis.set(xlabel=f"{metric} (%)", xlim=(0, 101), ylim=(len(names) - 0.4, -0.6))
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


@styled()
def method_plot(row: Row) -> Figure:
    """Its confusion matrix, ROC curves and calibration."""
    tested, side = row.predictions, max(3, 0.45 * len(row.predictions.classes))
    figure, ((matrix, roc, calibration),) = panels(1, 3, side, side)
    shares = ratio(tested.confusion, tested.confusion.sum(axis=1, keepdims=True))
    names = {"xticklabels": tested.classes, "yticklabels": tested.classes}
    shading = {"cmap": "Blues", "vmin": 0, "vmax": 1, "cbar": False}
    sns.heatmap(shares, annot=tested.confusion, fmt="d", ax=matrix, **names, **shading)
    matrix.set(title="Confusion matrix", xlabel="predicted", ylabel="true")
    matrix.tick_params("x", labelrotation=30)
    matrix.tick_params("y", labelrotation=0)

    curves = roc_curves(tested)
    for index, curve in enumerate(curves.values()):
        roc.plot(*curve, color=PALETTE[index % 10], linestyle=("-", "--", "-.")[index % 3])
    roc.legend(roc.lines, curves, frameon=False, loc="lower right")
    roc.set(title="ROC", xlabel="1 - specificity", ylabel="sensitivity")
    calibration.plot(*calibration_curve(tested), color=PALETTE[0], marker="o")
    title = f"Calibration (bins of {FEWEST_IN_BIN} or more)"
    calibration.set(title=title, xlabel="confidence", ylabel="share right")
    for axis in (roc, calibration):
        axis.plot([0, 1], [0, 1], ":", color="0.5")
    return figure
