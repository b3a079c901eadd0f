"""A result as a row of a table: its scores and its cost."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Any

import msgspec
import numpy as np

from harness.common.class_names import COVID, meaning
from harness.experiment.experiment import Experiment
from harness.experiment.records import StageRecord
from harness.results.records import Result
from harness.results.score_cache import ScoreCache
from harness.results.store import TEST, Stored, predictions_path
from harness.scoring import metrics
from harness.scoring.influence import Influence, influences
from harness.scoring.predictions import Predictions
from harness.scoring.scores import Scores, score
from harness.storage.digests import digest

_NAMING_FIELDS = ("method", "variant", "protocol", "budget", "folds", "region", "seed", "command")
STILL_FALLING = 0.98
"""A last epoch whose loss is below this share of the best before it was still improving."""


class Cost(msgspec.Struct, frozen=True):
    """Times are totals over folds; a stage that rows share is charged to each."""

    search_seconds: float
    fit_seconds: float
    train_images_per_second: float
    predict_images_per_second: float
    latency_seconds: float
    peak_memory_bytes: int
    peak_gpu_memory_bytes: int
    parameters: int | None
    model_bytes: int
    device: str


class _Summary(msgspec.Struct, frozen=True):
    """All that a table takes from a result's predictions."""

    scores: Scores
    fold_accuracies: list[float]
    leaks: dict[str, list[int]]
    """Of each kind, by class."""
    external: dict[str, Scores]
    pooled_external: Scores | None


