"""The commands that use a fitted method."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import harness
from harness.cli import options as shared
from harness.cli.output import print_blocks, print_csv, print_json, say

app = typer.Typer()
Method = Annotated[str, Argument(help="A method that has a stored result.", show_default=False)]


@app.command()
@shared.naming_a_result
def predict(
    model: Annotated[str, Argument(help="A method with a stored result, or a saved folder.")],
    images: Annotated[list[Path], Argument(help="Image files, or folders of them.")],
    *,
    which: "harness.Which",
    device: shared.Device = "auto",
    json: shared.Json = False,
    out: shared.Out = Path(),
) -> None:
    """Print each image's probabilities as CSV. It is not a diagnosis."""
    from harness.api.models import NOT_A_DIAGNOSIS

    rows = harness.predict(model, images, which, device=device, out=out, say=say)
    print_json(rows) if json else print_csv(list(rows[0]), rows)
    say(NOT_A_DIAGNOSIS)


@app.command()
@shared.naming_a_result
def evaluate(
    model: Annotated[str, Argument(help="A method with a stored result, or a saved folder.")],
    data: shared.Dataset,
    by: shared.By = None,
    specificity: shared.Specificity = None,
    prevalence: shared.Prevalence = None,
    positive: shared.Positive = None,
    trained_on: Annotated[
        str | None, Option(metavar="DATA", help="A saved model's training data, if you have it.")
    ] = None,
    predictions: Annotated[
        Path | None, Option(help="Also write each image's answer to this new CSV file.")
    ] = None,
    *,
    which: "harness.Which",
    label_from: shared.LabelFrom = "",
    patient_from: shared.PatientFrom = "",
    separate_ids: shared.SeparateIds = False,
    skip_unreadable: shared.SkipUnreadable = False,
    device: shared.Device = "auto",
    json: shared.Json = False,
    data_dir: shared.DataDir = None,
    out: shared.Out = Path(),
) -> None:
    """Score a fitted model on a labelled set, without training and without what it has seen."""
    from harness.views.score_sheet import describe_scores

    scores = harness.evaluate(
        model,
        data,
        which,
        by=by,
        specificity=specificity,
        prevalence=prevalence,
        positive=positive,
        trained_on=trained_on,
        predictions=predictions,
        label_from=label_from,
        patient_from=patient_from,
        separate_ids=separate_ids,
        skip_unreadable=skip_unreadable,
        device=device,
        data_dir=data_dir,
        out=out,
        say=say,
    )
    print_json(scores.as_json()) if json else print_blocks(describe_scores(scores))


@app.command()
@shared.naming_a_result
def explain(
    method: Method,
    kind: Annotated[
        str, Option(help="auto, gradcam, cam, occlusion, layers or clusters.")
    ] = "auto",
    images: Annotated[int, Option(help="Test images over which the heat is measured.")] = 24,
    mask: Annotated[int | None, Option(help="Occlusion's square, in px.  [default: 20%]")] = None,
    stride: Annotated[int | None, Option(help="Its step, in px.  [default: 10%]")] = None,
    *,
    which: "harness.Which",
    device: shared.Device = "auto",
    data_dir: shared.DataDir = None,
    out: shared.Out = Path(),
) -> None:
    """Draw heat maps of right and wrong predictions, feature maps or clusters."""
    options: dict[str, Any] = {
        "kind": kind,
        "images": images,
        "mask": mask,
        "stride": stride,
        "device": device,
    }
    for each in harness.explain(method, which, data_dir=data_dir, out=out, **options):
        print(f"{each.path}\n  {each.finding}")


@app.command()
@shared.naming_a_result
def trials(
    method: Method, *, which: "harness.Which", json: shared.Json = False, out: shared.Out = Path()
) -> None:
    """Print every trial of a search, and plot its convergence and each setting."""
    from harness.views.searches import trials_grid

    stages, pictures = harness.trials(method, which, out=out)
    print_json(stages) if json else print_blocks(trials_grid(stage).as_text() for stage in stages)
    say("\n".join(f"Drew {path}" for path in pictures))


@app.command()
@shared.naming_a_result
def save(
    method: Method,
    folder: Annotated[Path, Argument(help="A new folder.", show_default=False)],
    *,
    which: "harness.Which",
    out: shared.Out = Path(),
) -> None:
    """Copy a fitted method out of the cache, to keep or share."""
    print(harness.save_model(method, folder, which, out=out))
