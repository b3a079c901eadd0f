"""Options that several commands share."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import harness
from harness.common.errors import InputError

_DATASET = "A card's name, a folder of images, or a table that lists them."

Dataset = Annotated[str, Argument(help=_DATASET, show_default=False)]
DatasetOption = Annotated[str | None, Option(help=_DATASET, show_default=False)]
DataDir = Annotated[
    Path | None, Option(help="Holds one folder per data set.  [default: HARNESS_DATA]")
]
Out = Annotated[Path, Option(help="Holds results/ and leaderboard.md.")]
Protocol = Annotated[str, Option(help="strict, by-source, official, paper or paper-grouped.")]
Classes = Annotated[
    int | None,
    Option(help="2: COVID-19 and normal. 3: with pneumonia. 4: bacterial and viral apart."),
]
Folds = Annotated[int, Option(help="Cross-validate: every image is tested once.")]
Only = Annotated[str | None, Option(metavar="A,B", help="Keep only these classes.")]
Seed = Annotated[int, Option(help="Decides the split and the training.")]
SkipUnreadable = Annotated[
    bool, Option("--skip-unreadable", help="Go on without missing or unreadable files, and say so.")
]
LabelFrom = Annotated[
    str,
    Option(
        metavar="NAME",
        help="The column of classes, one finding of many, or folder:N.",
        show_default=False,
    ),
]
PatientFrom = Annotated[
    str,
    Option(
        metavar="NAME", help="The column of patient ids, folder:N, or none.", show_default=False
    ),
]
SeparateIds = Annotated[
    bool, Option("--separate-ids", help="Equal patient ids in two data sets are different people.")
]
By = Annotated[
    str | None, Option(metavar="COLUMN", help="The same figures for each subgroup, such as by sex.")
]
Specificity = Annotated[
    str | None,
    Option(metavar="SHARE", help="Sensitivity at this specificity, fixed on validation images."),
]
Prevalence = Annotated[str | None, Option(metavar="SHARE", help="PPV and NPV at this prevalence.")]
Positive = Annotated[
    str | None, Option(metavar="CLASS", help="The disease, for those two.  [default: COVID-19]")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]

_NARROWING = {
    "dataset": Annotated[str | None, Option(help="The result on this data set.")],
    "protocol": Annotated[str | None, Option(help="The result under this protocol.")],
    "budget": Annotated[str | None, Option(help="The result with this budget.")],
    "classes": Annotated[int | None, Option(help="The result with this many classes.")],
    "seed": Annotated[int | None, Option(help="The result with this seed.")],
    "folds": Annotated[int | None, Option(help="The result with this many folds.")],
    "only": Annotated[str | None, Option(metavar="A,B", help="The result on only these classes.")],
    "region": Annotated[str | None, Option(help="The result on this region.")],
    "published": Annotated[bool | None, Option("--published", help="The result of --published.")],
    "settings": Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="The result of this --set.")
    ],
}


def naming_a_result(command: Callable[..., None]) -> Callable[..., None]:
    """Shows a command's parameter `which` as the options that narrow down a result."""
    options = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in _NARROWING.items()
    ]
    parameters = [
        each
        for own in signature(command).parameters.values()
        for each in (options if own.name == "which" else [own])
    ]

    @wraps(command)
    def with_options(**given: Any) -> None:
        from harness.experiment.overrides import parse_settings

        chosen = {name: value for name in _NARROWING if (value := given.pop(name)) is not None}
        chosen["settings"] = parse_settings(chosen.get("settings", []))
        command(which=harness.Which(**chosen), **given)

    with_options.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_options


def names(text: str | None) -> list[str]:
    return [name.strip() for name in (text or "").split(",") if name.strip()]


def seeds(text: str) -> list[int]:
    try:
        return [int(seed) for seed in names(text)]
    except ValueError:
        raise InputError(f"--seed takes whole numbers with commas between, not '{text}'.") from None
