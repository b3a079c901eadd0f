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
@shared.naming_a_result
def score(
    predictions: Annotated[
        str, Argument(help="A method, or a CSV file: label, and predicted or p_CLASS columns.")
    ],
    by: shared.By = None,
    specificity: shared.Specificity = None,
    validation: Annotated[
        Path | None, Option(help="The same model's predictions on its validation images.")
    ] = None,
    prevalence: shared.Prevalence = None,
    positive: shared.Positive = None,
    *,
    which: "harness.Which",
    label_from: shared.LabelFrom = "",
    patient_from: shared.PatientFrom = "",
    json: shared.Json = False,
    skip_unreadable: shared.SkipUnreadable = False,
    data_dir: shared.DataDir = None,
    out: shared.Out = Path(),
) -> None:
    """Metrics with intervals, for a stored result or for predictions made elsewhere.

    With a file, --dataset checks that its rows are exactly the test images of that split.
    """
    from harness.views.score_sheet import describe_scores

    scores = harness.score(
        predictions,
        **vars(which),
        by=by,
        specificity=specificity,
        validation=validation,
        prevalence=prevalence,
        positive=positive,
        label_from=label_from,
        patient_from=patient_from,
        skip_unreadable=skip_unreadable,
        data_dir=data_dir,
        out=out,
        say=say,
    )
    print_json(scores.as_json()) if json else print_blocks(describe_scores(scores))


@app.command()
@shared.naming_a_result
def compare(
    a: Side,
    b: Side,
    metric: Annotated[
        str | None,
        Option(help="balanced_accuracy, accuracy or auc.  [default: the one that ranks]"),
    ] = None,
    by: shared.By = None,
    *,
    which: "harness.Which",
    json: shared.Json = False,
    data_dir: shared.DataDir = None,
    out: shared.Out = Path(),
) -> None:
    """Whether A and B differ, over all the folds and seeds that both have."""
    from harness.views.comparison import describe_comparison

    found = harness.compare(a, b, which, metric=metric, by=by, data_dir=data_dir, out=out, say=say)
    print_json(found) if json else print_blocks(describe_comparison(found, by))


@app.command()
def verify(out: shared.Out = Path()) -> None:
    """Recompute every published number from its predictions, and fail on any mismatch."""
    verification = harness.verify(out)
    for problem in verification.problems:
        print(problem)
    if verification.problems:
        say(
            "Verification failed. If only the leaderboard is stale, "
            "`harness leaderboard` rewrites it."
        )
        raise typer.Exit(1)
    print(f"All {verification.rows} results match their predictions, as does the leaderboard.")
