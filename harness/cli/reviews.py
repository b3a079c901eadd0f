"""The commands for reviewers."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import harness
from harness.cli import options as shared
from harness.cli.output import print_blocks, print_json, say

app = typer.Typer()
Side = Annotated[str, Argument(help="A method, or a CSV file of predictions.", show_default=False)]


@app.command()
@shared.naming_a_result
def audit(
    subject: Annotated[
        str | None, Argument(metavar="[METHOD|TABLE.csv]", help="By default, every paper.")
    ] = None,
    *,
    which: "harness.Which",
    timeout: Annotated[float, Option(help="Seconds for each row before it is undecided.")] = 5,
    json: shared.Json = False,
    data_dir: shared.DataDir = None,
    out: shared.Out = Path(),
) -> None:
    """Does a reported figure hold up? Arithmetic, procedure, shortcuts and transfer.

    With a table, --dataset holds it against that set.
    """
    from harness.views.text import plain

    audits = harness.audit(subject, which, seconds=timeout, data_dir=data_dir, out=out)
    if json:
        distinct = {(v.model, v.source): v for each in audits for v in each.verdicts}
        return print_json(list(distinct.values()))
    blocks = []
    for each in audits:
        lines = [plain(f"Audit of {each.subject}")]
        for number, step in enumerate(each.steps, start=1):
            lines += [f"{number}. {step.title}", *(f"   - {plain(text)}" for text in step.findings)]
            if step.commands:
                lines += ["   - Not run yet:", *(f"     {plain(text)}" for text in step.commands)]
        if each.questions:
            lines += ["Questions for the authors", *(f"   - {text}" for text in each.questions)]
        blocks.append("\n".join(lines))
    return print_blocks(blocks)


@app.command()
def score(
    context: typer.Context,
    predictions: Annotated[Path, Argument(help="CSV: label, and predicted or p_CLASS columns.")],
    dataset: Annotated[
        str | None, Option(help="Check that the rows are exactly this set's test images.")
    ] = None,
    protocol: shared.Protocol = "strict",
    classes: shared.Classes = None,
    folds: shared.Folds = 1,
    seed: shared.Seed = 0,
    label_from: shared.LabelFrom = "",
    patient_from: shared.PatientFrom = "",
    json: shared.Json = False,
    skip_unreadable: shared.SkipUnreadable = False,
    data_dir: shared.DataDir = None,
) -> None:
    """Metrics with intervals, for predictions made elsewhere."""
    from harness.views.score_sheet import describe_scores

    scores = harness.score(**{k: v for k, v in context.params.items() if k != "json"})
    if json:
        return print_json(scores.as_json())
    return print_blocks(describe_scores(str(predictions), scores))


@app.command()
@shared.naming_a_result
def compare(
    a: Side,
    b: Side,
    metric: Annotated[str, Option(help="balanced_accuracy or accuracy.")] = "balanced_accuracy",
    *,
    which: "harness.Which",
    json: shared.Json = False,
    out: shared.Out = Path(),
) -> None:
    """The paired difference of A and B, with its interval."""
    from harness.views.text import p_value, percent, points

    found = harness.compare(a, b, which, metric=metric, out=out)
    if json:
        return print_json(found)
    difference, (first, second) = found.difference, map(percent, found.scores)
    assert difference.p_value is not None
    lines = [
        found.table,
        f"{metric.replace('_', ' ').capitalize()} on {found.n_test:,} images in {found.groups:,} "
        f"groups: {found.names[0]} {first}%, {found.names[1]} {second}%.",
        f"Difference: {points(difference.value, difference.interval)}, "
        f"{p_value(difference.p_value)}: {difference.verdict}.",
    ]
    return print_blocks(["\n".join(filter(None, lines))])


@app.command()
def verify(out: shared.Out = Path()) -> None:
    """Recompute every published number from its predictions, and fail on any mismatch."""
    verification = harness.verify(out)
    for problem in verification.problems:
        print(problem)
    if verification.problems:
        say(
            "Verification failed. If only leaderboard.md is stale, "
            "`harness leaderboard` rewrites it."
        )
        raise typer.Exit(1)
    print(
        f"All {verification.rows} results match their predictions, and leaderboard.md matches them."
    )
