"""Running experiments."""

import shlex
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.api.leaderboard import write_leaderboard
from harness.api.recorder import Recorder
from harness.common.errors import InputError, MethodError
from harness.data.frames import is_frame, manifest_of
from harness.execution.devices import cpu_threads, cpu_workers, find_devices
from harness.execution.pool import LocalPool, Pool
from harness.execution.process import keras_backend
from harness.execution.progress import Progress
from harness.experiment.experiment import Experiment, as_option
from harness.experiment.forecast import Forecast
from harness.experiment.planner import Planner
from harness.experiment.scheduler import fit_all, useful_workers
from harness.experiment.suite import Suite, load_suite
from harness.experiment.training_plan import TrainingPlan
from harness.plugin.discovery import Methods, Plugin, select
from harness.results import store
from harness.results.durations import forecasts, total_seconds
from harness.results.records import Result
from harness.results.rows import Row
from harness.results.suites import SuiteRecord, SuiteResults, save_record, suites_in
from harness.results.tables import Table
from harness.storage.cache import in_use
from harness.storage.folders import shipped_results_dir
from harness.views.formats import flattened
from harness.views.plans import describe_plans

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Outcome:
    rows: list[dict[str, Any]]
    """The run's rows, as `leaderboard` gives them."""
    tables: list[Table]
    """The tables that they stand in."""
    _own: list[Row]
    suite: SuiteResults | None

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
    method: "Methods | None" = None,
    dataset: "str | Path | DataFrame | None" = None,
    *,
    suite: str | Path | None = None,
    refit: bool = False,
    device: str = "auto",
    workers: int | None = None,
    timeout: float | None = None,
    cluster: str | None = None,
    out: str | Path = ".",
    progress: Progress | None = None,
    **options: Any,
) -> Outcome:
    """Search, fit and test each method with each seed, and write its result and leaderboard.md.

    A method is a name or a `Method`, and a data set may be a DataFrame in a manifest's form.
    A `suite` takes the data set's place. The options are the other fields of `Experiment`, and
    `seed` may be a list. A method that fails gives a row with `error`.
    `workers` fits run side by side: by default one on each GPU, or as many as keep a CPU busy.
    With `refit`, a stored result's models are fitted again if they have left the cache.
    """
    out, progress = Path(out), progress or Progress()
    options["dataset"] = manifest_of(dataset) if is_frame(dataset) else dataset
    options = {name: value for name, value in options.items() if value is not None}
    declared = None if suite is None else load_suite(suite)
    if declared is None and (method is None or dataset is None):
        raise InputError("Name --method and --dataset, or a --suite.")
    experiments = declared.runs(method, options) if declared else [[options | {"method": method}]]
    requests = [[_Request.of(each) for each in runs] for runs in experiments]
    if timeout is not None and not 0 < timeout < float("inf"):
        raise InputError(f"--timeout takes a positive number of seconds, not {timeout}.")
    if workers is not None and not (type(workers) is int and 1 <= workers <= cpu_threads()):
        raise InputError(f"--workers takes 1 to {cpu_threads()}, the cores at hand, not {workers}.")
    if out.exists() and not out.is_dir():
        raise InputError(f"--out must be a folder, and {out} is a file.")

    with in_use(), closing(_pool(cluster, device, progress)) as pool:
        say, in_suite = progress.say, declared is not None
        recorders = [
            [Recorder(out, each.planner(timeout, say, in_suite), say) for each in runs]
            for runs in requests
        ]
        record = None
        if declared:
            record = _suite_record(declared, str(suite), options, [runs[0] for runs in recorders])
            save_record(out, record)
        every = [recorder for runs in recorders for recorder in runs]
        pending, folds = _announce(every, pool, workers, progress, refit, out)
        _fit(pending, folds, pool, progress, timeout)

    results, paths = write_leaderboard(out, progress.say), {p for r in every for p in r.paths}
    rows = [row for row in results.rows() if row.stored.path in paths]
    tables = [table for table in results.tables if any(row in table.members for row in rows)]
    across = next((each for each in suites_in(results) if each.record == record), None)
    return Outcome([row.as_json(out) for row in rows], tables, rows, across)


