"""One fold of one method: search and fit each stage in turn, then predict. Every job is cached."""

import time
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from harness.cache import cached_folder, cached_value, forget
from harness.data.dataset import Dataset
from harness.data.split import Rows
from harness.engine.allowance import capped, work
from harness.engine.plan import Plan
from harness.engine.pool import Pool
from harness.engine.process import Call
from harness.engine.progress import Progress
from harness.engine.search import Settings, grid, search, winner
from harness.errors import MethodError
from harness.files import digest
from harness.plugin import Array
from harness.plugin.space import defaults
from harness.results.records import Fit, FoldRecord, StageRecord, Timing, Trial
from harness.worker.requests import (
    MODEL_FORMAT,
    FitRequest,
    Images,
    Inputs,
    SavedModel,
    SavedStage,
    StageSpec,
)


@dataclass
class Deadline:
    """One method's time limit, which starts with its first job."""

    seconds: float | None
    end: float | None = None

    def remaining(self) -> float | None:
        if self.seconds is None:
            return None
        self.end = self.end or time.monotonic() + self.seconds
        return max(self.end - time.monotonic(), 0.001)


def expected_jobs(plan: Plan, fold: int) -> Iterator[tuple[Hashable, float]]:
    for stage in plan.spec.stages:
        given = plan.allowance(stage, fold)
        for index in range(0 if plan.is_papers_own and fold else given.trials):
            yield _job(plan, fold, stage, index), work(stage, given, plan.size, given.trial_epochs)
        yield _job(plan, fold, stage, None), work(stage, given, plan.size, given.epochs)


def _job(plan: Plan, fold: int, stage: StageSpec, trial: int | None) -> Hashable:
    return (plan.code, plan.spec.input_id, stage.id, plan.split.fingerprint, fold, trial)


