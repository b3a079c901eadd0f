"""Numbers and tables as text. Whatever a user named stays text in each format."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tabulate import tabulate

if TYPE_CHECKING:
    from harness.scoring.scores import Metrics

NONE = "\N{EN DASH}"
METRIC_NAMES = {"balanced_accuracy": "Balanced accuracy", "accuracy": "Accuracy", "auc": "AUC"}
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {"≈": r"$\approx$", "†": r"\dag{}", NONE: "--"} | {c: f"\\{c}" for c in "&%$#_{}"}


@dataclass
class Grid:
    """A table with its title and the sentences around it."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    intro: str = ""
    notes: list[str] = field(default_factory=list)
    left: Sequence[int] = (0,)
    """The columns of words; the others hold numbers."""
    conclusion: str = ""

    def as_markdown(self, level: int = 3) -> str:
        rows = [[markdown(cell) for cell in row] for row in self.rows]
        blocks = [
            f"{'#' * level} {markdown(self.title)}",
            markdown(self.intro),
            self._tabulate(rows, [markdown(header) for header in self.headers], "pipe"),
            "\n".join(f"- {markdown(note)}" for note in self.notes),
            markdown(self.conclusion),
        ]
        return "\n\n".join(filter(None, blocks))

    def as_text(self) -> str:
        rows = [[plain(cell) for cell in row] for row in self.rows]
        headers = [plain(header) for header in self.headers]
        if len(headers) > 6:
            headers = ["\n".join(header.rsplit(" ", 1)) for header in headers]
        blocks = [
            "\n".join(filter(None, map(plain, (self.title, self.intro)))),
            self._tabulate(rows, headers, "simple"),
            "\n".join(f"- {plain(note)}" for note in self.notes),
            plain(self.conclusion),
        ]
        return "\n\n".join(filter(None, blocks))

    def as_latex(self) -> str:
        """For the booktabs package."""
        caption = " ".join([f"{self.title}.", self.intro, *self.notes, self.conclusion]).strip()
        lines = [r"\begin{table}", rf"\caption{{{latex(caption)}}}", *self._tabular()]
        return "\n".join([*lines, r"\end{table}"])

    def as_fitted_latex(self, label: str) -> str:
        """No wider than the text, with its notes below it. It needs graphicx too."""
        notes = latex(" ".join(filter(None, [self.intro, self.conclusion, *self.notes])))
        lines = [
            r"\begin{table}[htbp]",
            rf"\caption{{{latex(self.title)}.}}",
            rf"\label{{{label}}}",
        ]
        lines.append(r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%")
        lines += [*self._tabular(), "}", rf"\par\smallskip{{\footnotesize {notes}\par}}"]
        return "\n".join([*lines, r"\end{table}", ""])

    def _tabular(self) -> list[str]:
        columns = "".join("l" if i in self.left else "r" for i in range(len(self.headers)))
        header, *rows = (" & ".join(map(latex, row)) + r" \\" for row in (self.headers, *self.rows))
        lines = [r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
        return [rf"\begin{{tabular}}{{{columns}}}", *lines, r"\end{tabular}"]

    def _tabulate(self, rows: list[list[str]], headers: list[str], style: str) -> str:
        align = ["left" if index in self.left else "right" for index in range(len(headers))]
        return tabulate(rows, headers, style, disable_numparse=True, colalign=align) if rows else ""


def plain(text: str) -> str:
    """One line, without control characters."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e]+", " ", text)


def markdown(text: str) -> str:
    escaped = re.sub(r"[\\`*_\[\]|~$#@]|(?<=www)\.|:(?=//)", r"\\\g<0>", plain(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in plain(text))


def percent(value: float | None) -> str:
    return NONE if value is None else f"{100 * value:z.1f}"


def measured(metrics: "Metrics", name: str) -> str:
    """One metric, with its interval if it has one."""
    if name in metrics.intervals:
        low, high = map(percent, metrics.intervals[name])
        return f"{percent(metrics[name])} ({low}{NONE}{high})"
    return percent(metrics.values.get(name))


def points(value: float, interval: Sequence[float]) -> str:
    """A difference of two fractions, with its interval."""
    return f"{100 * value:+.1f} points ({100 * interval[0]:+.1f} to {100 * interval[1]:+.1f})"


def in_words(names: Sequence[str], most: int = 6) -> str:
    """As a list in a sentence."""
    shown = [*names[: most - 1], f"{len(names) - most + 1} others"] if len(names) > most else names
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def p_value(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


def duration(seconds: float) -> str:
    for unit, size in (("h", 3600), ("min", 60)):
        if seconds >= 1.5 * size:
            return f"{seconds / size:.1f} {unit}"
    if seconds < 0.00005:
        return "<0.1 ms"
    value, unit = (seconds, "s") if seconds >= 0.9995 else (1000 * seconds, "ms")
    return f"{value:.0f} {unit}" if value >= 9.95 else f"{value:.1f} {unit}"


def byte_size(count: float) -> str:
    unit, size = next(
        (pair for pair in (("GB", 1e9), ("MB", 1e6)) if count >= pair[1]), ("kB", 1e3)
    )
    return f"{count / size:.0f} {unit}" if count / size >= 9.95 else f"{count / size:.1f} {unit}"
