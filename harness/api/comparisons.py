"""Comparing two methods, or two files of predictions, on the same test images."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from harness.api.scores import is_file, of_row
from harness.common.class_names import meaning
from harness.common.errors import InputError, bullet_list, unknown
from harness.results.lookup import Which, find_pair, find_row, with_other_seeds
from harness.results.rows import Row
from harness.results.tables import read_results
from harness.scoring.comparison import Comparison
from harness.scoring.foreign import read_predictions
from harness.scoring.influence import METRICS, influences
from harness.scoring.paired import paired_difference
from harness.scoring.predictions import Predictions
from harness.scoring.subgroups import subgroups

Pair = tuple[Predictions, Predictions]


def compare(
    a: str | Path,
    b: str | Path,
    which: Which | None = None,
    *,
    metric: str | None = None,
    by: str | None = None,
    data_dir: str | Path | None = None,
    out: str | Path = ".",
    say: Callable[[str], None] = lambda note: None,
) -> Comparison:
    """`a` less `b` on the same test images. Each is a method or a CSV file of predictions.

    Two methods are compared over all the seeds that both have, unless `which` names one.
    """
    if metric not in (*METRICS, None):
        raise unknown("metric", str(metric), METRICS)
    by_seed, table = _sides(a, b, which or Which(), Path(out))
    rows = [side for side in by_seed[0] if isinstance(side, Row)]
    names = [side.label if isinstance(side, Row) else str(side) for side in by_seed[0]]

    def read(side: Row | Path) -> Predictions:
        if isinstance(side, Row):
            return of_row(side, by, data_dir)
        return read_predictions(side, say=say, by=by)

    pairs = [_aligned(read(one), read(other), f"{a} and {b}", say) for one, other in by_seed]
    first = pairs[0][0]
    metric = metric or ("auc" if first.by_source else "balanced_accuracy")
    for name, side in zip(names, pairs[0], strict=True):
        if metric == "auc" and side.probabilities is None:
            raise InputError(f"An AUC needs a probability of each class, which {name} lacks.")
    can_add_folds = not first.folds.any() and all(row.experiment.rules.takes_folds for row in rows)
    if (whole := _compared(names, pairs, metric, can_add_folds)) is None:
        raise InputError("An AUC needs test images of two classes.")
    parted = subgroups([one for one, _ in pairs], by) if by else {}
    parts = {
        name: _compared(
            names,
            [(x.where(own), y.where(own)) for (x, y), own in zip(pairs, places, strict=True)],
            metric,
        )
        for name, places in parted.items()
    }
    hospitals = [str(part.sources[0]) for part in first.hospitals if first.by_source]
    return replace(whole, table=table, hospitals=hospitals, subgroups=parts)


def _sides(
    a: str | Path, b: str | Path, which: Which, out: Path
) -> tuple[Sequence[Sequence[Row | Path]], str]:
    """Both sides for each seed, and the titles of their tables."""
    if is_file(a) and is_file(b):
        return [(Path(a), Path(b))], ""
    results = read_results(out)
    by_seed: Sequence[Sequence[Row | Path]]
    if is_file(a) or is_file(b):
        by_seed = [[Path(n) if is_file(n) else find_row(results, str(n), which) for n in (a, b)]]
    else:
        pair = find_pair(results, (str(a), str(b)), which)
        by_seed = with_other_seeds(results, pair) if which.seed is None else [pair]
    titles = (results.table_of(side).title for side in by_seed[0] if isinstance(side, Row))
    return by_seed, " against ".join(dict.fromkeys(titles))


def _compared(
    names: list[str], pairs: Sequence[Pair], metric: str, can_add_folds: bool = False
) -> Comparison | None:
    pairs = [pair for pair in pairs if len(pair[0]) and (metric != "auc" or pair[0].hospitals)]
    if not pairs:
        return None
    scores = [
        fmean(each.value for side in sides for each in influences(side, metric))
        for sides in zip(*pairs, strict=True)
    ]
    images = (
        len({path for one, _ in pairs for path in one.paths}) if pairs[1:] else len(pairs[0][0])
    )
    groups = len({group for one, _ in pairs for group in one.groups.tolist()})
    return Comparison(
        names, scores, paired_difference(pairs, metric, can_add_folds), images, groups
    )


def _aligned(
    first: Predictions, second: Predictions, names: str, say: Callable[[str], None]
) -> Pair:
    """Both in one order, with the same classes and folds, and the coarser of their groupings."""
    if not (all(first.paths) and all(second.paths)):
        raise InputError(f"To pair {names}, each needs a column 'path'.")
    one, other = (s.where(np.lexsort((s.folds, s.paths.astype(str)))) for s in (first, second))
    if one.paths.tolist() != other.paths.tolist():
        odd = sorted(set(first.paths) ^ set(second.paths)) or ["(some are repeated in one)"]
        raise InputError(
            f"{names} were not tested on the same images. Only one has:{bullet_list(odd, 5)}"
        )
    classes = list({meaning(name): name for side in (other, one) for name in side.classes}.values())
    folds, by_source = one.folds, one.by_source or other.by_source
    crossed = set(zip(one.folds.tolist(), other.folds.tolist(), strict=True))
    if not by_source and not len(crossed) == len(set(one.folds)) == len(set(other.folds)):
        say(f"{names} do not name the same folds, so each counts as one fitted model.")
        folds = np.zeros_like(folds)
    shared: dict[str, Any] = {
        "classes": classes,
        "groups": min(one.groups, other.groups, key=lambda groups: len(set(groups))),
        "folds": next((side.folds for side in (one, other) if side.by_source), folds),
        "by_source": by_source,
        "sources": one.sources if any(one.sources) else other.sources,
        "attributes": other.attributes | one.attributes,
    }
    one, other = (replace(_with_classes(side, classes), **shared) for side in (one, other))
    if (differ := one.labels != other.labels).any():
        listed = bullet_list(one.paths[differ].tolist(), 5)
        raise InputError(f"{names} give different true labels to:{listed}")
    return one, other


def _with_classes(side: Predictions, classes: list[str]) -> Predictions:
    place = np.array([[*map(meaning, classes)].index(meaning(name)) for name in side.classes])
    probabilities = None
    if side.probabilities is not None:
        probabilities = np.zeros((len(side), len(classes)))
        probabilities[:, place] = side.probabilities
    labels, predicted = place[side.labels], place[side.predicted]
    return replace(side, labels=labels, predicted=predicted, probabilities=probabilities)
