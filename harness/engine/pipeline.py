"""One fold of one method: search and fit each stage in turn. Every job is cached."""

from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from harness.cache import cached_folder, cached_value, forget
from harness.engine.allowance import capped
from harness.engine.calling import Caller
from harness.engine.fitted import FittedStages
from harness.engine.search import Settings, grid, search, winner
from harness.files import digest
from harness.plugin.space import defaults
from harness.results.records import Fit, StageRecord, Trial
from harness.worker.requests import (
    FitRequest,
    StageSpec,
)


class Pipeline:
    def __init__(self, caller: Caller) -> None:
        self.caller, self.plan, self.number = caller, caller.plan, caller.fold
        self.fitted = FittedStages(caller)
        self.data, self.fold, self.last = self.plan.split.data, self.fitted.fold, self.fitted.last
        self.paper = self.plan.spec.paper if self.plan.is_papers_own else None

    def fit(self) -> FittedStages:
        shared = None
        if self.paper and self.number and not self.plan.conditions.options.published:
            # Repeats share the first one's search, which the cache holds.
            shared = Pipeline(replace(self.caller, fold=0)).fit()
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
        return self.fitted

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
        images = {
            p: self.fitted.images(self.data.dataset, rows[p], variants.get(p)) for p in places
        }
        (train, seconds), (val, _) = (self.fitted.inputs(stage, images[part]) for part in places)
        folds = self.paper.head_folds if self.paper and not stage.in_epochs else 0
        gives_probabilities = stage is self.last or stage.in_epochs
        key = digest(
            (plan.code, stage.id, [self.fitted.records[name].model for name in stage.sources]),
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
                "trials", key, Trial, lambda: self.caller.train(stage, index, asked)
            )
            self.caller.done(stage, index)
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
            fit = self.caller.train(stage, None, asked, folder / "model")
            (folder / "fit.json").write_bytes(msgspec.json.encode(fit))

        key = digest(request.key, settings, asked.epochs)
        folder = cached_folder("models", key, build)
        self.caller.done(stage, None)
        fit = msgspec.json.decode((folder / "fit.json").read_bytes(), type=Fit)
        record = StageRecord(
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
        self.fitted.add(record, folder / "model")
        return fit

    def _pick_on_test(
        self, stage: StageSpec, request: FitRequest, candidates: list[Settings], seconds: float
    ) -> None:
        """A paper's own step. The harness does the picking: no plugin sees a test label."""
        trials = []
        for index, settings in enumerate(candidates):
            fit = self._fit(stage, request, settings, [], seconds)
            right = (
                self.fitted.test_probabilities().argmax(axis=1) == self.data.labels[self.fold.test]
            )
            self.caller.done(stage, index)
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
