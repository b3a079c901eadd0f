"""The tasks that train: one trial, and a final fit."""

import math
import random
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from harness.execution import instruments
from harness.execution.task import CachedTask
from harness.experiment.records import Fit, Trial
from harness.experiment.tasks.inputs import Inputs, make_inputs
from harness.plugin import Array, Job, Method, Part, Setup, Stage
from harness.plugin.contract import ContractError, checked_features, checked_probabilities
from harness.plugin.loader import load_method
from harness.plugin.space import Value
from harness.plugin.used_settings import WatchedSettings, require_read
from harness.scoring import metrics
from harness.scoring.predictions import confusion_matrix

MODEL, OUTPUTS = "model", "outputs.npy"
_ABOUT_SIZE = re.compile(
    r"cannot be multiplied|too small|height|input size|invalid for input|size (of|would)"
)
_memos: dict[str, dict[Any, Any]] = {}


class _Hopeless(BaseException):
    """Ends a trial. It passes through a plugin's `except Exception`."""


@dataclass
class _Monitor:
    """Scores each epoch that a stage reports."""

    labels: Array
    classes: int
    limits: tuple[float, ...]
    losses: list[float] = field(default_factory=list)
    best: Array | None = None
    """The confusion matrix of the best epoch."""
    reports: int = 0
    images: int = 0

    def report(self, values: Array) -> float:
        probabilities = checked_probabilities(values, len(self.labels), self.classes, finite=False)
        loss = metrics.balanced_log_loss(self.labels, probabilities)
        limit = self.limits[self.reports] if self.reports < len(self.limits) else math.inf
        self.reports += 1
        if math.isfinite(loss):
            if loss < min(self.losses, default=math.inf):
                self.best = confusion_matrix(self.labels, probabilities.argmax(1), self.classes)
            self.losses.append(round(loss, 6))
            if min(self.losses) > limit:
                raise _Hopeless
        return loss

    def count(self, images: int) -> None:
        self.images += images
        instruments.report_images(images)


@dataclass(frozen=True, kw_only=True)
class Training:
    """What the trials and the final fit of one stage share."""

    stage: str
    key: str
    train: tuple[Inputs, Array]
    """Inputs and labels, as is `val`."""
    val: tuple[Inputs, Array]
    setup: Setup
    images_per_epoch: int
    prepares_batches: bool
    gives_probabilities: bool
    must_read: list[str]
    cross_validation: int

    def parts(self, method: Method) -> list[Part]:
        stage, given = method.stage_named(self.stage), (self.train, self.val)
        return [Part(make_inputs(method, stage, inputs), labels.copy()) for inputs, labels in given]


@dataclass(frozen=True)
class _TrainingTask[R](CachedTask[R]):
    training: Training
    settings: dict[str, Value]
    epochs: int

    def given_paths(self) -> list[Path]:
        return [self.training.setup.weights] if self.training.setup.weights else []

    @contextmanager
    def job(self, stage: Stage, train: Part, val: Part, monitor: _Monitor) -> Iterator[Job]:
        """A job for the block to fit. The stage must have read its settings when that ends."""
        training, method = self.training, load_method(self.plugin)
        random.seed(seed := training.setup.seed)  # For libraries that draw from a global state.
        np.random.seed(seed)  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            torch.manual_seed(seed)
        settings = WatchedSettings(self.settings)
        setup = replace(training.setup, settings=settings, device=instruments.DEVICE)
        job = Job(
            **vars(setup),
            train=train,
            val=val,
            epochs=self.epochs,
            images_per_epoch=training.images_per_epoch,
            report=monitor.report,
            balanced=training.prepares_batches and stage.balance_classes,
            augmentation=method.augmentation if training.prepares_batches else None,
            on_images=monitor.count,
            memo={} if setup.plain else _memos.setdefault(training.key, {}),
        )
        try:
            yield job
        except (RuntimeError, ValueError, AssertionError) as error:
            if setup.size == method.input.size or not _ABOUT_SIZE.search(str(error)):
                raise
            raise ContractError(
                f"it failed on {setup.size} px images. If it needs its own {method.input.size} px, "
                f"or some least size, give Input a min_size. {type(error).__name__}: {error}"
            ) from error
        require_read(stage, settings, training.must_read)