@dataclass(frozen=True)
class _Request:
    """Experiments that differ only in their method and seed."""

    asked: list[Experiment]
    plugins: list[Plugin]
    chooses_folds: bool

    @classmethod
    def of(cls, given: dict[str, Any]) -> "_Request":
        options = given | {"backend": given.get("backend") or keras_backend()}
        plugins, seed = select(options.pop("method")), options.pop("seed", 0)
        seeds = dict.fromkeys(
            seed if isinstance(seed, Iterable) and not isinstance(seed, str) else [seed]
        )
        if not seeds:
            raise InputError("--seed needs a number.")
        asked = [Experiment.of(p.name, seed=s, **options) for s in seeds for p in plugins]
        return cls(asked, plugins, "folds" not in options)

    def planner(self, timeout: float | None, say: Callable[[str], None], in_suite: bool) -> Planner:
        return Planner(self.asked, self.plugins, timeout, say, self.chooses_folds, in_suite)


def _suite_record(
    suite: Suite, typed: str, options: dict[str, Any], recorders: Sequence[Recorder]
) -> SuiteRecord:
    tables = [recorder.table_keys() for recorder in recorders]
    if len({keys[0] for keys in tables}) < len(tables):
        raise InputError(f"{typed} lists one experiment twice, which would count it double.")
    shaping = ("budget", "folds", "seed", "settings", "data_dir")
    words = [w for name in shaping if name in options for w in as_option(name, options[name])]
    return SuiteRecord(
        name=suite.name,
        title=suite.title,
        budget=recorders[0].planner.experiments[0].budget,
        command=shlex.join(["harness", "run", "--suite", typed, *words]),
        tables=tables,
    )


def _pool(cluster: str | None, device: str, progress: Progress) -> Pool:
    if cluster:
        from harness.execution.cluster import ClusterPool

        return ClusterPool(cluster, device)
    return LocalPool(find_devices(device, progress.say))


def _announce(
    recorders: Sequence[Recorder],
    pool: Pool,
    workers: int | None,
    progress: Progress,
    refit: bool,
    out: Path,
) -> tuple[dict[TrainingPlan, Recorder], list[Forecast]]:
    """Tell of the plans and their time, record those that cannot start, and give those to fit."""
    plans: dict[object, tuple[TrainingPlan, Recorder]] = {}
    failures = []
    for recorder in recorders:
        for experiment in recorder.planner.experiments:
            try:
                plan = recorder.planner.plan(experiment, pool.hardware())
                # A suite may name one method twice: among its methods, and as a control.
                plans.setdefault((plan.key, experiment.label, experiment.dataset), (plan, recorder))
            except MethodError as error:
                failures.append((recorder, experiment, error))
    pending = {plan: own for plan, own in plans.values() if refit or not own.reuse(plan)}
    for plan in (each for each in pending if each.region.by_masks):
        _ = [view.file for view in plan.views]  # A bad mask is bad input, not a method's failure.
    every, sharing = [plan for plan, _ in plans.values()], 1
    if isinstance(pool, LocalPool):
        # Stored plans count too, so that a resumed run rounds as an unbroken one does.
        # A GPU is shared only on request: its fits would be timed beside each other.
        usual = 1 if pool.hardware().has_gpu else cpu_workers(useful_workers(every))
        sharing = pool.share(workers or usual)
    complete = {own.with_earlier_external_sets(plan): own for plan, own in pending.items()}
    folds = forecasts(list(complete), _earlier(out) if pending else [], cpu_threads() // sharing)
    seconds = total_seconds(folds) / max(1, min(len(pool.hardware().names), len(folds)))
    progress.say(describe_plans(every, list(pending), seconds, sharing))
    for recorder, experiment, failure in failures:
        recorder.fail(experiment, failure)
    return complete, folds


def _earlier(out: Path) -> list[Result]:
    """This folder's results, newest first, and then those of the package."""
    with store.lock(out):
        own = sorted(store.load_all(out / "results")[0], key=lambda s: s.recency, reverse=True)
    stored = [*own, *store.load_all(shipped_results_dir(), shipped=True)[0]]
    # A smoke run's times are mostly those of warming up.
    return sorted((each.result for each in stored), key=lambda r: r.budget.name == "smoke")


def _fit(
    pending: dict[TrainingPlan, Recorder],
    folds: Sequence[Forecast],
    pool: Pool,
    progress: Progress,
    timeout: float | None,
) -> None:
    """Fit every fold, and record each plan as its last fold ends."""
    batch = max((plan.experiment.trial_batch for plan in pending), default=1)
    workers = max(1, len(pool.hardware().names) // batch)
    with closing(fit_all(folds, pool, workers, progress, timeout)) as ended:
        for plan, futures in ended:
            try:
                pending[plan].save(plan, [fold.result() for fold in futures])
            except OSError:
                raise  # A full disk would fail every row.
            except Exception as error:
                pending[plan].fail(plan.experiment, error)
