"""Fitting the folds of a run's plans, side by side where there are several workers."""

from collections import defaultdict
from collections.abc import Generator, Hashable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from harness.execution.pool import Pool
from harness.execution.process import keras_backend
from harness.execution.progress import Progress
from harness.execution.task_runner import Deadline, TaskRunner
from harness.experiment.fold_fitter import FittedFold, FoldFitter
from harness.experiment.fold_progress import FoldProgress
from harness.experiment.forecast import Forecast
from harness.experiment.tasks.describe import StageDescription
from harness.experiment.training_plan import TrainingPlan

Folds = list[Future[FittedFold]]
_FITS_PER_WORKER = 2
"""With fewer, a long fit would go on alone on its share of the cores."""


@dataclass(eq=False)
class _Step:
    """A fold; or, before it, one of the networks that its other stages wait for."""

    fitter: FoldFitter
    network: StageDescription | None = None
    after: Sequence["_Step"] = ()
    future: Future[Any] = field(default_factory=Future)
    """Until it starts, one that never ends."""


def useful_workers(plans: Sequence[TrainingPlan]) -> int:
    """How many workers the plans can keep busy. Networks, if there are any, take the time."""
    if any(plan.experiment.trial_batch > 1 for plan in plans):
        return 1
    folds = [(plan, fold) for plan in plans for fold in range(len(plan.split.folds))]
    networks = {
        p.stage_work(s.name, fold) for p, fold in folds for s in p.method.stages if s.in_epochs
    }
    if not networks and any(len(plan.method.stages) > 1 for plan in plans):
        return 1  # A frozen network's one pass is most of the work.
    return max(1, len(networks or folds) // _FITS_PER_WORKER)


def fit_all(
    forecasts: Sequence[Forecast],
    pool: Pool,
    workers: int,
    progress: Progress,
    timeout: float | None,
) -> Generator[tuple[TrainingPlan, Folds], None, None]:
    """Each plan with its folds, as its last one ends."""
    by_plan = defaultdict[TrainingPlan, list[Forecast]](list)
    for forecast in forecasts:
        by_plan[forecast.plan].append(forecast)
    order = list(by_plan.values())
    if workers > 1:  # The longest first, so that all workers end together.
        order.sort(key=lambda folds: -sum(folds[0].parts.values()))
    steps = _steps(order, pool, progress, timeout, splits_off_networks=workers > 1)
    of_plan = {plan: [step for step in steps if step.fitter.plan is plan] for plan in by_plan}
    threads, running = ThreadPoolExecutor(workers), dict[Future[Any], _Step]()

    def start_what_is_ready() -> None:
        ready = (step for step in steps if all(each.future.done() for each in step.after))
        for step in list(islice(ready, workers - len(running))):
            step.future = threads.submit(_take, step, of_plan[step.fitter.plan])
            running[step.future] = step
            steps.remove(step)

    try:
        start_what_is_ready()
        while running:
            ended = wait(running, return_when=FIRST_COMPLETED).done
            plans = dict.fromkeys([running.pop(future).fitter.plan for future in ended])
            start_what_is_ready()
            for plan in plans:
                if all(s.future.done() and s.future not in running for s in of_plan[plan]):
                    yield plan, [step.future for step in of_plan.pop(plan) if not step.network]
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def _steps(
    plans: Sequence[Sequence[Forecast]],
    pool: Pool,
    progress: Progress,
    timeout: float | None,
    splits_off_networks: bool,
) -> list[_Step]:
    def fitter(forecast: Forecast, deadline: Deadline) -> FoldFitter:
        plan, fold = forecast.plan, forecast.fold
        # No process serves two folds, or what a plugin kept from one could reach the other.
        owner, backend = f"{plan.key} {fold}", plan.experiment.backend or keras_backend()
        tasks = TaskRunner(pool, owner, backend, deadline, preloads=plan.preloads)
        return FoldFitter(plan, fold, tasks, FoldProgress(plan, fold, progress, forecast))

    steps, networks = list[_Step](), dict[Hashable, _Step]()
    for folds in plans:
        plan, deadline, own = folds[0].plan, Deadline(timeout), list[_Step]()
        first_stages = plan.method.stages[:-1] if splits_off_networks else []
        for forecast in folds:
            searches, after = plan.searches_in(forecast.fold), list[_Step]()
            for stage in (s for s in first_stages if searches and s.in_epochs and not s.upstream):
                if (work := plan.stage_work(stage.name, forecast.fold)) not in networks:
                    networks[work] = _Step(fitter(forecast, deadline), stage)
                    steps.append(networks[work])
                after.append(networks[work])
            own.append(_Step(fitter(forecast, deadline), after=after if searches else own[:1]))
            steps.append(own[-1])
    return steps


def _take(step: _Step, of_its_plan: Sequence[_Step]) -> FittedFold | None:
    fitter = step.fitter
    with nullcontext() if step.network else closing(fitter.progress):
        for other in of_its_plan:
            if other.future.done():
                other.future.result()  # Once a step has failed, the plan's others do not start.
        if step.network:
            fitter.search_and_fit(step.network)  # The fold then finds it in the cache.
            return None
        if fitter.plan.searches_in(fitter.number):
            return fitter.run()
        return fitter.run(step.after[0].future.result().record)
