"""What all plots share. Their colours are told apart by colour-blind readers too."""

import io
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import seaborn as sns
from matplotlib.figure import Figure

from harness.common.errors import InputError
from harness.storage.files import SIGNATURE, write_output

PALETTE = sns.color_palette("colorblind")
MARKERS = "osD^vP*Xph"
_LETTERS_PER_INCH = 11.5
_FORMATS = ("png", "svg", "pdf")


@contextmanager
def styled() -> Iterator[None]:
    """Draw within this. Names are never read as mathematics."""
    plain: Any = {"text.parse_math": False, "svg.hashsalt": "harness", "figure.titlesize": 11}
    plain["pdf.fonttype"] = 42  # Journals refuse the default, Type 3.
    with sns.axes_style("whitegrid"), sns.plotting_context("paper", 1.1), mpl.rc_context(plain):
        yield


def panels(
    rows: int, columns: int, width: float, height: float, heading: str = "", **options: Any
) -> tuple[Figure, Any]:
    """A figure with a 2-D array of axes, each about `width` by `height` inches."""
    whole = max(columns * width, 8.5 if heading else 0)
    # Matplotlib's own wrapping would read a name with two dollar signs as mathematics.
    letters = int(whole * _LETTERS_PER_INCH)
    lines = [line for part in heading.splitlines() for line in textwrap.wrap(part, letters)]
    figure = Figure(figsize=(whole, rows * height + 0.25 * len(lines)), layout="constrained")
    if lines:
        figure.suptitle("\n".join(lines))
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def log_axis(axis: Any) -> None:
    """A log scale labelled in plain numbers."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    low, high = axis.get_view_interval()
    steps: tuple[float, ...] = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)
    if high > 3 * low:
        steps = (1,) if high > 30 * low else (1, 2, 5)
    axis.set_major_locator(mpl.ticker.LogLocator(subs=steps, numticks=6))
    axis.set_major_formatter(mpl.ticker.FormatStrFormatter("%g"))
    axis.set_minor_formatter(mpl.ticker.NullFormatter())


def rendered(figure: Figure, form: str = "png") -> bytes:
    content = io.BytesIO()
    with styled():
        metadata = {"Creator": SIGNATURE, "Date": None} if form == "svg" else {"Creator": SIGNATURE}
        figure.savefig(content, format=form, dpi=130, metadata=metadata)
    return content.getvalue()


def save_figure(figure: Figure, path: Path) -> None:
    if (form := path.suffix[1:].lower()) not in _FORMATS:
        raise InputError(f"{path}: a picture's suffix is one of {', '.join(_FORMATS)}.")
    write_output(path, rendered(figure, form))
