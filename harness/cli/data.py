"""The `data` commands."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import harness
from harness.cli import options as shared
from harness.cli.output import print_blocks, print_csv, print_json, say

app = typer.Typer(help="Download, check and split data sets.", no_args_is_help=True)


@app.command()
def get(
    dataset: shared.Dataset,
    skip_unreadable: shared.SkipUnreadable = False,
    label_from: shared.LabelFrom = "",
    patient_from: shared.PatientFrom = "",
    data_dir: shared.DataDir = None,
) -> None:
    """Download a data set, read every file, and compare its counts with the card's."""
    from harness.data.dataset import differences_from_card

    got = harness.get_data(
        dataset, data_dir, skip_unreadable, say, label_from=label_from, patient_from=patient_from
    )
    card = got.card
    agreed = ["The counts are the card's." if card.total else "Its card has no counts to compare."]
    say(f"{got.name}: {len(got.samples):,} images. Licence: {card.licence or 'not stated'}.")
    say(" ".join(differences_from_card(got.samples, card) or agreed))
    print(got.root)


@app.command()
def check(
    dataset: shared.Dataset,
    classes: shared.Classes = None,
    only: shared.Only = None,
    sheet: Annotated[
        Path | None,
        Option(help="The picture of duplicates.  [default: NAME-duplicates.png in --out]"),
    ] = None,
    json: shared.Json = False,
    label_from: shared.LabelFrom = "",
    patient_from: shared.PatientFrom = "",
    data_dir: shared.DataDir = None,
    out: Annotated[Path, Option(help="Where the picture of duplicates goes.")] = Path(),
) -> None:
    """Report counts, the cohort, duplicates, overlap, shortcuts and unusable files."""
    from harness.data.locations import locate
    from harness.storage.files import free_path
    from harness.views.data_report import describe_report

    sheet = sheet or free_path(out / f"{locate(dataset, data_dir).name}-duplicates.png")
    report = harness.check_data(
        dataset,
        data_dir,
        classes,
        sheet,
        label_from=label_from,
        patient_from=patient_from,
        only=only or (),
    )
    print_json(report) if json else print_blocks(describe_report(report))
    if report.duplicate_pairs:
        say(f"The least similar duplicates are drawn in {sheet}.")
    raise typer.Exit(1 if report.unusable else 0)


@app.command()
def split(
    context: typer.Context,
    dataset: shared.Dataset,
    protocol: shared.Protocol = "strict",
    classes: shared.Classes = None,
    only: shared.Only = None,
    folds: shared.Folds = 1,
    seed: shared.Seed = 0,
    method: Annotated[str | None, Option(help="Whose split, under a paper's protocol.")] = None,
    skip_unreadable: shared.SkipUnreadable = False,
    label_from: shared.LabelFrom = "",
    patient_from: shared.PatientFrom = "",
    data_dir: shared.DataDir = None,
) -> None:
    """Print the split as CSV: path, label, group, split."""
    rows = harness.split(**context.params)
    print_csv(list(rows[0]), rows)


@app.command()
def duplicates(
    dataset: shared.Dataset,
    other: Annotated[
        str | None, Argument(help="A second set to look in.", show_default=False)
    ] = None,
    sheet: Annotated[
        Path | None, Option(help="Draw the least similar pairs, aligned, in this PNG.")
    ] = None,
    skip_unreadable: shared.SkipUnreadable = False,
    data_dir: shared.DataDir = None,
) -> None:
    """Print pairs of copies as CSV: a, b, similarity."""
    pairs = harness.duplicates(dataset, other, data_dir, skip_unreadable, sheet)
    print_csv(("a", "b", "similarity"), pairs)


@app.command()
def overlap(
    a: Annotated[str, Argument(help="A list of images, a table, a folder or a card's name.")],
    b: Annotated[str, Argument(help="Another, such as the test list.")],
    json: shared.Json = False,
    patient_from: shared.PatientFrom = "",
    separate_ids: shared.SeparateIds = False,
    data_dir: shared.DataDir = None,
) -> None:
    """List the files, copies and patients that A and B share. The images need not be at hand."""
    from harness.views.overlap import describe_overlap

    report = harness.overlap(a, b, data_dir, patient_from=patient_from, separate_ids=separate_ids)
    print_json(report) if json else print_blocks(describe_overlap(report))
