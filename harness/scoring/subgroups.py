"""`--by`: parting the test images by one of their columns."""

import re
from collections.abc import Sequence

import numpy as np

from harness.common.categories import AGE, SEX, categories
from harness.common.class_names import squash
from harness.common.errors import InputError, unknown
from harness.scoring.predictions import Array, Predictions

MAX_SUBGROUPS = 50


def means(heading: str, by: str) -> bool:
    """Whether `--by` names this column."""
    one, other = squash(heading), squash(by)
    return one == other or any(re.fullmatch(p, one) and re.fullmatch(p, other) for p in (AGE, SEX))


def columns(tested: Predictions) -> dict[str, Array]:
    """Those that can part it."""
    own = {"source": tested.sources} if any(tested.sources) else {}
    if len(set(tested.folds.tolist())) > 1:
        own["fold"] = (tested.folds + 1).astype(str)
    return own | tested.attributes


def has_column(tested: Predictions, by: str) -> bool:
    return any(means(heading, by) for heading in columns(tested))


def subgroups(runs: Sequence[Predictions], by: str) -> dict[str, list[Array]]:
    """For each subgroup, its places in each run. All runs get the same bands of numbers."""
    offered = columns(runs[0])
    found = [h for h in offered if squash(h) == squash(by)] or [h for h in offered if means(h, by)]
    if not found:
        raise InputError(
            f"{unknown('column', by, offered)} A file needs that column, or --dataset to give it."
        )
    values = [columns(run)[found[0]].tolist() for run in runs]
    parted = categories(found[0], [value for own in values for value in own])
    if len(parted) > MAX_SUBGROUPS:
        raise InputError(
            f"--by {by} gives {len(parted):,} subgroups, above the limit of {MAX_SUBGROUPS}."
        )
    ends = np.cumsum(list(map(len, values)))

    def in_each_run(places: Array) -> list[Array]:
        bounds = zip(np.r_[0, ends[:-1]], ends, strict=True)
        return [places[(start <= places) & (places < end)] - start for start, end in bounds]

    return {name: in_each_run(np.array(places)) for name, places in parted.items()}