class Pipeline:
    def __init__(
        self, plan: Plan, fold: int, pool: Pool, progress: Progress, deadline: Deadline
    ) -> None:
        self.plan, self.number, self.fold = plan, fold, plan.split.folds[fold]
        self.pool, self.progress, self.deadline = pool, progress, deadline
        self.data, self.paper = plan.split.data, plan.spec.paper if plan.is_papers_own else None
        self.stages = {stage.name: stage for stage in plan.spec.stages}
        self.last = plan.spec.stages[-1]
        self.records: dict[str, StageRecord] = {}
        self.saved: dict[str, SavedStage] = {}

    def fit(self) -> None:
        shared = None
        if self.paper and self.number and not self.plan.conditions.options.published:
            shared = Pipeline(self.plan, 0, self.pool, self.progress, self.deadline)
            shared.fit()  # Repeats share the first one's search, which the cache holds.
        for stage in self.plan.spec.stages:
            request, seconds = self._request(stage)
            candidates = grid(self.plan.space(stage, self.number))
            if shared:
                self._fit(stage, request, shared.records[stage.name].settings, [], seconds)
            elif self.paper and self.paper.pick_head_on_test and stage is self.last and candidates:
                self._pick_on_test(stage, request, candidates, seconds)
            else:
                trials = self._search(stage, request)
                space = self.plan.space(stage, self.number)
                settings = winner(trials).settings if trials else defaults(space)
                self._fit(stage, request, settings, trials, seconds)

    def probabilities(self, dataset: Dataset, rows: Rows, variants: Rows | None = None) -> Array:
        return np.load(self._outputs(self.last, self._images(dataset, rows, variants))[0])

    def test_probabilities(self) -> Array:
        return self.probabilities(self.data.dataset, self.fold.test, self.fold.variants.get("test"))

    def record(self) -> FoldRecord:
        images = self._images(self.data.dataset, self.fold.val, None)
        timing = cached_value(
            "timings",
            digest(self.records[self.last.name].model),
            Timing,
            lambda: self._call(
                "predicting.time_inference", self.plan.plugin, self._model(), images
            ),
        )
        sizes = {part: len(rows) for part, rows in self.fold.parts().items()}
        return FoldRecord(stages=list(self.records.values()), timing=timing, sizes=sizes)

    def _request(self, stage: StageSpec) -> tuple[FitRequest, float]:
        """A request that lacks only its settings, and the seconds that its features took."""
        plan, given, labels = self.plan, self.plan.allowance(stage, self.number), self.data.labels
        places = {
            "train": capped(labels[self.fold.train], given.rows),
            "val": np.arange(len(self.fold.val)),
        }
        rows = {part: self.fold.parts()[part][chosen] for part, chosen in places.items()}
        variants = {
            part: v[places[part]] for part, v in self.fold.variants.items() if part in places
        }
        images = {p: self._images(self.data.dataset, rows[p], variants.get(p)) for p in places}
        (train, seconds), (val, _) = (self._inputs(stage, images[part]) for part in places)
        folds = self.paper.head_folds if self.paper and not stage.in_epochs else 0
        gives_probabilities = stage is self.last or stage.in_epochs
        key = digest(
            (plan.code, stage.id, [self.records[name].model for name in stage.sources]),
            [(images[part].key, labels[rows[part]].tolist()) for part in places],
            (plan.weight_digests.get(stage.name), plan.backend(stage), plan.spec.augmentation),
            (given.images_per_epoch, plan.is_papers_own, folds, gives_probabilities),
            (plan.split.seed, plan.conditions.precision, plan.conditions.hardware),
        )
        request = FitRequest(
            plugin=plan.plugin,
            stage=stage.name,
            key=key,
            classes=len(self.data.classes),
            size=plan.size,
            seed=plan.split.seed,
            precision=plan.conditions.precision,
            weights=plan.weights.get(stage.name),
            train=train,
            train_labels=labels[rows["train"]],
            val=val,
            val_labels=labels[rows["val"]],
            images_per_epoch=given.images_per_epoch,
            papers_own=plan.is_papers_own,
            gives_probabilities=gives_probabilities,
            cross_validation=folds,
        )
        return request, seconds

    def _search(self, stage: StageSpec, request: FitRequest) -> list[Trial]:
        plan, given = self.plan, self.plan.allowance(stage, self.number)
        keys = []

        def evaluate(index: int, settings: Settings, limits: tuple[float, ...]) -> Trial:
            asked = replace(request, settings=settings, epochs=given.trial_epochs, limits=limits)
            key = digest(request.key, settings, given.trial_epochs, limits)
            keys.append(key)
            trial = cached_value(
                "trials", key, Trial, lambda: self._train(stage, index, "trial", asked)
            )
            self.progress.drop(_job(plan, self.number, stage, index))
            return trial

        prune_epochs = given.trial_epochs if plan.conditions.budget.prunes else 0
        space, batch = plan.space(stage, self.number), plan.conditions.options.trial_batch
        trials = search(space, given.trials, plan.split.seed, evaluate, batch, prune_epochs)
        if not any(trial.losses for trial in trials):  # A failure is tried again, not replayed.
            for key in keys:
                forget("trials", key)
        return trials

    def _fit(
        self,
        stage: StageSpec,
        request: FitRequest,
        settings: Settings,
        trials: list[Trial],
        feature_seconds: float,
    ) -> Fit:
        asked = replace(
            request, settings=settings, epochs=self.plan.allowance(stage, self.number).epochs
        )

        def build(folder: Path) -> None:
            fit = self._train(stage, None, "fit", asked, folder / "model")
            (folder / "fit.json").write_bytes(msgspec.json.encode(fit))

        key = digest(request.key, settings, asked.epochs)
        folder = cached_folder("models", key, build)
        self.progress.drop(_job(self.plan, self.number, stage, None))
        fit = msgspec.json.decode((folder / "fit.json").read_bytes(), type=Fit)
        self.saved[stage.name] = SavedStage(str(folder / "model"), settings)
        self.records[stage.name] = StageRecord(
            name=stage.name,
            reads_pixels=not stage.sources,
            settings=settings,
            trials=trials,
            fit=fit,
            feature_seconds=feature_seconds,
            model=key,
            weights=self.plan.weight_digests.get(stage.name, ""),
            backend=stage.backend,
        )
        return fit

    def _pick_on_test(
        self, stage: StageSpec, request: FitRequest, candidates: list[Settings], seconds: float
    ) -> None:
        """A paper's own step. The harness does the picking: no plugin sees a test label."""
        trials = []
        for index, settings in enumerate(candidates):
            fit = self._fit(stage, request, settings, [], seconds)
            right = self.test_probabilities().argmax(axis=1) == self.data.labels[self.fold.test]
            self.progress.drop(_job(self.plan, self.number, stage, index))
            trials.append(
                Trial(
                    settings=settings,
                    status="complete",
                    losses=fit.losses,
                    balanced_accuracy=None,
                    seconds=fit.seconds,
                    peak_memory=fit.peak_memory,
                    test_accuracy=round(float(right.mean()), 6),
                )
            )
        best = max(trials, key=lambda trial: trial.test_accuracy or 0)
        self._fit(stage, request, best.settings, trials, seconds)

    def _train(
        self, stage: StageSpec, index: int | None, task: str, asked: FitRequest, *more: Path
    ) -> Any:
        plan, given = self.plan, self.plan.allowance(stage, self.number)
        job, whole = (
            _job(plan, self.number, stage, index),
            work(stage, given, plan.size, asked.epochs),
        )
        activity = " ".join(
            [plan.result.label]
            + [f"fold {self.number + 1}"] * (len(plan.split.folds) > 1)
            + [stage.name] * (len(self.stages) > 1)
            + ["fit" if index is None else f"trial {index + 1}/{given.trials}"]
        )

        def on_images(count: int) -> None:
            self.progress.advance(
                job, whole * count / (asked.epochs * asked.images_per_epoch), activity
            )

        on_images(0)
        outcome = self._call(f"fitting.{task}", asked, *more, on_images=on_images)
        epochs_run = len(outcome.losses) if stage.in_epochs else asked.epochs
        self.progress.reach(job, whole * (1 - epochs_run / asked.epochs), activity)
        if stage.in_epochs:
            loss = f"validation loss {min(outcome.losses):.3f}" if outcome.losses else "diverged"
            stopped = ", stopped early" * (getattr(outcome, "status", "") == "pruned")
            self.progress.say(f"{activity}: {loss}{stopped}")
        return outcome

    def _inputs(self, stage: StageSpec, images: Images) -> tuple[Inputs, float]:
        if not stage.sources:
            return images, 0.0
        outputs = [self._outputs(self.stages[name], images) for name in stage.sources]
        return tuple(path for path, _ in outputs), round(sum(seconds for _, seconds in outputs), 4)

    def _outputs(self, stage: StageSpec, images: Images) -> tuple[Path, float]:
        """The file of a stage's features, or the last stage's probabilities, and its seconds."""
        as_features = stage is not self.last

        def build(folder: Path) -> None:
            inputs, path = self._inputs(stage, images)[0], folder / "outputs.npy"
            arguments = (self.plan.plugin, self._model(), stage.name, inputs, as_features, path)
            (folder / "seconds").write_text(str(self._call("predicting.write_outputs", *arguments)))

        key = digest(self.records[stage.name].model, images.key, as_features)
        folder = cached_folder("outputs", key, build)
        return folder / "outputs.npy", float((folder / "seconds").read_text())

    def _images(self, dataset: Dataset, rows: Rows, variants: Rows | None) -> Images:
        plan, file = self.plan, dataset.pixel_file(self.plan.size)
        drawn = None if variants is None else (variants.tolist(), plan.spec.augmentation)
        key = digest(file.parent.name, plan.spec.input_id, rows.tolist(), drawn)
        return Images(key, file, rows, variants)

    def _model(self) -> SavedModel:
        plan = self.plan
        return SavedModel(
            MODEL_FORMAT,
            plan.plugin.name,
            self.data.classes,
            plan.size,
            plan.split.seed,
            dict(self.saved),
        )

    def _call(
        self, task: str, *arguments: Any, on_images: Callable[[int], None] = lambda count: None
    ) -> Any:
        owner = f"{self.plan.key} {self.number}"
        call = Call(owner, task, arguments, self.deadline.remaining())
        try:
            return self.pool.call(call, on_images)
        except MethodError as error:
            if str(error) == "timed out":
                raise MethodError(
                    f"timed out after {self.deadline.seconds:g} s", error.trace
                ) from None
            raise
