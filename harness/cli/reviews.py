"""The commands for reviewers."""

import select
import sys
from pathlib import Path
from typing import Annotated, Any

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
        str | None,
        Argument(
            metavar="[METHOD|FILE|-]", help="- reads a pasted table. By default, every paper."
        ),
    ] = None,
    claims: Annotated[
        str | None, Option(help='One sentence: "accuracy=98.3 sensitivity=96.7 total=120".')
    ] = None,
    counts: Annotated[
        str | None, Option(help="The test images of each class: covid=50,normal=150, or 50,150.")
    ] = None,
    total: Annotated[int | None, Option(help="The test images of all classes together.")] = None,
    details: Annotated[
        bool, Option("--details", help="Every row, reading and run, and questions for the authors.")
    ] = False,
    *,
    which: "harness.Which",
    timeout: Annotated[float, Option(help="Seconds for each row before it is undecided.")] = 5,
    json: shared.Json = False,
    data_dir: shared.DataDir = None,
    out: shared.Out = Path(),
) -> None:
    """Does a reported figure hold up? Arithmetic, procedure, shortcuts and transfer.

    With a table, --dataset holds it against that set, and --classes says how many it has.
    """
    from harness.auditor.printing import describe_audit

    text = None
    if subject == "-" or (subject is None and claims is None and _is_piped()):
        text = sys.stdin.buffer.read(2**23).decode("utf-8-sig", "replace")
        subject, text = None, text if text.strip() or subject else None
    sizes: dict[str, Any] = {"text": text, "claims": claims, "counts": counts, "total": total}
    audits = harness.audit(subject, which, **sizes, seconds=timeout, data_dir=data_dir, out=out)
    if json:
        distinct = {(v.model, v.source): v for each in audits for v in each.verdicts}
        return print_json(list(distinct.values()))
    return print_blocks(
        block for each in audits for block in describe_audit(each, details, len(audits) > 1)
    )


def _is_piped() -> bool:
    """Whether a table waits on standard input. A pipe that nobody writes to must not hang us."""
    if not sys.stdin or sys.stdin.isatty():
        return False
    if not (is_ready := bool(select.select([sys.stdin], [], [], 0.5)[0])):
        say("Nothing was piped in, so every paper is audited. `harness audit -` waits for a table.")
    return is_ready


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

    scores = harness.score(say=say, **{k: v for k, v in context.params.items() if k != "json"})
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

    found = harness.compare(a, b, which, metric=metric, out=out, say=say)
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
