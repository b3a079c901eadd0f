"""The leaderboard's pages: one with the answers, and one for each experiment."""

from collections.abc import Sequence

from harness.reported.claims import Claim
from harness.results.series import Series
from harness.results.tables import Results
from harness.views.overview import overview
from harness.views.tables import damaged_grid, experiment_grids
from harness.views.text import markdown

_WRITTEN_BY = "Written by `harness leaderboard` from the predictions in results/."


def render(results: Results, claims: Sequence[Claim], folder: str) -> tuple[str, dict[str, str]]:
    """The first page; and the others, by their names in `folder`, which lies beside it."""
    first = overview(results)
    blocks = ["# Leaderboard", _WRITTEN_BY]
    if first.answers:
        blocks[-1] += f" These answers are for {markdown(first.subject)}."
        blocks += [f"**{question}** {markdown(text)}" for question, text in first.answers]
    blocks += [grid.as_markdown(level=2) for grid in first.grids]
    pages = {f"{page_name(each)}.md": each for each in first.experiments}
    if pages:
        links = (f"- [{markdown(each.title)}]({folder}/{name})" for name, each in pages.items())
        blocks += ["## Each experiment's tables", "\n".join(links)]
    if results.damaged:
        blocks.append(damaged_grid(results).as_markdown(level=2))
    return _text(blocks), {name: _page(each, claims) for name, each in pages.items()}


def page_name(experiment: Series) -> str:
    """That of its folder of results."""
    return "-".join(experiment.tables[0].newest.usual_path.parts[-3:-1])


def _page(experiment: Series, claims: Sequence[Claim]) -> str:
    table = experiment.tables[0]
    about = (
        f"{_WRITTEN_BY} The data is {markdown(f'{table.data_name}: {table.shared.data.title}')}."
    )
    grids = (grid.as_markdown(level=2) for grid in experiment_grids(experiment, claims))
    return _text(["# Leaderboard", about, *grids])


def _text(blocks: Sequence[str]) -> str:
    return "\n\n".join(blocks) + "\n"
