"""Turning what a run has fitted, or failed to fit, into stored results."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from harness.api.leaderboard import write_leaderboard
from harness.data.split import Indices, LabelledDataset
from harness.experiment.experiment import Experiment
from harness.experiment.fold_fitter import FittedFold
from harness.experiment.planner import Planner
from harness.experiment.training_plan import TrainingPlan, trainer_versions
from harness.plugin import Array
from harness.results import store
from harness.results.records import FORMAT, Data, Result
from harness.scoring.predictions import Predictions, rounded
from harness.storage.digests import bytes_digest
from harness.storage.files import write_atomically
from harness.storage.versions import library_versions, versions


class Recorder:
    def __init__(self, out: Path, planner: Planner, say: Callable[[str], None]) -> None:
        self.out, self.planner, self.say = out, planner, say
        self.paths: list[Path] = []
        """The record of each row of this run."""

    def reuse(self, plan: TrainingPlan) -> bool:
        """Whether the plan's result is stored already."""
        earlier = self._earlier(plan)
        if earlier is None or any(e.record not in earlier.result.external for e in plan.external):
            return False
        self.paths.append(earlier.path)
        store.forget_failure(earlier.path)
        return True

    def save(self, plan: TrainingPlan, fitted: Sequence[FittedFold]) -> None:
        data, rules = plan.split.data, plan.experiment.rules
        tested = [
            _predictions(data, fold.test, fitted[number].test, number, rules.leaks(data, fold))
            for number, fold in enumerate(plan.split.folds)
        ]
        contents = {store.TEST: Predictions.joined(tested).to_csv().encode()}
        for other, values in zip(plan.external, fitted[0].external, strict=True):
            predictions = _predictions(other.data, other.data.rows, values, 0, [""] * len(values))
            contents[other.record.name] = predictions.to_csv().encode()
        external, folds = [other.record for other in plan.external], [f.record for f in fitted]
        if earlier := self._earlier(plan):  # Only external sets were added: keep the others.
            external += [each for each in earlier.result.external if each.name not in contents]
            contents = earlier.contents | contents
        result = replace(self._planned_result(plan), folds=folds, external=external)
        self.paths.append(store.save(self.out, result, contents))
        write_leaderboard(self.out)
        self.say(f"{result.label}: saved")

    def fail(self, experiment: Experiment, error: Exception) -> None:
        """Record the failure beside any earlier result, with a log."""
        path = store.save(self.out, replace(self._blank_result(experiment), error=str(error)), {})
        self.paths.append(path)
        log = self.out / "logs" / path.relative_to(self.out / "results").with_suffix(".log")
        write_atomically(
            log, f"{experiment.command}\n{error}\n\n{getattr(error, 'trace', '')}".encode()
        )
        self.say(f"{experiment.label} failed: {error} (log: {log})")

    def _earlier(self, plan: TrainingPlan) -> store.Stored | None:
        try:
            stored = store.load(store.result_path(self.out, self._planned_result(plan)))
        except store.DamagedError:
            return None
        return stored if stored.result.key == plan.key else None

    def _blank_result(self, experiment: Experiment) -> Result:
        """A result that names its row, and holds nothing yet."""
        split = self.planner.shared_splits.get(experiment.seed)
        return Result(
            format=FORMAT,
            experiment=experiment,
            data=Data.of(self.planner.data),
            budget=experiment.counts(),
            split=split.fingerprint if split else "",
            versions=versions("cxr-harness") | library_versions(experiment.backend),
        )

    def _planned_result(self, plan: TrainingPlan) -> Result:
        return replace(
            self._blank_result(plan.experiment),
            key=plan.key,
            plugin=bytes_digest(plan.plugin.code),
            trainers=trainer_versions(plan.method.stages),
            precision=plan.precision,
            resolution=plan.size,
            baseline=plan.method.baseline,
            headline=plan.paper.headline,
        )


def _predictions(
    data: LabelledDataset, rows: Indices, values: Array, fold: int, leaks: list[str]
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