@dataclass(frozen=True)
class RunTrial(_TrainingTask[Trial]):
    cache_kind, returns = "trials", Trial
    limits: tuple[float, ...]
    """After each epoch, the trial stops if its best loss is above that epoch's limit."""

    def run(self) -> Trial:
        training, method, pruned = self.training, load_method(self.plugin), False
        if training.key not in _memos:
            _memos.clear()
        stage, (train, val) = method.stage_named(training.stage), training.parts(method)
        pairs = _folds(train, training.cross_validation) or [(train, val)]
        monitors = [_Monitor(held.labels, training.setup.classes, self.limits) for _, held in pairs]
        with instruments.timed() as watch:
            try:
                for (rest, held), monitor in zip(pairs, monitors, strict=True):
                    with self.job(stage, rest, held, monitor) as job:
                        model = stage.fit(job)
                        if not monitor.reports:
                            monitor.report(model.predict(held.inputs))
            except _Hopeless:
                pruned = True

        matrices = [monitor.best for monitor in monitors if monitor.best is not None]
        losses, accuracy = [], None
        if len(matrices) == len(monitors):
            best = [min(monitor.losses) for monitor in monitors]
            losses = monitors[0].losses if len(best) == 1 else [round(sum(best) / len(best), 6)]
            pooled = metrics.overall(np.sum(matrices, axis=0))
            accuracy = round(float(pooled["balanced_accuracy"]), 6)
        return Trial(
            settings=self.settings,
            status="pruned" if pruned else "complete" if losses else "diverged",
            losses=losses,
            balanced_accuracy=accuracy,
            seconds=round(watch.seconds, 4),
            peak_memory=instruments.peak_memory(),
        )


@dataclass(frozen=True)
class FitStage(_TrainingTask[Fit]):
    cache_kind, returns = "models", Fit
    keeps_outputs: bool

    def run(self) -> Fit:
        _memos.clear()  # Nothing is reused from the search, so the time is the stage's own.
        training, method, confusion = self.training, load_method(self.plugin), None
        stage, (train, val) = method.stage_named(training.stage), training.parts(method)
        monitor = _Monitor(val.labels, classes := training.setup.classes, ())
        with instruments.timed() as watch, self.job(stage, train, val, monitor) as job:
            model = stage.fit(job)
        if training.gives_probabilities:
            outputs = checked_probabilities(model.predict(val.inputs), len(val), classes)
            confusion = confusion_matrix(val.labels, outputs.argmax(1), classes).tolist()
            if not monitor.reports:
                monitor.report(outputs)
        if self.keeps_outputs:
            if stage is not method.stage:
                outputs = checked_features(model.features(val.inputs), len(val))
            np.save(self.folder / OUTPUTS, outputs)
        (self.folder / MODEL).mkdir(exist_ok=True)
        model.save(self.folder / MODEL)
        files = [path for path in (self.folder / MODEL).rglob("*") if path.is_file()]
        return Fit(
            losses=monitor.losses,
            validation=confusion,
            seconds=round(watch.seconds, 6) or 1e-6,
            images=monitor.images or len(train),
            parameters=None if model.parameters is None else int(model.parameters),
            bytes=sum(path.stat().st_size for path in files),
            peak_memory=instruments.peak_memory(),
            peak_gpu_memory=instruments.peak_gpu_memory() if stage.uses_gpu else 0,
            device=instruments.device_name(stage.uses_gpu),
        )


def _folds(part: Part, count: int) -> list[tuple[Part, Part]]:
    """Stratified folds by image, as the papers cut them."""
    if not count:
        return []
    count = max(2, min(count, int(np.bincount(part.labels).min())))
    fold = np.empty(len(part), dtype=np.intp)
    fold[np.argsort(part.labels, kind="stable")] = np.arange(len(part)) % count

    def subset(chosen: Array) -> Part:
        return Part(part.inputs[chosen], part.labels[chosen])

    return [(subset(fold != index), subset(fold == index)) for index in range(count)]
