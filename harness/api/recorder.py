"""Turning what a run has fitted, or failed to fit, into stored results. It only ever adds."""

import dataclasses
import traceback
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from functools import reduce
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from harness.api.external_results import carried_over, external_records, sets_to_score_again
from harness.api.leaderboard import write_leaderboard
from harness.data.regions import NO_LUNGS
from harness.data.split import Indices, LabelledDataset
from harness.experiment.experiment import Experiment
from harness.experiment.fold_fitter import FittedFold
from harness.experiment.planner import Planner
from harness.experiment.training_plan import TrainingPlan, trainer_versions
from harness.plugin import Array
from harness.plugin.versions import PluginVersion
from harness.results import store
from harness.results.history import current
from harness.results.origins import Origin, as_typed
from harness.results.records import FORMAT, Data, External, Result
from harness.scoring.predictions import Predictions, rounded
from harness.storage.cache import remember
from harness.storage.files import SIGNATURE, free_path, write_output
from harness.storage.opened_files import merged, present_digests
from harness.storage.versions import library_versions, versions


class Recorder:
    def __init__(self, out: Path, planner: Planner, say: Callable[[str], None]) -> None:
        self.out, self.planner, self.say = out, planner, say
        self.data, self.origin = Data.of(planner.data), Origin.of(planner.data.dataset, out)
        self.paths: list[Path] = []
        """The record of each row of this run."""
        with store.lock(out):
            namesakes, _ = store.load_all(out / "results", dataset=store.slug(self.data.name))
        place = self.origin.resolved(out)
        self._earlier = [
            each
            for each in sorted(namesakes, key=lambda each: each.recency, reverse=True)
            if place in each.places or each.result.data.fingerprint == self.data.fingerprint
        ]
        self._latest = self._earlier[0].result.finished if self._earlier else ""

    def reuse(self, plan: TrainingPlan) -> bool:
        """Whether the plan's result is stored already. If so, it becomes the one that answers."""
        path = store.result_path(self.out, self._blank_result(plan.experiment))
        with store.lock(self.out):
            if (stored := store.existing(path)) is None or stored.result.key != plan.key:
                return False
            result, opened = stored.result, stored.result.plugin.opened_files
            scored = {(each.key, each.origin.resolved(self.out)) for each in result.external}
            wanted = {
                (e.key, e.origin.resolved(self.out)) for e in external_records(plan, self.out)
            }
            if not wanted <= scored or present_digests(opened) != opened:
                return False
            if not self._answers(stored):
                self._save(replace(result, experiment=plan.experiment), stored.contents, stored)
            else:
                self.paths.append(path)
        return True

    def table_keys(self) -> list[tuple[str, str]]:
        """Of the table for each seed, with its data set's name."""
        by_seed = {experiment.seed: experiment for experiment in self.planner.experiments}
        return [(self.data.name, store.table_key(self._blank_result(e))) for e in by_seed.values()]

    def with_earlier_external_sets(self, plan: TrainingPlan) -> TrainingPlan:
        """A plan that also scores the sets on which its experiment was scored before."""
        earlier = (
            e for e in self._earlier if e.result.experiment.identity == plan.experiment.identity
        )
        again = sets_to_score_again(plan, earlier, self.out)
        return dataclasses.replace(plan, external=[*plan.external, *again])

    def save(self, plan: TrainingPlan, fitted: Sequence[FittedFold]) -> None:
        data, rules = plan.split.data, plan.experiment.rules
        folds = list(enumerate(plan.split.folds))
        tested = [
            predictions_of(data, f.test, fitted[n].test, n, rules.leaks(data, f)) for n, f in folds
        ]
        validated = [predictions_of(data, f.val, fitted[n].val, n) for n, f in folds]
        scored = [
            predictions_of(each.data, each.data.rows, values).to_csv().encode()
            for each, values in zip(plan.external, fitted[0].external, strict=True)
        ]
        result = replace(
            self._blank_result(plan.experiment),
            key=plan.key,
            plugin=PluginVersion.of(plan.plugin, reduce(merged, (f.opened_files for f in fitted))),
            trainers=trainer_versions(plan.method.stages),
            precision=plan.precision,
            resolution=plan.size,
            region=plan.region,
            reads_attributes=plan.method.reads_attributes,
            baseline=plan.method.baseline,
            control="blind" if plan.region.name == NO_LUNGS else plan.method.control,
            headline=plan.paper.headline,
            folds=[fold.record for fold in fitted],
        )
        external = list(zip(external_records(plan, self.out), scored, strict=True))
        files = [data.dataset.files[row] for row in np.r_[folds[0][1].train, folds[0][1].val]]
        remember("seen", plan.key, sorted({each for f in files for each in (f.digest, f.picture)}))
        with store.lock(self.out):
            old = store.existing(store.result_path(self.out, result))
            external, left = carried_over(external, result, old, self.out)
            contents = {record.name: content for record, content in external}
            contents[store.TEST] = Predictions.joined(tested).to_csv().encode()
            contents[store.VALIDATION] = Predictions.joined(validated).to_csv().encode()
            result = replace(result, external=[record for record, _ in external])
            self._save(result, contents, old, left)
        write_leaderboard(self.out)
        if failures := [error for fold in fitted for error in fold.failed_trials]:
            log = self._log(self.paths[-1].with_suffix(".trials.json"), plan.experiment, failures)
            self.say(f"{plan.subject}: the failed trials are in {log}")
        self.say(f"{plan.subject}: saved")

    def fail(self, experiment: Experiment, error: Exception) -> None:
        """Record the failure beside any earlier result, with a log."""
        result = replace(self._blank_result(experiment), error=str(error) or repr(error))
        self.paths.append(store.save(self.out, replace(result, finished=self._now()), {}))
        log = self._log(self.paths[-1], experiment, [error])
        self.say(f"{self.planner.subject(experiment)} failed: {result.error} (log: {log})")

    def _answers(self, stored: store.Stored) -> bool:
        """Whether lookups already lead to it: no run on other data, and no failure, came later."""
        later = [each for each in self._earlier if each.recency > stored.recency]
        return (
            self.origin.resolved(self.out) in stored.places
            and all(each.result.data.fingerprint == self.data.fingerprint for each in later)
            and stored in current([stored, *later])
            and not stored.path.with_suffix(".failed.json").exists()
        )

    def _save(
        self,
        result: Result,
        contents: dict[str, bytes],
        old: store.Stored | None,
        left: Sequence[External] = (),
    ) -> None:
        """`left` are the old result's external sets that the new one lacks."""
        origins = {self.origin.resolved(self.out): self.origin}
        for origin in old.result.origins if old else []:
            if (place := origin.resolved(self.out)).exists():
                origins.setdefault(place, origin)
        names = tuple(self._as_typed(each.origin) for each in result.external)
        experiment = replace(result.experiment, external=names)
        result = replace(
            result, experiment=experiment, origins=[*origins.values()], finished=self._now()
        )
        self.paths.append(store.save(self.out, result, contents, keep=bool(left)))
        if left:
            self.say(
                f"{result.label}: {', '.join(each.origin.text for each in left)} cannot be scored "
                f"again here, so the earlier result stays beside {self.paths[-1]}."
            )

    def _as_typed(self, origin: Origin) -> str:
        return origin.card or as_typed(origin.resolved(self.out))

    def _now(self) -> str:
        """Later than every earlier result on this data, even if a clock was wrong."""
        now = datetime.now(UTC)
        if self._latest:
            now = max(now, datetime.fromisoformat(self._latest) + timedelta(microseconds=1))
        self._latest = now.isoformat(timespec="microseconds")
        return self._latest

    def _blank_result(self, experiment: Experiment) -> Result:
        """A result that names its row, and holds nothing yet."""
        split = self.planner.shared_splits.get(experiment.seed)
        return Result(
            format=FORMAT,
            experiment=experiment,
            data=replace(self.data, notes=[*self.data.notes, *(split.notes if split else [])]),
            default_folds=self.planner.default_folds,
            origins=[self.origin],
            budget=experiment.counts(),
            split=split.fingerprint if split else "",
            versions=versions("cxr-harness") | library_versions(experiment.backend),
        )

    def _log(self, record: Path, experiment: Experiment, errors: Iterable[Exception]) -> Path:
        blocks = [f"{SIGNATURE}, for: {experiment.command}"]
        for error in errors:
            blocks += [
                str(error),
                getattr(error, "trace", "".join(traceback.format_exception(error))),
            ]
        name = record.relative_to(self.out / "results").with_suffix(".log")
        path = free_path(self.out / "logs" / name)
        write_output(path, "\n\n".join(blocks).encode(errors="backslashreplace"))
        return path


def predictions_of(
    data: LabelledDataset, rows: Indices, values: Array, fold: int = 0, leaks: Sequence[str] = ()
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
        np.array(leaks or [""] * len(rows)),
        probabilities,
    ).where(np.argsort(paths, kind="stable"))
