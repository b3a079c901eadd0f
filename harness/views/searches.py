"""A search's trials, as a table and as plots."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from harness.experiment.records import StageRecord, Trial
from harness.views.figures import PALETTE, log_axis, panels, styled
from harness.views.text import NONE, Grid, duration, percent

LOSS = "validation log loss"
_STYLES = {
    "complete": (PALETTE[0], "o"),
    "pruned": (PALETTE[1], "x"),
    "finalist": (PALETTE[2], "D"),
}


def trials_grid(stage: StageRecord) -> Grid:
    names = varied(stage)
    on_test = any(trial.test_accuracy is not None for trial in stage.trials)
    settings, has_finals = [t.settings for t in stage.trials], stage.trials[-1].is_finalist

    def name(number: int, trial: Trial) -> str:
        own = f"{settings.index(trial.settings) + 1} again" if trial.is_finalist else str(number)
        was_chosen = trial.settings == stage.settings and trial.is_finalist == has_finals
        return f"* {own}" if was_chosen else own

    rows = [
        [
            name(number, trial),
            *(
                f"{value:.4g}" if isinstance(value := trial.settings[n], float) else str(value)
                for n in names
            ),
            NONE if trial.loss is None else f"{trial.loss:.4f}",
            percent(trial.test_accuracy if on_test else trial.balanced_accuracy),
            duration(trial.seconds),
            f"failed: {trial.error}" if trial.error else trial.status,
        ]
        for number, trial in enumerate(stage.trials, start=1)
    ]
    accuracy = "Test accuracy" if on_test else "Balanced accuracy"
    headers = ["Trial", *names, "Log loss", accuracy, "Time", "Status"]
    intro = "* was chosen, by class-balanced log loss on validation data."
    if stage.trial_resolution:
        intro += f" The trials saw images of {stage.trial_resolution} px."
    if has_finals:
        intro += " The first and the best were run again at full size, which decided."
    if on_test:
        intro = "* was chosen, by test accuracy, as its paper does."
    return Grid(f"Stage '{stage.name}'", headers, rows, intro, left=[len(headers) - 1])


def varied(stage: StageRecord) -> list[str]:
    return [name for name in stage.settings if len({t.settings[name] for t in stage.trials}) > 1]


@styled()
def convergence(stages: Mapping[str, StageRecord], heading: str = "") -> Figure:
    columns = min(len(stages), 3)
    figure, axes = panels(math.ceil(len(stages) / columns), columns, 3.4, 2.7, heading)
    for axis, (name, stage) in zip(axes.flat, stages.items(), strict=False):
        numbers = np.arange(1, len(stage.trials) + 1)
        losses = np.array([t.loss for t in stage.trials if not t.is_finalist], dtype=float)
        best = np.fmin.accumulate(losses)
        axis.step(numbers[: len(best)], best, where="post", color="0.3", label="best so far")
        _scatter(axis, numbers.tolist(), stage.trials)
        lost = Counter(trial.status for trial in stage.trials if not trial.losses)
        note = ", ".join(f"{count} {status}" for status, count in lost.items())
        axis.set(title=f"{name} ({note})" if note else name, xlabel="trial", ylabel=LOSS)
        axis.xaxis.set_major_locator(MaxNLocator(integer=True))
    for axis in axes.flat[len(stages) :]:
        axis.remove()
    _legend(figure)
    return figure


@styled()
def settings_plot(stage: StageRecord, heading: str) -> Figure:
    names = varied(stage) or list(stage.settings)
    figure, (axes,) = panels(
        1, len(names), 3.4, 3.8, f"{heading}\nStage '{stage.name}'", sharey=True
    )
    for axis, name in zip(axes, names, strict=True):
        values = [trial.settings[name] for trial in stage.trials]
        numbers = [value for value in values if not isinstance(value, str | bool)]
        _scatter(axis, numbers or list(map(str, values)), stage.trials)
        if not numbers:
            axis.tick_params("x", labelrotation=90)
        elif 0 < 20 * min(numbers) < max(numbers):
            log_axis(axis.xaxis)
        axis.set_xlabel(name)
    axes[0].set_ylabel(LOSS)
    _legend(figure)
    return figure


def _scatter(axis: Any, places: list[Any], trials: list[Trial]) -> None:
    for status, (colour, marker) in _STYLES.items():
        shown = [
            (x, t.loss)
            for x, t in zip(places, trials, strict=True)
            if ("finalist" if t.is_finalist else t.status) == status and t.loss
        ]
        if shown:
            axis.scatter(
                *zip(*shown, strict=True), color=colour, marker=marker, label=status, zorder=3
            )
    log_axis(axis.yaxis)


def _legend(figure: Figure) -> None:
    handles = {
        label: handle
        for axis in figure.axes
        for handle, label in zip(*axis.get_legend_handles_labels(), strict=True)
    }
    figure.legend(
        handles.values(), handles.keys(), loc="outside lower center", ncols=4, frameon=False
    )
