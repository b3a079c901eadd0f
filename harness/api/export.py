"""What a paper needs, as files: tables, figures, a methods paragraph and references."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from matplotlib.figure import Figure

from harness.api.leaderboard import built_in_claims
from harness.api.stored_data import dataset_of, with_attributes
from harness.common.errors import InputError, unknown
from harness.experiment.experiment import listed
from harness.results.lookup import Which
from harness.results.rows import Row
from harness.results.series import Series, experiments_in
from harness.results.store import slug
from harness.results.tables import read_results
from harness.storage.csv_files import write_table
from harness.storage.files import write_atomically
from harness.views import methods_text
from harness.views.cohort import cohort_grid
from harness.views.figures import rendered
from harness.views.formats import as_csv
from harness.views.leaderboard import page_name
from harness.views.overview import own_suites
from harness.views.references import FILE, References
from harness.views.scores import interval_plot, method_plot
from harness.views.standings import suite_grids
from harness.views.tables import experiment_grids
from harness.views.text import Grid, in_words, latex, markdown

DRAWN = 3
"""The best rows of an experiment that get figures of their own, unless some are named."""
_PREAMBLE = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,graphicx}
\begin{document}
"""
_ENDING = r"""\bibliographystyle{unsrt}
\bibliography{references}
\end{document}
"""
_GUIDE = """# Files for a paper

`paper.tex` shows everything together: run `pdflatex paper`, `bibtex paper`, and `pdflatex paper`
twice more. `references.bib` has all that the methods paragraphs cite.

Each experiment has a folder. In it, `methods.tex` and `methods.md` hold the methods paragraph. The
cohort and the other tables come as LaTeX and as CSV, and `results.csv` has every score as a plain
number. The figures come as PDF and as SVG.
"""


def export(
    folder: str | Path,
    *,
    dataset: str | Path | None = None,
    method: str | Sequence[str] | None = None,
    data_dir: str | Path | None = None,
    out: str | Path = ".",
    say: Callable[[str], None] = lambda message: None,
) -> list[Path]:
    """Write the files for the results in `out`, or else for ours, and return their paths.

    `method` names the rows whose curves and confusion matrices are drawn.
    """
    folder, results, which = Path(folder), read_results(Path(out)), Which(dataset=dataset)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(
            f"{folder} is not an empty folder, and may hold your edits. Name a new one."
        )
    results.rows(with_shipped=not results.rows())  # Gives the rows their ranks.
    every = [each for each in experiments_in(results.own_tables) if each.tables[0].scored]
    if not every:
        raise InputError(
            f"There are no results in {results.out / 'results'}. `harness run` makes them."
        )
    if not (experiments := [each for each in every if which.matches(each.tables[0].scored[0])]):
        raise unknown("data set", str(dataset), {each.tables[0].data_name for each in every})
    names = listed(method)
    known = {
        n for e in experiments for r in e.tables[0].scored for n in (r.label, r.experiment.method)
    }
    for name in sorted(set(names) - known):
        raise unknown("result", name, known)

    paper = _Paper(results.out, data_dir)
    for suite in own_suites(results) if dataset is None else []:
        paper.add_table(
            f"suite-{slug(suite.record.name)}-{suite.record.budget}", next(suite_grids(suite))
        )
    for experiment in experiments:
        say(f"Drawing {experiment.title}")
        paper.add_experiment(experiment, names)
    if lacking := paper.lacking:
        say(lacking)
    files = paper.finished()
    for name, content in files.items():
        write_atomically(folder / name, content.encode() if isinstance(content, str) else content)
    return [folder / name for name in files]


@dataclass
class _Paper:
    out: Path
    data_dir: str | Path | None
    files: dict[str, str | bytes] = field(default_factory=dict)
    body: list[str] = field(default_factory=list)
    """The lines of paper.tex."""
    contents: list[str] = field(default_factory=list)
    references: References = field(default_factory=References)

    @property
    def lacking(self) -> str:
        names = list(self.references.lacking)
        return f"There is no reference for {in_words(names, 100)}. Add your own." if names else ""

    def add_experiment(self, experiment: Series, drawn: Sequence[str]) -> None:
        name, first = page_name(experiment), experiment.tables[0]
        self.contents.append(f"- `{name}/`: {markdown(experiment.title)}")
        self.body += [r"\clearpage", rf"\section*{{{latex(experiment.title)}}}"]
        paragraph = methods_text.paragraph(experiment, self.references)
        self.files[f"{name}/methods.md"] = methods_text.as_markdown(paragraph) + "\n"
        self._input(f"{name}/methods", methods_text.as_latex(paragraph) + "\n")
        if first.is_ranked:  # Otherwise each row was tested on other images.
            self.add_table(f"{name}/cohort", self._cohort(experiment.title, first.scored[0]))
        for number, grid in enumerate(experiment_grids(experiment, built_in_claims()), start=1):
            self.add_table(f"{name}/table-{number}", grid)
        rows = [row for table in experiment.tables for row in (*table.scored, *table.failed)]
        self.files[f"{name}/results.csv"] = as_csv(rows, self.out)
        if experiment.ranking:
            caption = f"Scores with 95% intervals: {experiment.title}."
            self._add_figure(f"{name}/scores", interval_plot(experiment), caption)
        named = [row for row in first.scored if {row.label, row.experiment.method} & set(drawn)]
        for row in named if drawn else sorted(first.scored, key=lambda r: not r.is_method)[:DRAWN]:
            caption = f"{row.label} on the test images: {first.title}."
            self._add_figure(f"{name}/curves-{slug(row.label)}", method_plot(row), caption)

    def add_table(self, name: str, grid: Grid) -> None:
        self.files[f"{name}.csv"] = write_table(grid.headers, grid.rows)
        self._input(name, grid.as_fitted_latex(f"tab:{name}"))

    def finished(self) -> dict[str, str | bytes]:
        guide = [_GUIDE, "\n".join(self.contents) + "\n", markdown(self.lacking)]
        return self.files | {
            FILE: self.references.as_bibtex(),
            "paper.tex": _PREAMBLE + "\n".join([*self.body, r"\clearpage", _ENDING]),
            "README.md": "\n".join(guide).strip() + "\n",
        }

    def _input(self, name: str, text: str) -> None:
        self.files[f"{name}.tex"] = text
        self.body.append(rf"\input{{{name}}}")

    def _add_figure(self, name: str, figure: Figure, caption: str) -> None:
        self.files |= {f"{name}.{form}": rendered(figure, form) for form in ("pdf", "svg")}
        picture = (
            rf"\includegraphics[width=\linewidth,height=.8\textheight,keepaspectratio]{{{name}}}"
        )
        self.body.append(
            rf"\begin{{figure}}[htbp]{picture}\caption{{{latex(caption)}}}\end{{figure}}"
        )

    def _cohort(self, title: str, row: Row) -> Grid:
        tested, lacking = row.predictions, ""
        try:
            tested = with_attributes(tested, dataset_of(row, self.data_dir))
        except InputError:
            lacking = "Age, sex and view are left out, since these images are not on this machine."
        return cohort_grid(title, row, tested, lacking)