@dataclass(eq=False)
class Row:
    stored: Stored
    cache: ScoreCache = field(default_factory=ScoreCache)
    rank: int | None = None
    level_with_leader: bool = False
    """Whether it cannot be told from the leader, as holds for all that were fitted just once."""
    across_seeds: dict[str, Any] | None = None
    """Its method's standing over all seeds of this experiment, if it has several."""

    @property
    def result(self) -> Result:
        return self.stored.result

    @property
    def experiment(self) -> Experiment:
        return self.result.experiment

    @property
    def label(self) -> str:
        return self.experiment.label

    @property
    def is_method(self) -> bool:
        return not (self.result.baseline or self.result.control)

    @property
    def stages(self) -> list[StageRecord]:
        return [stage for fold in self.result.folds for stage in fold.stages]

    @cached_property
    def key(self) -> str:
        """A digest of its predictions, and of how they are scored."""
        return digest(self.result.files, self.result.headline, self.experiment.protocol)

    @cached_property
    def _summary(self) -> _Summary:
        def compute() -> _Summary:
            own, external = self.predictions, list(self.external.values())
            leaks = {
                kind: np.bincount(
                    own.labels[own.leaks == kind], minlength=len(own.classes)
                ).tolist()
                for kind in ("copy", "patient")
            }
            by_name = {name: score(each) for name, each in self.external.items()}
            pooled = score(Predictions.joined(external)) if external else None
            return _Summary(score(own), self._fold_accuracies, leaks, by_name, pooled)

        return self.cache.get(self.key, _Summary, compute)

    @property
    def fold_accuracies(self) -> list[float]:
        return self._summary.fold_accuracies

    @cached_property
    def _fold_accuracies(self) -> list[float]:
        every = self.stored.predictions
        return [float(every.correct[every.folds == fold].mean()) for fold in np.unique(every.folds)]

    @cached_property
    def predictions(self) -> Predictions:
        """Those that the row is scored on: all, unless its paper reports one of its repeats."""
        every, headline = self.stored.predictions, self.result.headline
        if headline == "mean":
            return every
        return every.where(
            every.folds == (0 if headline == "first" else np.argmax(self._fold_accuracies))
        )

    @property
    def scores(self) -> Scores:
        return self._summary.scores

    @property
    def ranking_score(self) -> float:
        return self.scores.overall[self.experiment.rules.metric]

    @property
    def chance(self) -> float:
        """The ranking score of a guess."""
        return 0.5 if self.experiment.rules.metric == "auc" else 1 / len(self.result.data.classes)

    @cached_property
    def influences(self) -> list[Influence]:
        return influences(self.predictions, self.experiment.rules.metric)

    @cached_property
    def external(self) -> dict[str, Predictions]:
        return {each.name: self.stored.read(each.name) for each in self.result.external}

    @property
    def external_scores(self) -> dict[str, Scores]:
        return self._summary.external

    @property
    def pooled_external(self) -> Scores | None:
        return self._summary.pooled_external

    @property
    def validation_balanced_accuracy(self) -> float:
        matrices = [fold.stages[-1].fit.validation for fold in self.result.folds]
        return float(metrics.overall(np.sum(np.array(matrices), axis=0))["balanced_accuracy"])

    @property
    def still_improving(self) -> bool:
        curves = [stage.fit.losses for stage in self.stages]
        return any(
            len(curve) > 1 and curve[-1] < STILL_FALLING * min(curve[:-1]) for curve in curves
        )

    @property
    def failed_trials(self) -> int:
        return sum(bool(trial.error) for stage in self.stages for trial in stage.trials)

    def leak_counts(self, label: int | None = None) -> dict[str, int]:
        """Test images with a copy in training, and others whose patient is there."""
        leaks = self._summary.leaks.items()
        return {kind: sum(counts) if label is None else counts[label] for kind, counts in leaks}

    def covid_leaks(self) -> tuple[int, int] | None:
        """How many COVID-19 test images leaked in either way, and how many there are."""
        meanings = [meaning(name) for name in self.scores.classes]
        if COVID not in meanings:
            return None
        label = meanings.index(COVID)
        return sum(self.leak_counts(label).values()), sum(self.scores.confusion[label])

    @cached_property
    def cost(self) -> Cost:
        stages, folds = self.stages, self.result.folds
        trials = [trial for stage in stages for trial in stage.trials]
        fits = [stage.fit for stage in folds[0].stages]
        on_pixels = [stage.fit for stage in stages if stage.reads_pixels]
        counts = [fit.parameters for fit in fits if fit.parameters is not None]
        return Cost(
            search_seconds=sum(trial.seconds for trial in trials),
            fit_seconds=sum(stage.fit.seconds + stage.feature_seconds for stage in stages),
            train_images_per_second=sum(f.images for f in on_pixels)
            / sum(f.seconds for f in on_pixels),
            predict_images_per_second=median(fold.timing.images_per_second for fold in folds),
            latency_seconds=median(fold.timing.latency_seconds for fold in folds),
            peak_memory_bytes=max(
                [s.fit.peak_memory for s in stages] + [t.peak_memory for t in trials]
            ),
            peak_gpu_memory_bytes=max(stage.fit.peak_gpu_memory for stage in stages),
            parameters=sum(counts) if counts else None,
            model_bytes=sum(fit.bytes for fit in fits),
            device=" and ".join(sorted({stage.fit.device for stage in stages})),
        )

    def as_json(self, out: Path) -> dict[str, Any]:
        result, experiment = self.result, self.experiment
        identity = {
            **{name: getattr(experiment, name) for name in _NAMING_FIELDS},
            "dataset": result.data.name,
            "data_path": result.origins[0].text if result.origins[0].path else None,
            "data_fingerprint": result.data.fingerprint,
            "classes": len(result.data.classes),
            **{name: getattr(result.data, name) for name in ("synthetic", "pretrained", "notes")},
            "published": self.stored.shipped,
            "experiment": msgspec.json.decode(msgspec.json.encode(experiment)),
        }
        if result.error:
            return identity | {"error": result.error}
        path = predictions_path(self.stored.path, TEST)
        return identity | msgspec.to_builtins(
            {
                "rank": self.rank,
                "level_with_leader": self.level_with_leader,
                "across_seeds": self.across_seeds,
                "ranked_by": experiment.rules.metric,
                "control": bool(result.control),
                **self.scores.as_json(),
                "fold_accuracies": self.fold_accuracies,
                "validation_balanced_accuracy": self.validation_balanced_accuracy,
                "still_improving": self.still_improving,
                "failed_trials": self.failed_trials,
                "leaks": self.leak_counts(),
                "external": {name: each.as_json() for name, each in self.external_scores.items()},
                "settings": {stage.name: stage.settings for stage in result.folds[0].stages},
                "backend": next((stage.backend for stage in self.stages if stage.backend), None),
                **msgspec.structs.asdict(self.cost),
                "predictions": (path if self.stored.shipped else path.relative_to(out)).as_posix(),
            }
        )
