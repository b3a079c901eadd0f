"""`harness check`: fitting a method on a few generated images, to test it against the contract."""

import ast
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from harness.plugin import Array, Job, Model, Part, Setup, Stage
from harness.plugin.space import defaults
from harness.registry import Plugin
from harness.scoring.metrics import balanced_log_loss
from harness.worker import session
from harness.worker.contract import ContractError, checked_features, checked_probabilities
from harness.worker.fitting import seed_globals
from harness.worker.inputs import enhance
from harness.worker.loading import load_method

_SEEDING = re.compile(
    r"default_rng|RandomState|Random|(manual_|set_|set_random_)?seed|random_state"
)
_IMAGES_PER_CLASS = 8


@dataclass
class _Fitted:
    stage: Stage
    setup: Setup
    model: Model
    inputs: Array
    as_features: bool

    def outputs(self, rows: Array | slice = slice(None), model: Model | None = None) -> Array:
        model, inputs = model or self.model, self.inputs[rows]
        if self.as_features:
            return checked_features(model.features(inputs), len(inputs))
        return checked_probabilities(model.predict(inputs), len(inputs), self.setup.classes)


def check(plugin: Plugin) -> list[tuple[str, str]]:
    """Each rule, with what is wrong, or with "" where it holds."""
    fitted: list[_Fitted] = []
    first = (
        "gives probabilities of the right shape",
        _problem(lambda: fitted.extend(_fit(plugin, 3))),
    )
    if first[1]:
        return [first]
    rules: dict[str, Callable[[], object]] = {
        "predicts each image alone, in any batch or order": partial(_same_in_any_batch, fitted),
        "reloads as the same model": partial(_reloads, fitted),
        "follows the seed": partial(_follows_seed, plugin, fitted),
        "takes any number of classes": partial(_takes_any_classes, plugin),
    }
    return [first, *((rule, _problem(test)) for rule, test in rules.items())]


def _problem(test: Callable[[], object]) -> str:
    try:
        test()
    except Exception as error:
        return _explain(error)
    return ""


def _explain(error: Exception) -> str:
    message = str(error).strip().partition("\n")[0]
    return message if isinstance(error, ContractError) else f"{type(error).__name__}: {message}"


def _fit(plugin: Plugin, classes: int) -> list[_Fitted]:
    method, rng = load_method(plugin), np.random.default_rng(0)
    size = max(method.input.min_size, min(method.input.size, 64))
    labels = np.arange(classes * _IMAGES_PER_CLASS) % classes
    shades = (labels * 100 // classes)[:, None, None]
    train, val = (
        enhance(
            method, (rng.integers(150, size=(len(labels), size, size)) + shades).astype(np.uint8)
        )
        for _ in range(2)
    )

    def report(values: Array) -> float:
        return balanced_log_loss(labels, checked_probabilities(values, len(labels), classes))

    fitted, features = [], dict[Stage, list[Array]]()
    for stage in method.stages():
        inputs = [train, val]
        if stage.sources:
            inputs = [stage.join([features[s][part] for s in stage.sources]) for part in (0, 1)]
        settings = defaults(stage.full_space())
        if "batch_size" in settings:
            settings["batch_size"] = 8
        setup = Setup(
            classes=classes,
            size=size,
            channels=method.input.channels,
            settings=settings,
            seed=1,
            device=session.DEVICE,
        )
        parts = {
            name: Part(each, labels.copy())
            for name, each in zip(("train", "val"), inputs, strict=True)
        }
        seed_globals(setup.seed)
        job = Job(
            **vars(setup),
            train=parts["train"],
            val=parts["val"],
            epochs=1,
            images_per_epoch=16,
            report=report,
            augmentation=method.augmentation,
        )
        model = stage.fit(job)
        fitted.append(_Fitted(stage, setup, model, inputs[1], stage is not method.stage))
        outputs = fitted[-1].outputs()
        if stage is not method.stage:
            features[stage] = [replace(fitted[-1], inputs=inputs[0]).outputs(), outputs]
    return fitted


def _differ(one: Array, other: Array) -> bool:
    return bool(np.abs(one - other).max() > 1e-3 * max(np.abs(one).max(), 1e-6))


def _same_in_any_batch(fitted: list[_Fitted]) -> None:
    for each in fitted:
        whole, order = each.outputs(), np.random.default_rng(1).permutation(len(each.inputs))
        for rows, change in ((order, "order"), (order[:1], "size"), (order[3:8], "size")):
            if _differ(whole[rows], each.outputs(rows)):
                raise ContractError(
                    f"'{each.stage.name}' answers differently when the batch's {change} changes. "
                    "Predict in evaluation mode, and normalise with statistics saved from training"
                )


def _reloads(fitted: list[_Fitted]) -> None:
    mend = "Make `save` write, and `load` restore, everything that `fit` learned"
    for each in fitted:
        with tempfile.TemporaryDirectory() as folder:
            try:
                each.model.save(Path(folder))
                loaded = each.outputs(model=each.stage.load(Path(folder), each.setup))
            except Exception as error:
                raise ContractError(
                    f"'{each.stage.name}' does not reload ({_explain(error)}). {mend}"
                ) from None
        if _differ(each.outputs(), loaded):
            raise ContractError(f"'{each.stage.name}' answers differently once reloaded. {mend}")


def _follows_seed(plugin: Plugin, fitted: list[_Fitted]) -> None:
    mend = "Draw from `job.rng`, or seed with `setup.seed`"
    for line in _fixed_seeds(plugin.source):
        raise ContractError(f"line {line} fixes a seed, so --seed would not reach it. {mend}")
    for one, again in zip(fitted, _fit(plugin, 3), strict=True):
        if _differ(one.outputs(), again.outputs()):
            raise ContractError(f"two fits of '{one.stage.name}' with one seed differ. {mend}")


def _fixed_seeds(source: bytes) -> Iterator[int]:
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Call(func=function, args=[ast.Constant(int())]):
                if _SEEDING.fullmatch(ast.unparse(function).rpartition(".")[2]):
                    yield node.lineno
            case ast.keyword(arg=str(name), value=ast.Constant(int())) if _SEEDING.fullmatch(name):
                yield node.lineno


def _takes_any_classes(plugin: Plugin) -> None:
    for classes in (2, 4):
        try:
            _fit(plugin, classes)
        except Exception as error:
            raise ContractError(
                f"it fails with {classes} classes ({_explain(error)}). "
                "Take the number of classes from `setup.classes`"
            ) from None
