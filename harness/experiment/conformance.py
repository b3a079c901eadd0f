"""`harness check`: fitting a method on generated images as a run does, to test its contract."""

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image

from harness.common.errors import InputError, MethodError
from harness.data.dataset import load_dataset
from harness.data.locations import locate
from harness.data.split import Fold, LabelledDataset, Split
from harness.execution.progress import Progress
from harness.execution.task_runner import TaskRunner
from harness.experiment.experiment import Experiment
from harness.experiment.fold_fitter import FoldFitter
from harness.experiment.fold_progress import FoldProgress
from harness.experiment.planner import describe
from harness.experiment.tasks.describe import MethodDescription
from harness.experiment.tasks.fit import OUTPUTS
from harness.experiment.training_plan import TrainingPlan
from harness.plugin import Array
from harness.plugin.discovery import Plugin
from harness.plugin.space import Fixed

_SEEDING = re.compile(
    r"default_rng|RandomState|Random|(manual_|set_|set_random_)?seed|random_state"
)
_IMAGES_PER_CLASS = 8
_OPTIONS = {"budget": "smoke", "seed": 1, "precision": "float32", "published": True}


@dataclass
class ConformanceCheck:
    plugin: Plugin
    tasks: TaskRunner
    """Its cache is a scratch folder."""

    @cached_property
    def method(self) -> MethodDescription:
        return describe(self.plugin, self.tasks)

    def findings(self) -> Iterator[tuple[str, str]]:
        """Each rule, with what is wrong, or with "" where it holds."""
        rules: dict[str, Callable[[], object]] = {
            "imports, and declares a method": lambda: self.method,
            "gives probabilities of the right shape": self._fit,
            "reloads as the same model": self._reloads,
            "predicts each image alone, in any batch or order": self._same_in_any_batch,
            "answers the same without the speed-ups": self._same_when_plain,
            "follows the seed": self._follows_seed,
            "takes any number of classes": self._takes_any_classes,
        }
        for number, (rule, test) in enumerate(rules.items()):
            try:
                test()
                yield rule, ""
            except (MethodError, InputError) as error:
                if number == 0 and isinstance(error, InputError):  # Such as a mistyped model.
                    raise
                yield rule, str(error)
                if number < 3:  # The other rules need a model that fits and loads.
                    return

    def _fit(self, classes: int = 3, cache: str = "first") -> tuple[FoldFitter, list[Array]]:
        """A fitted fold, and each stage's validation outputs from before it was saved."""
        stages, tasks = self.method.stages, replace(self.tasks, cache=self.tasks.cache / cache)
        fixed = [s.name for s in stages if isinstance(s.space.get("batch_size"), Fixed)]
        settings = {"epochs": 1, "images_per_epoch": 16} | {f"{n}.batch_size": 8 for n in fixed}
        experiment = Experiment.of(self.plugin.name, "", settings=settings, **_OPTIONS)
        split, hardware = _generated_split(self.tasks.cache, classes), tasks.pool.hardware()
        declared = (experiment, self.plugin, self.method)
        plan = TrainingPlan(*declared, split, hardware, keeps_outputs=True)
        fitter = FoldFitter(plan, 0, tasks, FoldProgress(plan, 0, Progress()))
        for stage in stages:
            fitter.search_and_fit(stage)
        folders = [Path(stage.folder).parent for stage in fitter.saved.stages.values()]
        return fitter, [np.load(folder / OUTPUTS) for folder in folders]

    def _reloaded_outputs(self, places: Array | slice) -> Iterator[tuple[str, bool]]:
        """For each stage, whether the saved model differs on these validation images."""
        fitter, expected = self._fit()
        images = fitter.images("val", places)
        for stage, outputs in zip(self.method.stages, expected, strict=True):
            yield stage.name, _differ(outputs[places], fitter.predict(images, stage))

    def _reloads(self) -> None:
        mend = "Make `save` write, and `load` restore, everything that `fit` learned"
        try:
            changed = [name for name, differs in self._reloaded_outputs(slice(None)) if differs]
        except MethodError as error:
            raise MethodError(f"it does not reload ({error}). {mend}") from None
        if changed:
            raise MethodError(f"'{changed[0]}' answers differently once reloaded. {mend}")

    def _same_in_any_batch(self) -> None:
        order = np.random.default_rng(1).permutation(3 * _IMAGES_PER_CLASS)
        for places, change in ((order, "order"), (order[:1], "size"), (order[3:8], "size")):
            if changed := [name for name, differs in self._reloaded_outputs(places) if differs]:
                raise MethodError(
                    f"'{changed[0]}' answers differently when the batch's {change} changes. "
                    "Predict in evaluation mode, and normalise with statistics saved from training"
                )

    def _same_when_plain(self) -> None:
        fitter, expected = self._fit()
        fitter.saved = msgspec.structs.replace(fitter.saved, plain=True)
        for stage, outputs in zip(self.method.stages, expected, strict=True):
            if _differ(outputs, fitter.predict(fitter.images("val"), stage)):
                raise MethodError(
                    f"'{stage.name}' answers differently under --plain. Unless the plugin reads "
                    "`setup.plain`, this is the harness's fault: use --plain, and please report it"
                )

    def _follows_seed(self) -> None:
        mend = "Draw from `job.rng`, or seed with `setup.seed`"
        for line in _fixed_seeds(self.plugin.code):
            raise MethodError(f"line {line} fixes a seed, so --seed would not reach it. {mend}")
        fits = self._fit()[1], self._fit(cache="again")[1]
        for stage, one, again in zip(self.method.stages, *fits, strict=True):
            if _differ(one, again):
                raise MethodError(f"two fits of '{stage.name}' with one seed differ. {mend}")

    def _takes_any_classes(self) -> None:
        for classes in (2, 4):
            try:
                self._fit(classes)
            except MethodError as error:
                raise MethodError(
                    f"it fails with {classes} classes ({error}). "
                    "Take the number of classes from `setup.classes`"
                ) from None


def _generated_split(scratch: Path, classes: int) -> Split:
    """Noise that is brighter in each class, half of it for training and half for validation."""
    folder, rng = scratch / f"{classes}-classes", np.random.default_rng(0)
    for label in range(0 if folder.exists() else classes):
        (folder / str(label)).mkdir(parents=True)
        for index in range(2 * _IMAGES_PER_CLASS):
            pixels = rng.integers(150, size=(64, 64)) + label * 100 // classes
            Image.fromarray(pixels.astype(np.uint8)).save(folder / str(label) / f"{index}.png")
    dataset = load_dataset(locate(folder))
    labels = np.array([int(sample.label) for sample in dataset.samples])
    data = LabelledDataset(dataset, list(map(str, range(classes))), labels, duplicates=[])
    train, val = data.deal(data.rows, (0.5, 0.5), seed=0)
    return Split(data, [Fold(train, val, val)])


def _differ(one: Array, other: Array) -> bool:
    return bool(np.abs(one - other).max() > 1e-3 * max(np.abs(one).max(), 1e-6))


def _fixed_seeds(code: bytes) -> Iterator[int]:
    for node in ast.walk(ast.parse(code)):
        match node:
            case ast.Call(func=function, args=[ast.Constant(int())]):
                if _SEEDING.fullmatch(ast.unparse(function).rpartition(".")[2]):
                    yield node.lineno
            case ast.keyword(arg=str(name), value=ast.Constant(int())) if _SEEDING.fullmatch(name):
                yield node.lineno
