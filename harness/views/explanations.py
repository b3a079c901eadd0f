"""Sheets of heat maps and feature maps, and plots of clusters."""

from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from harness.scoring.predictions import Array, Predictions
from harness.views.figures import MARKERS, PALETTE, panels, styled

CHANNELS_SHOWN = 8


@styled()
def heat_sheet(
    images: Array, maps: Array, shown: Predictions, per_cell: int, heading: str
) -> Figure:
    """A row for each class: right predictions on the left, wrong ones on the right."""
    assert shown.probabilities is not None
    figure, axes = panels(len(shown.classes), 2 * per_cell, 2, 2.15, heading)
    for label, (name, row) in enumerate(zip(shown.classes, axes, strict=True)):
        for right, cell in ((True, row[:per_cell]), (False, row[per_cell:])):
            places = np.flatnonzero((shown.labels == label) & (shown.correct == right))
            for axis in cell:
                _bare(axis)
            for axis, place in zip(cell, places, strict=False):
                heat, predicted = maps[place].clip(0), shown.predicted[place]
                axis.imshow(images[place], cmap="gray", vmin=0, vmax=255)
                axis.imshow(heat / (heat.max() or 1), cmap="inferno", alpha=0.5, vmin=0, vmax=1)
                verdict = "right" if right else f"wrong: {shown.classes[predicted]}"
                axis.set_title(
                    f"{verdict}, p = {shown.probabilities[place, predicted]:.2f}", size=9
                )
            if not len(places):
                cell[0].text(0.5, 0.5, f"none {'right' if right else 'wrong'}", ha="center")
        row[0].set_ylabel(name)
    scale = "heat, as a share of each image's highest"
    figure.colorbar(ScalarMappable(cmap="inferno"), ax=axes, shrink=0.6, pad=0.01, label=scale)
    return figure


@styled()
def layer_sheet(image: Array, layers: dict[str, Array], heading: str) -> Figure:
    subtitle = f"The input, and each layer's {CHANNELS_SHOWN} most varied feature maps"
    figure, axes = panels(len(layers) + 1, CHANNELS_SHOWN, 1.3, 1.25, f"{heading}\n{subtitle}")
    for axis in axes.flat:
        _bare(axis)
    axes[0, 0].imshow(image, cmap="gray")
    axes[0, 0].set_ylabel("input")
    for row, (name, (maps, *_)) in zip(axes[1:], layers.items(), strict=True):
        row[0].set_ylabel(f"{name[-18:]}\n{' x '.join(map(str, maps.shape))}", size=8)
        for axis, channel in zip(row, np.argsort(-maps.std(axis=(1, 2))), strict=False):
            axis.imshow(maps[channel], cmap="viridis")
    return figure


@styled()
def cluster_plot(embedding: Array, clusters: Array, shown: Predictions, heading: str) -> Figure:
    figure, ((left, right),) = panels(1, 2, 4.8, 4.3, heading, sharex=True, sharey=True)
    numbered = [f"cluster {number + 1}" for number in range(len(shown.classes))]
    sides = (
        (left, "Spectral clusters", clusters, numbered),
        (right, "True classes", shown.labels, shown.classes),
    )
    for axis, name, members, names in sides:
        handles = [
            axis.scatter(
                *embedding[members == i].T,
                s=14,
                color=PALETTE[i % 10],
                marker=MARKERS[i % 10],
                alpha=0.7,
            )
            for i in range(len(names))
        ]
        axis.legend(handles, names)
        axis.set(title=name, xlabel="first eigenvector", ylabel="second eigenvector")
        axis.locator_params(nbins=5)
    return figure


def _bare(axis: Any) -> None:
    axis.set(xticks=[], yticks=[], frame_on=False)
