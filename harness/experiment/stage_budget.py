"""What a budget gives one stage."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from harness.common.errors import InputError
from harness.data.split import Indices
from harness.experiment.budgets import Budget
from harness.experiment.experiment import Experiment
from harness.experiment.search import search_grid
from harness.experiment.tasks.describe import MethodDescription, StageDescription
from harness.plugin.space import Space

MOST_PASSES_PER_EPOCH = 4
"""A small set is not drawn more often than this in one epoch."""
LEAST_TRIAL_SIZE = 64
FEWEST_FINALISTS, TRIALS_PER_FINALIST = 2, 10


@dataclass(frozen=True)
class StageBudget:
    trials: int
    trial_epochs: int
    epochs: int
    images_per_epoch: int
    rows: int
    """The most training rows that the stage sees."""
    finalists: int = 0
    """If any, trials are screened on smaller images, and only so many are then run in full."""

    @property
    def screening_epochs(self) -> int:
        return math.ceil(self.trial_epochs / 2)


def resolution(method: MethodDescription, experiment: Experiment) -> int:
    wanted = experiment.counts().resolution
    if wanted is None or method.min_size >= method.size:
        return method.size
    if "resolution" not in experiment.settings:
        wanted = min(wanted, method.size)
    return max(wanted, method.min_size)


def trial_resolution(method: MethodDescription, experiment: Experiment) -> int:
    size = resolution(method, experiment)
    scaled = size * experiment.counts().trial_scale // 100
    return min(size, max(scaled, method.min_size, LEAST_TRIAL_SIZE))


def require_resolution(methods: Mapping[str, MethodDescription], experiment: Experiment) -> None:
    """`--set resolution` must reach a method. Baselines may come along, to stand in its table."""
    sizes = {
        name: resolution(each, experiment) for name, each in methods.items() if not each.baseline
    }
    if sizes and (wanted := experiment.settings.get("resolution")) and wanted not in sizes.values():
        own = ", ".join(f"{name} takes {size} px" for name, size in sizes.items())
        raise InputError(f"--set resolution={wanted} would not be used: {own}.")


def stage_budget(
    stage: StageDescription, space: Space, budget: Budget, train: int, can_shrink: bool = False
) -> StageBudget:
    combinations = search_grid(space)
    trials = (budget.trials if stage.in_epochs else budget.head_trials) or stage.paper.trials
    if combinations:  # A head's few choices are all tried, as they are its whole method.
        trials = min(trials, len(combinations)) if stage.in_epochs else len(combinations)
    trials = trials if trials > 1 else 0
    if not stage.in_epochs:
        rows = min(train, budget.head_rows)
        return StageBudget(trials, 1, 1, rows, rows)
    epochs = budget.epochs or stage.paper.epochs
    images = min(budget.images_per_epoch or train, MOST_PASSES_PER_EPOCH * train)
    trial_epochs = min(budget.trial_epochs or epochs, epochs)
    finalists = max(FEWEST_FINALISTS, trials // TRIALS_PER_FINALIST)
    finalists = finalists if can_shrink and trials >= 2 * finalists else 0
    return StageBudget(trials, trial_epochs, epochs, images, train, finalists)


def turns(labels: Indices) -> Indices:
    """How many rows of its class come before each row."""
    turn = np.empty(len(labels), dtype=np.intp)
    for label in np.unique(labels):
        turn[labels == label] = np.arange((labels == label).sum())
    return turn


def capped(labels: Indices, most: int) -> Indices:
    """Places of at most `most` rows, cutting the largest classes first but keeping every class."""
    most = max(most, 2 * len(np.unique(labels)))
    return np.sort(np.argsort(turns(labels), kind="stable")[:most])
