"""How long a run will take, judged before it starts from the times that earlier results hold."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from harness.execution.devices import threads_in
from harness.execution.forking import may_fork
from harness.experiment.forecast import Forecast, StageSeconds
from harness.experiment.records import StageRecord
from harness.experiment.stage_budget import StageBudget
from harness.experiment.tasks.describe import StageDescription
from harness.experiment.training_plan import TrainingPlan
from harness.results.records import Result

_FORKED_START, _LIGHT_START, _NETWORK_START = 0.5, 2, 6
"""Seconds for a worker to start, and to time and test its model."""
_PRUNED = 0.3
"""The share of a trial's epochs after its first that is run, on average."""
_SHRINKING = 1.4
"""A step's time goes with this power of the side in a trial, as small layers are less efficient."""
_THREADING = 0.8
"""Speed goes with this power of the number of threads."""
_GPU_GAIN = 40
"""A GPU's speed over that of two CPU cores, where no result of that kind of device is at hand."""
_UNKNOWN_NETWORK, _UNKNOWN_HEAD = 1 / 400, 1e-4
"""Seconds for an image of 128 px in an epoch, and for a row in one fit, on two CPU cores."""

Earlier = tuple[StageRecord, Result]


def forecasts(
    plans: Sequence[TrainingPlan], earlier: Iterable[Result], threads: int
) -> list[Forecast]:
    """For each fold. `earlier` has the most telling results first."""
    known = defaultdict[tuple[str, str], list[Earlier]](list)
    for result in (each for each in earlier if each.folds):
        for record in result.folds[0].stages:
            known[result.experiment.method, record.name].append((record, result))

    def of_fold(plan: TrainingPlan, fold: int) -> Forecast:
        method, stages = plan.experiment.method, plan.method.stages
        alike = {s.name: _most_alike(known[method, s.name], plan) for s in stages}
        seconds = {s.name: _stage(plan, s, fold, alike[s.name], threads) for s in stages}
        return Forecast(plan, fold, seconds, _start(plan, fold))

    return [of_fold(plan, fold) for plan in plans for fold in range(len(plan.split.folds))]


def total_seconds(folds: Iterable[Forecast]) -> float:
    """One after the other. A stage that methods share counts once."""
    return sum({part: seconds for fold in folds for part, seconds in fold.parts.items()}.values())


def _start(plan: TrainingPlan, fold: int) -> float:
    if fold and plan.preloads and may_fork(on_gpu=plan.hardware.has_gpu):
        return _FORKED_START
    has_network = any(stage.uses_gpu or stage.backend for stage in plan.method.stages)
    return _NETWORK_START if has_network else _LIGHT_START


def _most_alike(earlier: Sequence[Earlier], plan: TrainingPlan) -> Earlier | None:
    return min(earlier, key=lambda each: _used_gpu(each[1]) != plan.uses_gpu, default=None)


def _used_gpu(result: Result) -> bool:
    return threads_in(result.folds[0].timing.device) is None


def _stage(
    plan: TrainingPlan, stage: StageDescription, fold: int, like: Earlier | None, threads: int
) -> StageSeconds:
    budget, searches = plan.budget(stage, fold), plan.searches_in(fold)
    area = (plan.size / (like[1].resolution if like else 128)) ** 2
    threads_then = (threads_in(like[0].fit.device) if like else None) or 2
    cpu_pace = (threads_then / threads) ** _THREADING
    network_pace = 1 / _GPU_GAIN if plan.uses_gpu else cpu_pace
    if like and _used_gpu(like[1]):
        network_pace *= _GPU_GAIN
    if stage.in_epochs:
        rate = _seconds_per_image(like[0]) if like else _UNKNOWN_NETWORK
        epoch = budget.images_per_epoch * rate * area * network_pace
        trials = [each * epoch for each in _trials_in_epochs(plan, stage, budget)]
        return StageSeconds(trials * searches, budget.epochs * epoch)

    trial = fit = _UNKNOWN_HEAD
    features = _UNKNOWN_NETWORK / 3 if stage.upstream else 0
    if like:
        record, rows = like[0], like[0].fit.images
        trial = fmean(each.seconds for each in record.trials) / rows if record.trials else 0
        fit, features = record.fit.seconds / rows, record.feature_seconds / rows
    images = sum(map(len, plan.split.folds[fold].parts().values()))
    if fold and any(map(plan.shares_features, stage.upstream)):
        images = 0
    whole = fit * budget.rows * cpu_pace + features * area * images * network_pace
    return StageSeconds([trial * budget.rows * cpu_pace] * budget.trials * searches, whole)


def _seconds_per_image(record: StageRecord) -> float:
    """Where a search changes the network's size, the next winner may be any of its trials."""
    trials = [each for each in record.trials if each.losses and not each.is_finalist]
    paces = [(each.seconds / len(each.losses), each.settings) for each in trials]
    winners = [pace for pace, settings in paces if settings == record.settings and pace]
    usual = fmean(pace for pace, _ in paces) / winners[0] if winners else 1
    return record.fit.seconds / record.fit.images * max(usual, 1)


def _trials_in_epochs(
    plan: TrainingPlan, stage: StageDescription, budget: StageBudget
) -> list[float]:
    """How long each trial takes, in epochs of the final fit."""

    def pruned(epochs: int) -> float:
        return 1 + (epochs - 1) * (_PRUNED if plan.experiment.counts().prunes else 1)

    if not budget.finalists:
        return [pruned(budget.trial_epochs)] * budget.trials
    small = pruned(budget.screening_epochs) * (plan.trial_size(stage) / plan.size) ** _SHRINKING
    challengers = [pruned(budget.trial_epochs)] * (budget.finalists - 1)
    return [*[small] * budget.trials, budget.trial_epochs, *challengers]
