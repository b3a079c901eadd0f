"""Running plans: folds in parallel where there are devices for it, each method saved as it ends."""

import threading
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from harness.data.split import Labelled, Rows
from harness.engine.calling import Caller, Deadline
from harness.engine.pipeline import Pipeline
from harness.engine.plan import Plan
from harness.engine.planning import Plans
from harness.engine.pool import Pool
from harness.engine.progress import Progress
from harness.errors import InputError, MethodError
from harness.files import write_atomically
from harness.plugin import Array
from harness.results import store
from harness.results.records import FoldRecord, Result
from harness.scoring.predictions import Predictions, rounded


@dataclass
class _Underway:
    plan: Plan
    deadline: Deadline
    folds: dict[int, tuple[FoldRecord, Predictions]] = field(default_factory=dict)
    external: dict[str, Predictions] = field(default_factory=dict)
    failed: bool = False


class Runner:
    def __init__(
        self, pool: Pool, progress: Progress, out: Path, on_saved: Callable[[], object]
    ) -> None:
        self.pool, self.progress, self.out, self.on_saved = pool, progress, out, on_saved
        self.paths: list[Path] = []
        """The record of each row of this run."""
        self._lock = threading.Lock()

    def run(self, plans: Plans) -> None:
        stored = [plan for plan in plans.ready if self._is_stored(plan)]
        pending = [plan for plan in plans.ready if not any(plan is each for each in stored)]
        self.progress.show_plan(pending, stored)
        for plan in stored:
            self.paths.append(store.result_path(self.out, plan.result))
            store.forget_failure(self.paths[-1])
        for result, error in plans.failed:
            self._fail(result, error)
        if pending:
            self._train(pending)

    def _train(self, pending: Sequence[Plan]) -> None:
        options = pending[0].conditions.options
        methods = [_Underway(plan, Deadline(options.timeout)) for plan in pending]
        units = [
            (each, Caller(each.plan, fold, self.pool, self.progress, each.deadline))
            for each in methods
            for fold in range(len(each.plan.split.folds))
        ]
        for _, caller in units:
            for job, work in caller.expected_jobs():
                self.progress.expect(job, work)
        at_once = max(1, len(self.pool.hardware().names) // options.trial_batch)
        threads = ThreadPoolExecutor(at_once)
        try:
            for future in as_completed([threads.submit(self._run_fold, *unit) for unit in units]):
                future.result()
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def _run_fold(self, method: _Underway, caller: Caller) -> None:
        plan = method.plan
        try:
            if not method.failed:
                self._fit_and_test(method, caller)
        except (MethodError, InputError) as error:
            with self._lock:
                first, method.failed = not method.failed, True
            if first:
                self._fail(plan.result, error)
        for job, _ in caller.expected_jobs():
            self.progress.drop(job)

    def _fit_and_test(self, method: _Underway, caller: Caller) -> None:
        plan, split, number = method.plan, method.plan.split, caller.fold
        fitted, fold = Pipeline(caller).fit(), split.folds[number]
        record = fitted.record()
        tested = _predictions(
            split.data, fold.test, fitted.test_probabilities(), number, split.leaks(fold)
        )
        for other in plan.external if number == 0 else []:
            rows = other.data.rows
            probabilities = fitted.probabilities(other.data.dataset, rows)
            method.external[other.record.name] = _predictions(
                other.data, rows, probabilities, 0, [""] * len(rows)
            )
        with self._lock:
            method.folds[number] = (record, tested)
            if len(method.folds) < len(split.folds):
                return
        self._save(method)

    def _save(self, method: _Underway) -> None:
        plan = method.plan
        records, tested = zip(
            *(method.folds[number] for number in sorted(method.folds)), strict=True
        )
        predictions = {store.TEST: Predictions.joined(tested), **method.external}
        contents = {name: each.to_csv().encode() for name, each in predictions.items()}
        external = [other.record for other in plan.external]
        if earlier := self._earlier(plan):  # Only external sets were added: keep the others.
            external += [each for each in earlier.result.external if each.name not in contents]
            contents = earlier.contents | contents
        result = replace(plan.result, folds=list(records), external=external)
        store.save(self.out, result, contents)
        self.paths.append(store.result_path(self.out, result))
        self.on_saved()
        self.progress.say(f"{result.label}: saved")

    def _fail(self, blank: Result, error: Exception) -> None:
        result = replace(blank, error=str(error))
        path = store.result_path(self.out, result)
        log = self.out / "logs" / path.relative_to(self.out / "results").with_suffix(".log")
        trace = getattr(error, "trace", "") or "".join(traceback.format_exception_only(error))
        write_atomically(log, f"{result.command}\n{error}\n\n{trace}".encode())
        store.save(self.out, result, {})
        self.paths.append(path)
        self.progress.say(f"{result.label} failed: {error} (log: {log})")

    def _earlier(self, plan: Plan) -> store.Stored | None:
        try:
            stored = store.load(store.result_path(self.out, plan.result))
        except store.DamagedError:
            return None
        return stored if stored.result.key == plan.key else None

    def _is_stored(self, plan: Plan) -> bool:
        earlier = None if plan.conditions.options.refit else self._earlier(plan)
        return earlier is not None and all(
            e.record in earlier.result.external for e in plan.external
        )


def _predictions(
    data: Labelled, rows: Rows, values: Array, fold: int, leaks: list[str]
) -> Predictions:
    """In the order of their paths."""
    samples, probabilities = [data.dataset.samples[row] for row in rows], rounded(values)
    paths = np.array([sample.path for sample in samples], dtype=object)
    return Predictions(
        data.classes,
        paths,
        data.labels[rows],
        probabilities.argmax(axis=1),
        np.array([data.groups[row] for row in rows]),
        np.full(len(rows), fold),
        np.array([sample.source for sample in samples]),
        np.array(leaks),
        probabilities,
    ).where(np.argsort(paths, kind="stable"))
