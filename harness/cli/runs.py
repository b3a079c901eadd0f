"""The commands that make and show results."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import harness
from harness.cli import options as shared
from harness.cli.output import print_blocks, print_json, say
from harness.common.errors import unknown

app = typer.Typer()


@app.command()
def run(
    context: typer.Context,
    method: Annotated[str | None, Option(help="'all', or names with commas between.")] = None,
    dataset: shared.DatasetOption = None,
    suite: Annotated[
        str | None,
        Option(metavar="NAME|FILE", help="In place of --dataset: chest, or your own TOML file."),
    ] = None,
    budget: Annotated[str, Option(help="smoke, quick, standard or paper.")] = "quick",
    protocol: shared.Protocol = "strict",
    classes: shared.Classes = None,
    only: shared.Only = None,
    region: Annotated[str, Option(help="Of each image: whole, lungs or no-lungs.")] = "whole",
    folds: Annotated[
        int | None,
        Option(help="Cross-validate.  [default: 5 if the rarest class is small, and else 1]"),
    ] = None,
    seed: Annotated[str, Option(help="Decides the split and the training. Several: 0,1,2.")] = "0",
    published: Annotated[
        bool, Option("--published", help="The paper's settings, no search.")
    ] = False,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Fix a setting, or a count of the budget."),
    ] = None,
    external: Annotated[str | None, Option(help="Also score on these data sets: A,B.")] = None,
    device: shared.Device = "auto",
    workers: Annotated[
        int | None,
        Option(help="Fits side by side.  [default: one on each GPU, or as the CPU allows]"),
    ] = None,
    precision: Annotated[str, Option(help="Of training: auto, float32 or bfloat16.")] = "auto",
    plain: Annotated[bool, Option("--plain", help="Turn off every speed-up.")] = False,
    timeout: Annotated[float | None, Option(help="The most seconds for each method.")] = None,
    cluster: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler.")] = None,
    trial_batch: Annotated[int, Option(help="Trials that a search proposes at once.")] = 1,
    refit: Annotated[
        bool, Option("--refit", help="Fit stored results' models again if the cache lacks them.")
    ] = False,
    label_from: shared.LabelFrom = "",
    patient_from: shared.PatientFrom = "",
    separate_ids: shared.SeparateIds = False,
    skip_unreadable: shared.SkipUnreadable = False,
    data_dir: shared.DataDir = None,
    out: shared.Out = Path(),
) -> None:
    """Search, fit and test methods, and write results/ and leaderboard.md."""
    from harness.cli.progress import TerminalProgress
    from harness.experiment.overrides import parse_settings
    from harness.results.tables import across_seeds
    from harness.views.standings import series_grid, suite_grids
    from harness.views.tables import comparison_grid, table_grid

    parsed = {"seed": shared.seeds(seed), "settings": parse_settings(settings or [])}
    # Only what was typed, so that a suite's own options are not replaced by defaults.
    options: dict[str, Any] = {
        name: parsed.get(name, value)
        for name, value in context.params.items()
        if (source := context.get_parameter_source(name)) and source.name != "DEFAULT"
    }
    with closing(TerminalProgress()) as progress:
        outcome = harness.run(progress=progress, **options)
    grids = [table_grid(table) for table in outcome.tables]
    if external:
        grids += filter(None, (comparison_grid(table, []) for table in outcome.tables))
    grids += map(series_grid, across_seeds(outcome.tables))
    if outcome.suite and outcome.suite.standings:
        say(f"{out / 'leaderboard.md'} has the answers, and leads to each experiment's tables.")
        grids = list(suite_grids(outcome.suite))
    print_blocks(grid.as_text() for grid in grids)
    raise typer.Exit(1 if outcome.failed else 0)


@app.command(name="list")
def list_(
    kind: Annotated[str | None, Argument(metavar="[methods|datasets]", show_default=False)] = None,
    json: shared.Json = False,
    data_dir: shared.DataDir = None,
) -> None:
    """List the methods and the data sets."""
    if kind not in (None, "methods", "datasets"):
        raise unknown("list", str(kind), ("methods", "datasets"))
    methods = harness.list_methods() if kind != "datasets" else []
    datasets = harness.list_datasets(data_dir) if kind != "methods" else []
    if json:
        return print_json(methods + datasets)
    from harness.views.text import Grid

    method_rows = [
        [m["name"], "all" if m["in_all"] else m["origin"].replace("built-in", "on request"),
         f"Broken: {m['problem']}" if m["problem"] else m["summary"]]
        for m in methods
    ]  # fmt: skip
    data_rows = [[d["name"], "yes" if d["present"] else "no", d["summary"]] for d in datasets]
    grids = [
        Grid("", ["Method", "Set", "What it is"], method_rows, left=range(3)),
        Grid("", ["Data set", "Here", "What it is"], data_rows, left=range(3)),
    ]
    return print_blocks(grid.as_text() for grid in grids)


@app.command()
def leaderboard(
    json: shared.Json = False,
    format_: Annotated[str, Option("--format", help="text, markdown, csv or latex.")] = "text",
    with_published: Annotated[
        bool, Option("--with-published", help="Also print the results that ship in the package.")
    ] = False,
    plot: Annotated[
        Path | None, Option(help="Also plot the main table in this PNG or SVG file.")
    ] = None,
    out: shared.Out = Path(),
) -> None:
    """Rebuild leaderboard.md from results/, and print it."""
    from harness.api.leaderboard import built_in_claims, write_leaderboard
    from harness.views.formats import formatted

    results = write_leaderboard(out, say)
    for path, reason in results.damaged.items():
        say(f"{path}: {reason}. Run it again.")
    if not results.rows():
        say(f"There are no results in {out / 'results'} yet. `harness run` makes them.")
    if plot:
        from harness.views.figures import save_figure
        from harness.views.scores import headline_plot

        save_figure(headline_plot(results), plot)
    if json:
        print_json([row.as_json(out) for row in results.rows(with_published)])
    else:
        blocks = formatted(
            results, built_in_claims(), format_, with_published or not results.rows()
        )
        print_blocks(blocks) if format_ == "text" else print("\n\n".join(blocks))
    raise typer.Exit(1 if results.damaged else 0)


@app.command()
def report(
    output: Annotated[
        Path | None, Option(help="The page.  [default: report.html in --out]")
    ] = None,
    data_dir: shared.DataDir = None,
    out: shared.Out = Path(),
) -> None:
    """Write one HTML page with tables, plots, heat maps and the audit."""
    print(harness.report(out, output, data_dir, say))


@app.command()
def export(
    folder: Annotated[Path, Argument(help="A new or empty folder.")],
    dataset: Annotated[str | None, Option(help="Only the results on this data set.")] = None,
    method: Annotated[
        str | None, Option(help="Draw these rows' curves and matrices: A,B.  [default: the best 3]")
    ] = None,
    data_dir: shared.DataDir = None,
    out: shared.Out = Path(),
) -> None:
    """Write tables, figures, a methods paragraph and references for a paper."""
    files = harness.export(
        folder, dataset=dataset, method=method, data_dir=data_dir, out=out, say=say
    )
    print(f"Wrote {len(files)} files. Start with {folder / 'README.md'}.")


@app.command()
def cache(
    prune: Annotated[
        bool, Option("--prune", help="Delete entries, saved models included.")
    ] = False,
    unused_for: Annotated[
        float, Option(metavar="DAYS", min=0, help="Prune only what is unused for so long.")
    ] = 30,
) -> None:
    """Show the size of the cache, or prune it."""
    from harness.storage.folders import cache_dir
    from harness.views.text import Grid, byte_size

    if prune:
        say(f"Freed {byte_size(harness.prune_cache(unused_for))}, unused for {unused_for:g} days.")
    usage = harness.cache_usage()
    usage["total"] = (sum(n for n, _ in usage.values()), sum(size for _, size in usage.values()))
    rows = [[kind, f"{count:,}", byte_size(size)] for kind, (count, size) in usage.items()]
    print_blocks([Grid(str(cache_dir()), ["Kind", "Entries", "Size"], rows).as_text()])
