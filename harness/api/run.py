"""Running experiments."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.api.leaderboard import write_leaderboard
from harness.api.recorder import Recorder
from harness.common.errors import InputError, MethodError
from harness.data.frames import is_frame, manifest_of
from harness.execution.devices import find_devices
from harness.execution.pool import LocalPool, Pool
from harness.execution.process import keras_backend
from harness.execution.progress import Progress
from harness.execution.task_runner import Deadline, TaskRunner
from harness.experiment.experiment import Experiment
from harness.experiment.fold_fitter import FittedFold, FoldFitter
from harness.experiment.planner import Planner
from harness.experiment.training_plan import TrainingPlan
from harness.plugin.discovery import Methods, select
from harness.results.rows import Row
from harness.results.tables import Table
from harness.storage.cache import in_use
from harness.views.export import flattened
from harness.views.plans import describe_plans

if TYPE_CHECKING:
    from pandas import DataFrame

Folds = list[Future[FittedFold]]


@dataclass(frozen=True)
class Outcome:
    rows: list[dict[str, Any]]
    """The run's rows, as `leaderboard` gives them."""
    tables: list[Table]
    """The tables that they stand in."""
    _own: list[Row]

    @property
    def failed(self) -> list[dict[str, Any]]:
        return [row for row in self.rows if "error" in row]

    def to_frame(self) -> "DataFrame":
        """A line for each row, with the columns of `leaderboard --format csv`."""
        import pandas as pd

        return pd.DataFrame(map(flattened, self.rows))

    def predictions(self) -> "DataFrame":
        """A line for each test image of each row, with its `method` and `seed`."""
        import pandas as pd

        frames = [
            pd.DataFrame(
                {"method": row.label, "seed": row.experiment.seed}
                | row.stored.predictions.columns()
            )
            for row in self._own
            if not row.result.error
        ]
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()


def run(
    method: Methods,
    dataset: "str | Path | DataFrame",
    *,
    seed: int | Sequence[int] = 0,
    refit: bool = False,
    device: str = "auto",
    timeout: float | None = None,
    cluster: str | None = None,
    out: str | Path = ".",
    progress: Progress | None = None,
    **options: Any,
) -> Outcome:
    """Search, fit and test each method with each seed, and write its result and leaderboard.md.

    A method is a name or a `Method`, and a data set may be a DataFrame in a manifest's form.
    The options are the other fields of `Experiment`. A method that fails gives a row with `error`.
    With `refit`, a stored result's models are fitted again if they have left the cache.
    """
    plugins, out, progress = select(method), Path(out), progress or Progress()
    seeds = dict.fromkeys([seed] if isinstance(seed, int) else seed)
    options["backend"] = options.get("backend") or keras_backend()
    dataset = manifest_of(dataset) if is_frame(dataset) else dataset
    asked = [Experiment.of(p.name, dataset, seed=s, **options) for s in seeds for p in plugins]
    if not asked:
        raise InputError("--seed needs a number.")
    if timeout is not None and not 0 < timeout < float("inf"):
        raise InputError(f"--timeout takes a positive number of seconds, not {timeout}.")
    if out.exists() and not out.is_dir():
        raise InputError(f"--out must be a folder, and {out} is a file.")

    with in_use(), closing(_pool(cluster, device, progress)) as pool, ExitStack() as stack:
        planner = Planner(asked, plugins, timeout, progress.say)
        recorder = Recorder(out, planner, progress.say)
        fitters = _start(planner, recorder, pool, progress, refit, timeout)
        threads = ThreadPoolExecutor(max(1, len(pool.hardware().names) // asked[0].trial_batch))
        stack.callback(threads.shutdown, wait=False, cancel_futures=True)
        folds, plan_of = defaultdict[TrainingPlan, Folds](list), {}
        for fitter in fitters:
            future = threads.submit(fitter.run, list(folds[fitter.plan]))
            folds[fitter.plan].append(future)
            plan_of[future] = fitter.plan
        for plan in map(plan_of.__getitem__, as_completed(plan_of)):
            if plan in folds and all(fold.done() for fold in folds[plan]):
                try:
                    recorder.save(plan, [fold.result() for fold in folds.pop(plan)])
                except OSError:
                    raise  # A full disk would fail every row.
                except Exception as error:
                    recorder.fail(plan.experiment, error)

    results = write_leaderboard(out, progress.say)
    rows = [row for row in results.rows() if row.stored.path in recorder.paths]
    tables = [table for table in results.tables if any(row in table.members for row in rows)]
    return Outcome([row.as_json(out) for row in rows], tables, rows)


def _pool(cluster: str | None, device: str, progress: Progress) -> Pool:
    if cluster:
        from harness.execution.cluster import ClusterPool

        return ClusterPool(cluster, device)
    return LocalPool(find_devices(device, progress.say))


def _start(
    planner: Planner,
    recorder: Recorder,
    pool: Pool,
    progress: Progress,
    refit: bool,
    timeout: float | None,
) -> list[FoldFitter]:
    """Tell of the plans, and give a fitter for each fold that is not stored."""
    plans, failures, fitters = [], [], []
    for experiment in planner.experiments:
        try:
            plans.append(planner.plan(experiment, pool.hardware()))
        except MethodError as error:
            failures.append((experiment, error))
    pending = [plan for plan in plans if refit or not recorder.reuse(plan)]
    progress.say(describe_plans(plans, pending))
    for failure in failures:
        recorder.fail(*failure)
    for plan in map(recorder.with_earlier_external_sets, pending):
        deadline, backend = Deadline(timeout), plan.experiment.backend or keras_backend()
        for number in range(len(plan.split.folds)):  # Each gets a worker process of its own.
            tasks = TaskRunner(pool, f"{plan.key} {number}", backend, deadline)
            fitters.append(FoldFitter(plan, number, tasks, progress))
    return fitters
