"""How long a run will take, judged before it starts from the times that earlier results hold."""

import re
from collections.abc import Iterable, Sequence
from statistics import fmean

from harness.experiment.forecast import Forecast, StageSeconds
from harness.experiment.records import StageRecord
from harness.experiment.tasks.describe import StageDescription
from harness.experiment.training_plan import TrainingPlan
from harness.results.records import Result

_START_SECONDS = {"scikit-learn": 2}
_USUAL_START_SECONDS = 6
_PRUNED = 0.3
"""The share of a trial's epochs after its first that is run, on average."""
_SHRINKING = 1.4
"""A step's time goes with this power of the side in a trial, as small layers are less efficient."""
_THREADING = 0.8
"""Speed goes with this power of the number of threads."""
_UNKNOWN_NETWORK, _UNKNOWN_HEAD = 1 / 400, 1e-4
"""Seconds for an image of 128 px in an epoch, and for a row in one fit, on two CPU cores."""

Earlier = tuple[StageRecord, Result]


def forecasts(
    plans: Sequence[TrainingPlan], earlier: Iterable[Result], threads: int
) -> list[Forecast]:
    """For each fold. `earlier` has the most telling results first."""
    known: dict[tuple[str, str], Earlier] = {}
    for result in (each for each in earlier if each.folds):
        for record in result.folds[0].stages:
            known.setdefault((result.experiment.method, record.name), (record, result))

    def of_fold(plan: TrainingPlan, fold: int) -> Forecast:
        method, stages = plan.experiment.method, plan.method.stages
        seconds = {
            s.name: _stage(plan, s, fold, known.get((method, s.name)), threads) for s in stages
        }
        rest = max(_START_SECONDS.get(stage.trainer, _USUAL_START_SECONDS) for stage in stages)
        return Forecast(plan, fold, seconds, rest)

    return [of_fold(plan, fold) for plan in plans for fold in range(len(plan.split.folds))]


def total_seconds(folds: Iterable[Forecast]) -> float:
    """One after the other. A stage that methods share counts once."""
    return sum({part: seconds for fold in folds for part, seconds in fold.parts.items()}.values())


def _stage(
    plan: TrainingPlan, stage: StageDescription, fold: int, like: Earlier | None, threads: int
) -> StageSeconds:
    budget = plan.budget(stage, fold)
    trials = budget.trials if plan.searches_in(fold) else 0
    area = (plan.size / (like[1].resolution if like else 128)) ** 2
    then = re.search(r"(\d+) threads?$", like[0].fit.device if like else "2 threads")
    pace = (int(then[1]) / threads) ** _THREADING if then else 1
    if stage.in_epochs:
        rate = like[0].fit.seconds / like[0].fit.images if like else _UNKNOWN_NETWORK
        epoch = budget.images_per_epoch * rate * area * pace
        later = (budget.trial_epochs - 1) * (_PRUNED if plan.experiment.counts().prunes else 1)
        trial = (1 + later) * epoch * (plan.trial_size(stage) / plan.size) ** _SHRINKING
        return StageSeconds(trials, trial, budget.epochs * epoch)

    trial = fit = _UNKNOWN_HEAD
    features = _UNKNOWN_NETWORK / 3 if stage.upstream else 0
    if like:
        record, rows = like[0], like[0].fit.images
        trial = fmean(each.seconds for each in record.trials) / rows if record.trials else 0
        fit, features = record.fit.seconds / rows, record.feature_seconds / rows
    images = sum(map(len, plan.split.folds[fold].parts().values()))
    if fold and any(map(plan.shares_features, stage.upstream)):
        images = 0
    whole = fit * budget.rows + features * area * images
    return StageSeconds(trials, trial * budget.rows * pace, whole * pace)
