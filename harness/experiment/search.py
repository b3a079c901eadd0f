"""The search loop: hyperopt's TPE, asked one trial at a time so that it repeats exactly."""

import itertools
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from harness.common.errors import MethodError
from harness.experiment.records import Trial
from harness.plugin.space import (
    Choice,
    Dimension,
    Fixed,
    Integer,
    LogUniform,
    Space,
    Value,
    defaults,
)
from harness.storage.digests import digest

Candidate = dict[str, Value]
"""The settings of one trial."""
Evaluate = Callable[[int, Candidate, tuple[float, ...]], Trial]
"""Runs one trial, given its index, its settings and its limits."""

MAX_GRID = 32
_DIVERGED = 1e6
_ETA = 3
"""One in this many trials goes on after each epoch."""


def search_grid(space: Space) -> list[Candidate] | None:
    """Every combination, if the space holds only a few choices."""
    if not all(isinstance(dimension, Choice | Fixed) for dimension in space.values()):
        return None
    options = [d.options if isinstance(d, Choice) else [d.default] for d in space.values()]
    if math.prod(map(len, options)) > MAX_GRID:
        return None
    return [dict(zip(space, values, strict=True)) for values in itertools.product(*options)]


def search(
    space: Space, count: int, seed: int, evaluate: Evaluate, batch: int = 1, prune_epochs: int = 0
) -> list[Trial]:
    """Trials in batches. Each batch sees only the finished ones, so timing changes nothing."""
    combinations, trials = search_grid(space), list[Trial]()
    in_full = combinations is not None and count >= len(combinations)
    count = len(combinations) if combinations and in_full else count
    startup = min(10, max(3, count // 3))

    def settings(index: int) -> Candidate:
        if combinations and in_full:
            return combinations[index]
        return suggest(space, trials, seed, index, startup) if index else defaults(space)

    with ThreadPoolExecutor(batch) as threads:
        for start in range(0, count, batch):
            indices = range(start, min(start + batch, count))
            limits = itertools.repeat(pruning_limits(trials, prune_epochs))
            trials += list(threads.map(evaluate, indices, [settings(i) for i in indices], limits))
    return trials


def finals(
    screened: Sequence[Trial], count: int, evaluate: Evaluate, prune_epochs: int = 0
) -> list[Trial]:
    """The first trial's settings and the best others; and if none gives a loss, the next best.

    The first has the published settings, which were chosen for the full size and may suit no other.
    """
    first, *others = screened
    ranked = [first, *sorted((t for t in others if t.losses), key=lambda t: min(t.losses))]
    finalists: list[Trial] = []
    for settings in (trial.settings for trial in ranked):
        if len(finalists) >= count and any(each.losses for each in finalists):
            break
        if all(settings != each.settings for each in finalists):
            limits = pruning_limits(finalists, prune_epochs, fewest=1)
            finalists.append(evaluate(len(screened) + len(finalists), settings, limits))
    return finalists


def winner(trials: Sequence[Trial]) -> Trial:
    if not (finite := [trial for trial in trials if trial.losses]):
        raise MethodError(f"all {len(trials)} trials diverged or returned NaN")
    return min(finite, key=lambda trial: min(trial.losses))


def pruning_limits(trials: Sequence[Trial], epochs: int, fewest: int = 2) -> tuple[float, ...]:
    """After each epoch but the last, a trial must be in the best third of those that got so far.

    There is no limit until `fewest` have.
    """
    limits = []
    for epoch in range(1, epochs):
        reached = sorted(min(t.losses[:epoch]) for t in trials if len(t.losses) >= epoch)
        limits.append(reached[len(reached) // _ETA] if len(reached) >= fewest else math.inf)
    return tuple(limits)


def suggest(
    space: Space, history: Sequence[Trial], seed: int, index: int, startup: int
) -> Candidate:
    """TPE's proposal for trial `index`: at random while fewer than `startup` have finished."""
    import hyperopt

    searched = {name: d for name, d in space.items() if not isinstance(d, Fixed)}
    domain = hyperopt.Domain(None, {name: _prior(name, d) for name, d in searched.items()})
    known = hyperopt.Trials()
    for number, trial in enumerate(history):
        misc = {
            "tid": number,
            "cmd": domain.cmd,
            "idxs": {name: [number] for name in searched},
            "vals": {name: [_encode(d, trial.settings[name])] for name, d in searched.items()},
        }
        result = {"status": hyperopt.STATUS_OK, "loss": min(trial.losses, default=_DIVERGED)}
        known.insert_trial_docs(known.new_trial_docs([number], [None], [result], [misc]))
    known.refresh()
    own_seed = int(digest(seed, index)[:8], 16)
    (proposal,) = hyperopt.tpe.suggest(
        [index], domain, known, own_seed, n_startup_jobs=startup, verbose=False
    )
    drawn = proposal["misc"]["vals"]
    return defaults(space) | {name: _decode(d, drawn[name][0]) for name, d in searched.items()}


def _prior(name: str, dimension: Dimension) -> Any:
    from hyperopt import hp

    assert not isinstance(dimension, Fixed)
    if isinstance(dimension, Choice):
        return hp.randint(name, len(dimension.options))
    # Whole numbers are rounded from a range half a step wider, so the ends are as likely as any.
    margin = 0.5 if isinstance(dimension, Integer) else 0
    low, high = dimension.low - margin, dimension.high + margin
    if isinstance(dimension, LogUniform) or (isinstance(dimension, Integer) and dimension.log):
        return hp.loguniform(name, math.log(low), math.log(high))
    return hp.uniform(name, low, high)


def _encode(dimension: Dimension, value: Value) -> float:
    return dimension.options.index(value) if isinstance(dimension, Choice) else float(value)


def _decode(dimension: Dimension, drawn: float) -> Value:
    assert not isinstance(dimension, Fixed)
    if isinstance(dimension, Choice):
        return dimension.options[int(drawn)]
    if isinstance(dimension, Integer):
        return int(np.clip(round(drawn), dimension.low, dimension.high))
    return float(np.clip(float(f"{drawn:.5g}"), dimension.low, dimension.high))
