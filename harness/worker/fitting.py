"""The jobs that train: one trial, and a final fit."""

import math
import random
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from harness.machine import peak_memory
from harness.plugin import Array, Job, Model, Part
from harness.results.records import Fit, Trial
from harness.scoring import metrics
from harness.scoring.predictions import confusion_matrix
from harness.worker import session
from harness.worker.contract import checked_probabilities
from harness.worker.inputs import make_inputs
from harness.worker.loading import load_method, load_stage
from harness.worker.requests import FitRequest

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
    confusion: Array | None = None
    """Of the best epoch."""
    reports: int = 0
    images: int = 0

    def report(self, values: Array) -> float:
        probabilities = checked_probabilities(values, len(self.labels), self.classes, finite=False)
        loss = metrics.balanced_log_loss(self.labels, probabilities)
        self.reports += 1
        if math.isfinite(loss):
            if loss < min(self.losses, default=math.inf):
                self.confusion = confusion_matrix(
                    self.labels, probabilities.argmax(1), self.classes
                )
            self.losses.append(round(loss, 6))
            if (
                self.reports <= len(self.limits)
                and min(self.losses) > self.limits[self.reports - 1]
            ):
                raise _Hopeless
        return loss

    def count(self, images: int) -> None:
        self.images += images
        session.report_images(images)


def trial(request: FitRequest) -> Trial:
    if request.key not in _memos:
        _memos.clear()
    memo = _memos.setdefault(request.key, {})
    train, val = _parts(request)
    pairs = _folds(train, request.cross_validation) if request.cross_validation else [(train, val)]
    monitors = [_Monitor(held.labels, request.classes, request.limits) for _, held in pairs]
    pruned = False
    with session.timed() as watch:
        try:
            for (rest, held), monitor in zip(pairs, monitors, strict=True):
                model = _fit(request, rest, held, monitor, memo)
                if not monitor.reports:
                    monitor.report(model.predict(held.inputs))
        except _Hopeless:
            pruned = True

    matrices = [monitor.confusion for monitor in monitors if monitor.confusion is not None]
    losses, accuracy = [], None
    if len(matrices) == len(monitors):
        best = [min(monitor.losses) for monitor in monitors]
        losses = monitors[0].losses if len(monitors) == 1 else [round(sum(best) / len(best), 6)]
        accuracy = round(float(metrics.overall(np.sum(matrices, axis=0))["balanced_accuracy"]), 6)
    return Trial(
        settings=request.settings,
        status="pruned" if pruned else "complete" if losses else "diverged",
        losses=losses,
        balanced_accuracy=accuracy,
        seconds=round(watch.seconds, 4),
        peak_memory=peak_memory(),
    )


def fit(request: FitRequest, folder: Path) -> Fit:
    """Fit with nothing reused from the search, so that the time is the stage's own, and save."""
    _memos.clear()
    train, val = _parts(request)
    monitor = _Monitor(val.labels, request.classes, ())
    with session.timed() as watch:
        model = _fit(request, train, val, monitor, {})
    validation = None
    if request.gives_probabilities:
        probabilities = checked_probabilities(model.predict(val.inputs), len(val), request.classes)
        validation = confusion_matrix(val.labels, probabilities.argmax(1), request.classes).tolist()
        if not monitor.reports:
            monitor.report(probabilities)
    folder.mkdir(exist_ok=True)
    model.save(folder)
    return Fit(
        losses=monitor.losses,
        validation=validation,
        seconds=round(watch.seconds, 6) or 1e-6,
        images=monitor.images or len(train),
        parameters=model.parameters,
        bytes=sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()),
        peak_memory=peak_memory(),
        peak_gpu_memory=session.peak_gpu_memory(),
        device=session.device_name(),
    )


def seed_globals(seed: int) -> None:
    """For libraries that draw from a global state."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def _fit(
    request: FitRequest, train: Part, val: Part, monitor: _Monitor, memo: dict[Any, Any]
) -> Model:
    method = load_method(request.plugin)
    seed_globals(request.seed)
    job = Job(
        classes=request.classes,
        size=request.size,
        channels=method.input.channels,
        settings=dict(request.settings),
        seed=request.seed,
        device=session.DEVICE,
        precision=request.precision,
        weights=request.weights,
        train=train,
        val=val,
        epochs=request.epochs,
        images_per_epoch=request.images_per_epoch,
        report=monitor.report,
        balanced=not request.papers_own,
        augmentation=None if request.papers_own else method.augmentation,
        on_images=monitor.count,
        memo=memo,
    )
    return load_stage(request.plugin, request.stage).fit(job)


def _parts(request: FitRequest) -> tuple[Part, Part]:
    method, stage = load_method(request.plugin), load_stage(request.plugin, request.stage)
    return (
        Part(make_inputs(method, stage, request.train), request.train_labels.copy()),
        Part(make_inputs(method, stage, request.val), request.val_labels.copy()),
    )


def _folds(part: Part, count: int) -> list[tuple[Part, Part]]:
    """Stratified folds by image, as the papers cut them."""
    count = max(2, min(count, int(np.bincount(part.labels).min())))
    fold = np.empty(len(part), dtype=np.intp)
    fold[np.argsort(part.labels, kind="stable")] = np.arange(len(part)) % count

    def subset(chosen: Array) -> Part:
        return Part(part.inputs[chosen], part.labels[chosen])

    return [(subset(fold != index), subset(fold == index)) for index in range(count)]
