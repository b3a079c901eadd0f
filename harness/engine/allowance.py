"""What a budget gives one stage."""

import math
from dataclasses import dataclass

import numpy as np

from harness.budgets import Budget
from harness.data.split import Rows
from harness.engine.search import grid
from harness.plugin.space import Space
from harness.worker.requests import MethodSpec, StageSpec

MOST_PASSES_PER_EPOCH = 4
"""A small set is not drawn more often than this in one epoch."""


@dataclass(frozen=True)
class Allowance:
    trials: int
    trial_epochs: int
    epochs: int
    images_per_epoch: int
    rows: int
    """The most training rows that the stage sees."""


def resolution(spec: MethodSpec, budget: Budget) -> int:
    if budget.resolution is None:
        return spec.size
    wanted = (
        budget.resolution if "resolution" in budget.changes() else min(budget.resolution, spec.size)
    )
    return spec.size if spec.min_size >= spec.size else max(wanted, spec.min_size)


def allowance(stage: StageSpec, space: Space, budget: Budget, train: int) -> Allowance:
    combinations = grid(space)
    trials = (budget.trials if stage.in_epochs else budget.head_trials) or stage.paper.trials
    if combinations:  # A head's few choices are all tried, as they are its whole method.
        trials = min(trials, len(combinations)) if stage.in_epochs else len(combinations)
    trials = trials if trials > 1 else 0
    if not stage.in_epochs:
        rows = min(train, budget.head_rows)
        return Allowance(trials, 1, 1, rows, rows)
    epochs = budget.epochs or stage.paper.epochs
    images = min(budget.images_per_epoch or train, MOST_PASSES_PER_EPOCH * train)
    return Allowance(trials, min(budget.trial_epochs or epochs, epochs), epochs, images, train)


def turns(labels: Rows) -> Rows:
    """How many rows of its class come before each row."""
    turn = np.empty(len(labels), dtype=np.intp)
    for label in np.unique(labels):
        turn[labels == label] = np.arange((labels == label).sum())
    return turn


def capped(labels: Rows, most: int) -> Rows:
    """Places of at most `most` rows, cutting the largest classes first but keeping every class."""
    most = max(most, 2 * len(np.unique(labels)))
    return np.sort(np.argsort(turns(labels), kind="stable")[:most])


def work(stage: StageSpec, given: Allowance, size: int, epochs: int) -> float:
    """A rough cost of one fit, in training images of 128 px, for the time remaining."""
    if stage.in_epochs:
        return epochs * given.images_per_epoch * (size / 128) ** 2
    return 3 * math.sqrt(given.rows) if stage.sources else 10
