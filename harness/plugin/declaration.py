"""What a method's declaration must be. Nothing in it may go unused without a word."""

import dis
import inspect
from abc import ABC
from collections.abc import Iterator
from difflib import get_close_matches
from types import CodeType, UnionType

import numpy as np

from harness.plugin import Augmentation, Input, Method, PaperProtocol, Schedule, Stage, Weights
from harness.plugin.contract import ContractError
from harness.plugin.network import Network, overrides
from harness.plugin.space import Choice, Dimension

MAX_SIZE = 2048
_HABITS = {
    "loss": "criterion loss_fn loss_func loss_function lossfn compute_loss get_loss",
    "scheduler": "lr_scheduler schedule lr_schedule sched get_scheduler",
    "training_step": "train_step train_batch step update",
    "optimizer": "optimiser optim configure_optimizers get_optimizer",
    "space": "search_space param_grid hparams lr learning_rate weight_decay momentum",
    "batch_size": "bs batch",
    "patience": "early_stopping",
    "weights": "pretrained checkpoint",
    "paper": "epochs num_epochs n_epochs max_epochs",
    "balance_classes": "class_weight class_weights balanced",
    "std": "stdev deviation",
    "refresh_batch_norm": "refresh_statistics refresh_bn",
    "calibrate": "calibration",
    "feature_layer": "",
    "rate": "",
    "mean": "",
}
"""What the harness reads of some stage, and what other frameworks call it."""
_OF_THE_METHOD = {"augmentation", "augment", "transform", "transforms", "train_transform"}


def check_declaration(method: Method) -> None:
    if not isinstance(method, Method):
        raise ContractError(f"the plugin gives {type(method).__name__}, not a Method")
    if not isinstance(method.stage, Stage):
        raise ContractError("Method takes an instance of a stage: write MyStage(), not MyStage")
    _require(method.input, Input, "the method's input", "an Input")
    _check_augmentation(method)
    _require(method.paper, PaperProtocol | None, "the method's paper", "a PaperProtocol")
    for name in ("size", "min_size", "channels"):
        value = getattr(method.input, name)
        if not isinstance(value, int | np.integer) or not 1 <= value <= MAX_SIZE:
            raise ContractError(f"Input's {name} is {value!r}. Give 1 to {MAX_SIZE:,}")
    if method.input.attributes and (method.input.enhance or method.augmentation):
        raise ContractError("an Input of attributes has no pixels to enhance or augment")
    names = [stage.name for stage in method.stages()]
    if len(set(names)) < len(names):
        raise ContractError(f"two stages share a name among {names}: pass name=... to one")
    for stage in method.stages():
        _require(stage.weights, Weights | None, f"the weights of '{stage.name}'", "a Weights")
        _require(stage.paper, Schedule, f"the paper of '{stage.name}'", "a Schedule")
        for name, dimension in stage.full_space().items():
            kinds = "a Uniform, LogUniform, Integer, Choice or Fixed"
            _require(dimension, Dimension, f"the setting '{name}'", kinds)
            if isinstance(dimension, Choice) and not dimension.options:
                raise ContractError(f"the setting '{name}' is a Choice without options")
        _check_attributes(stage)
        _check_recipe(stage)


def own_code(stage: Stage) -> Iterator[CodeType]:
    """The code of the stage's methods, other than the harness's."""
    for _, value in _own_attributes(stage):
        function: object = getattr(value, "fget", getattr(value, "__func__", value))
        pending = [inspect.unwrap(function).__code__] if inspect.isfunction(function) else []
        while pending:
            yield (code := pending.pop())
            pending += [each for each in code.co_consts if isinstance(each, CodeType)]


def _own_attributes(stage: Stage) -> list[tuple[str, object]]:
    classes = [each for each in type(stage).__mro__ if not _is_ours(each)]
    return [pair for holder in (stage, *classes) for pair in vars(holder).items()]


def _is_ours(kind: type) -> bool:
    return kind in (ABC, object) or kind.__module__.startswith("harness.")


def _check_attributes(stage: Stage) -> None:
    """An attribute that neither the harness nor the plugin reads must not look as if one did."""
    ours = {name for kind in filter(_is_ours, type(stage).__mro__) for name in vars(kind)}
    loads = (each for code in own_code(stage) for each in dis.get_instructions(code))
    read = {each.argval for each in loads if each.opname in ("LOAD_ATTR", "LOAD_METHOD")}
    for name in sorted({name for name, _ in _own_attributes(stage)} - ours - read):
        unused = f"'{stage.name}' has `{name}`, which nothing reads"
        if name in _OF_THE_METHOD:
            raise ContractError(f"{unused}. Pass it as Method(..., augmentation=...)")
        meant = [own for own, habits in _HABITS.items() if name in habits.split()]
        meant = meant or get_close_matches(name.lower(), _HABITS, n=1, cutoff=0.85)
        if meant and meant[0] in ours and not name.startswith("_"):
            raise ContractError(f"{unused}. The harness reads `{meant[0]}`")
        if meant and not name.startswith("_"):
            kind = next(filter(_is_ours, type(stage).__mro__)).__name__
            raise ContractError(
                f"{unused}: a {kind} has no `{meant[0]}`. Use it yourself, or remove it"
            )


def _check_recipe(stage: Stage) -> None:
    """Each hook must take what the harness's own takes."""
    for name in ("build", "optimizer", "scheduler", "rate", "loss", "training_step"):
        bases = (kind for kind in type(stage).__mro__ if _is_ours(kind) and name in vars(kind))
        if (base := next(bases, None)) is None or not overrides(stage, base, name):
            continue
        own, wanted = getattr(stage, name), [*inspect.signature(getattr(base, name)).parameters][1:]
        try:
            inspect.signature(own).bind(*wanted)
        except TypeError:
            raise ContractError(
                f"`{name}` of '{stage.name}' must be a function that takes ({', '.join(wanted)})"
            ) from None
        except ValueError:  # A compiled function need not say what it takes.
            continue
        if name == "scheduler" and overrides(stage, Network, "rate"):
            raise ContractError(f"'{stage.name}' has both `rate` and `scheduler`. Keep one")
        if name == "training_step" and overrides(stage, base, "loss"):
            used = {each for code in own_code(stage) for each in code.co_names}
            if used.isdisjoint({"loss", "training_step"}):
                raise ContractError(f"`training_step` of '{stage.name}' never calls its `loss`")


def _check_augmentation(method: Method) -> None:
    if (augmentation := method.augmentation) is None:
        return
    if not isinstance(augmentation, Augmentation) and not callable(augmentation):
        kind = type(augmentation).__name__
        raise ContractError(f"augmentation must be an Augmentation or a transform, not {kind}")
    if isinstance(augmentation, Augmentation) and not augmentation.combinations:
        raise ContractError("each change of an Augmentation needs at least one level")
    can_augment = any(stage.in_epochs or not stage.trainer for stage in method.stages())
    if not can_augment and method.paper is None:
        raise ContractError("its augmentation would not be used: only a network trains on batches")


def _require(value: object, kind: type | UnionType, what: str, wanted: str) -> None:
    if not isinstance(value, kind):
        raise ContractError(
            f"{what} must be {wanted} from harness.plugin, not {type(value).__name__}"
        )
