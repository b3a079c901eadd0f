"""How long a run will take, judged before it starts from the times that earlier results hold."""

from collections.abc import Hashable, Iterable, Sequence
from statistics import median

from harness.experiment.records import StageRecord
from harness.experiment.tasks.describe import StageDescription
from harness.experiment.training_plan import TrainingPlan
from harness.results.records import Result

_START_SECONDS = {"scikit-learn": 2}
_USUAL_START_SECONDS = 6
"""For a fold's process to import its libraries, and to time and test its model."""
_UNPRUNED = 0.8
"""The share of a search's epochs that is run."""
_UNKNOWN_NETWORK, _UNKNOWN_HEAD = 1 / 400, 1e-4
"""Seconds for an image of 128 px in an epoch, and for a row in one fit, on two CPU cores."""


def estimate_seconds(plans: Sequence[TrainingPlan], earlier: Iterable[Result]) -> float:
    """`earlier` has the most telling results first. A stage that methods share counts once."""
    known: dict[tuple[str, str], tuple[StageRecord, Result]] = {}
    for result in (each for each in earlier if each.folds):
        for record in result.folds[0].stages:
            known.setdefault((result.experiment.method, record.name), (record, result))
    seconds: dict[Hashable, float] = {}
    for plan in plans:
        for fold in range(len(plan.split.folds)):
            data = (plan.split.fingerprint, plan.region, fold)
            seconds[plan.key, fold] = max(
                _START_SECONDS.get(s.trainer, _USUAL_START_SECONDS) for s in plan.method.stages
            )
            for stage in plan.method.stages:
                like = known.get((plan.experiment.method, stage.name))
                seconds[plan.stage_keys[stage.name], data] = _stage(plan, stage, fold, like)
    return sum(seconds.values()) / max((len(plan.hardware.names) for plan in plans), default=1)


def _stage(
    plan: TrainingPlan, stage: StageDescription, fold: int, like: tuple[StageRecord, Result] | None
) -> float:
    budget = plan.budget(stage, fold)
    trials = budget.trials if plan.searches_in(fold) else 0
    area = (plan.size / (like[1].resolution if like else 128)) ** 2
    if stage.in_epochs:
        rate = like[0].fit.seconds / like[0].fit.images if like else _UNKNOWN_NETWORK
        epochs = _UNPRUNED * trials * budget.trial_epochs + budget.epochs
        return epochs * budget.images_per_epoch * rate * area
    images = sum(map(len, plan.split.folds[fold].parts().values()))
    if like is None:
        features = images * area * _UNKNOWN_NETWORK / 3 if stage.upstream else 0
        return (trials + 1) * budget.rows * _UNKNOWN_HEAD + features
    record = like[0]
    per_trial = median(trial.seconds for trial in record.trials) if record.trials else 0
    fits = (trials * per_trial + record.fit.seconds) * budget.rows
    return (fits + record.feature_seconds * area * images) / record.fit.images
