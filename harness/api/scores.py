"""Scoring and comparing predictions, ours or anybody's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from harness.common.class_names import meaning
from harness.common.errors import InputError, bullet_list, unknown
from harness.results.lookup import Which, find_pair, find_row
from harness.results.tables import read_results
from harness.scoring import metrics
from harness.scoring.foreign import Expected, read_predictions
from harness.scoring.paired import Difference, paired_difference
from harness.scoring.predictions import Predictions
from harness.scoring.scores import Scores
from harness.scoring.scores import score as score_predictions

METRICS = ("balanced_accuracy", "accuracy")


@dataclass(frozen=True)
class Comparison:
    names: list[str]
    scores: list[float]
    difference: Difference
    n_test: int
    groups: int
    table: str
    """The leaderboard table that the stored results stand in, if any."""


def score(
    predictions: str | Path,
    dataset: str | Path | None = None,
    *,
    say: Callable[[str], None] = lambda note: None,
    **options: Any,
) -> Scores:
    """Metrics with intervals. With `dataset`, the rows must be exactly its split's test images.

    The options are the fields of `Experiment`. `say` is told of columns that are not used.
    """
    expected = None
    if dataset:
        from harness.api.datasets import split

        rows = split(dataset, **options)
        images = {
            row["path"]: (row["label"], row["group"]) for row in rows if row["split"] == "test"
        }
        expected = Expected(sorted({row["label"] for row in rows}, key=str.casefold), images)
    return score_predictions(read_predictions(Path(predictions), expected, say))


def compare(
    a: str | Path,
    b: str | Path,
    which: Which | None = None,
    *,
    metric: str = "balanced_accuracy",
    out: str | Path = ".",
    say: Callable[[str], None] = lambda note: None,
) -> Comparison:
    """`a` less `b` on the same test images. Each is a method or a CSV file of predictions."""
    if metric not in METRICS:
        raise unknown("metric", metric, METRICS)
    methods = [
        str(n)
        for n in (a, b)
        if not (Path(n).is_file() or Path(n).suffix.lower() in (".csv", ".xlsx"))
    ]
    rows, tables = {}, []
    if methods:
        results, which = read_results(Path(out)), which or Which()
        if len(methods) == 2:
            found = list(find_pair(results, (str(a), str(b)), which))
        else:
            found = [find_row(results, methods[0], which)]
        rows, tables = dict(zip(methods, found, strict=True)), [results.table_of(r) for r in found]
    sides = [
        rows[str(n)].predictions if str(n) in rows else read_predictions(Path(n), say=say)
        for n in (a, b)
    ]
    names = [rows[str(name)].label if str(name) in rows else str(name) for name in (a, b)]
    table = " against ".join(dict.fromkeys(each.title for each in tables))
    first, second = _aligned(sides[0], sides[1], f"{a} and {b}")
    scores = [float(metrics.overall(side.confusion)[metric]) for side in (first, second)]
    difference = paired_difference(first, second, metric)
    return Comparison(names, scores, difference, len(first), len(set(first.groups)), table)


def _aligned(first: Predictions, second: Predictions, names: str) -> list[Predictions]:
    """Both in one order, with the same classes, and with the coarser of their groupings."""
    if not (all(first.paths) and all(second.paths)):
        raise InputError(f"To pair {names}, each needs a column 'path'.")
    sides = [side.where(np.argsort(side.paths, kind="stable")) for side in (first, second)]
    if sides[0].paths.tolist() != sides[1].paths.tolist():
        odd = sorted(set(first.paths) ^ set(second.paths)) or ["(some are repeated in one)"]
        raise InputError(
            f"{names} were not tested on the same images. Only one has:{bullet_list(odd, 5)}"
        )
    classes = list({meaning(name): name for side in sides[::-1] for name in side.classes}.values())
    groups = min((side.groups for side in sides), key=lambda each: len(set(each)))
    aligned = []
    for side in sides:
        place = np.array([[*map(meaning, classes)].index(meaning(name)) for name in side.classes])
        labels, predicted = place[side.labels], place[side.predicted]
        aligned.append(
            replace(
                side,
                classes=classes,
                labels=labels,
                predicted=predicted,
                groups=groups,
                probabilities=None,
            )
        )
    if (differ := aligned[0].labels != aligned[1].labels).any():
        raise InputError(
            f"{names} give different true labels "
            f"to:{bullet_list(aligned[0].paths[differ].tolist(), 5)}"
        )
    return aligned
