"""Scoring predictions, ours or anybody's."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from harness.api.stored_data import dataset_of, with_attributes
from harness.common.errors import InputError
from harness.experiment.experiment import Experiment
from harness.results.lookup import Which, look_up
from harness.results.rows import Row
from harness.results.store import VALIDATION, predictions_path
from harness.scoring.assessment import Assessment, Questions, assess
from harness.scoring.foreign import Expected, count_folds, read_predictions
from harness.scoring.paired import USUAL_FOLDS
from harness.scoring.predictions import Predictions
from harness.scoring.subgroups import has_column

Say = Callable[[str], None]


def score(
    predictions: str | Path,
    dataset: str | Path | None = None,
    *,
    validation: str | Path | None = None,
    out: str | Path = ".",
    say: Say = lambda note: None,
    **options: Any,
) -> Assessment:
    """Metrics with intervals, of a file of predictions or of a method's stored result.

    With `dataset`, a file's rows must be exactly its split's test images. The options are `by`,
    `specificity`, `prevalence`, `positive` and the fields of `Experiment`. `say` is told of
    columns that are not used.
    """
    questions = Questions.taken_from(options)
    options = {name: value for name, value in options.items() if value is not None}
    if validation and not questions.specificity:
        raise InputError("--validation is used only with --specificity, to fix its threshold.")
    if not is_file(predictions):
        named = {each.name: options[each.name] for each in fields(Which) if each.name in options}
        row, table = look_up(str(predictions), Which(dataset, **named), out)
        tested = of_row(row, questions.by, options.get("data_dir"))
        held = row.stored.read(VALIDATION) if VALIDATION in row.stored.contents else None
        held = held and held.where(np.isin(held.folds, tested.folds))
        title = f"{row.label}: {table.title}"
    else:
        path, held, title = Path(predictions), None, str(predictions)
        if dataset:
            tested = _on_split(path, dataset, options, say, questions.by)
        else:
            tested = read_predictions(path, say=say, by=questions.by)
        if (ours := predictions_path(path, VALIDATION)).is_file():
            validation = validation or ours
    if validation and questions.specificity:
        held = read_predictions(Path(validation))
    return msgspec.structs.replace(assess(tested, questions, held), title=title)


def is_file(name: str | Path) -> bool:
    """Whether it is meant as one, rather than as a method."""
    path = Path(name)
    is_path = isinstance(name, Path) or ("/" in name and ":" not in name)
    return is_path or path.is_file() or path.suffix.lower() in (".csv", ".tsv", ".txt", ".xlsx")


def of_row(row: Row, by: str | None, data_dir: str | Path | None) -> Predictions:
    """Results keep no patient's attributes, so a column that is asked for comes from the data."""
    if by is None or has_column(row.predictions, by):
        return row.predictions
    return with_attributes(row.predictions, dataset_of(row, data_dir))


def _on_split(
    path: Path, dataset: str | Path, options: Mapping[str, Any], say: Say, by: str | None
) -> Predictions:
    from harness.api.datasets import labelled
    from harness.experiment.planner import split_for

    experiment = Experiment.of("", dataset, **options)
    data = labelled(experiment)
    if "folds" not in options and experiment.rules.takes_folds:
        folds, rows = count_folds(path)
        tests_all = folds == 1 and rows > len(data.rows) / 2
        experiment = Experiment.of(
            "", dataset, **options, folds=USUAL_FOLDS if tests_all else folds
        )
    samples = data.dataset.samples
    tested = {
        samples[row].path: (row, number)
        for number, fold in enumerate(split_for(data, experiment, None).folds)
        for row in fold.test
    }
    images = {
        p: (data.classes[data.labels[row]], data.groups[row]) for p, (row, _) in tested.items()
    }
    found = with_attributes(
        read_predictions(path, Expected(data.classes, images), say, by), data.dataset
    )
    if experiment.rules.tests_sources:
        return replace(found, by_source=True, folds=np.array([tested[p][1] for p in found.paths]))
    _require_whole_groups(path, found)
    return found


def _require_whole_groups(path: Path, found: Predictions) -> None:
    first: dict[str, int] = {}
    for place, group in enumerate(found.groups.tolist()):
        if found.folds[other := first.setdefault(group, place)] != found.folds[place]:
            raise InputError(
                f"{path} has {found.paths[other]} and {found.paths[place]} in different folds, "
                "but they are one patient's or copies, so its folds are not this split's. "
                "`harness data split` prints those."
            )
