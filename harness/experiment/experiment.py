"""An experiment: the one value that says what a row of the leaderboard is."""

import shlex
from collections.abc import Collection, Hashable, Mapping
from pathlib import Path, PurePath
from typing import Any

import msgspec
import numpy as np

from harness.common.errors import InputError, unknown
from harness.data.choices import Choices
from harness.data.frames import is_frame, manifest_of
from harness.data.regions import REGIONS, WHOLE
from harness.experiment.budgets import BUDGETS, COUNTS, Budget
from harness.plugin.space import Value
from harness.protocols import PROTOCOLS
from harness.protocols.protocol import Protocol

MAX_FOLDS = 20
_CHOICES: dict[str, Collection[str]] = {
    "protocol": PROTOCOLS,
    "budget": BUDGETS,
    "region": REGIONS,
    "precision": ("auto", "float32", "bfloat16"),
}


class Experiment(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Each field is an option of `harness run`, and a keyword of `harness.run`."""

    method: str
    dataset: str
    budget: str = "quick"
    protocol: str = "strict"
    classes: int | None = None
    only: tuple[str, ...] = ()
    """The classes to keep; by default, all."""
    folds: int = 1
    region: str = WHOLE
    seed: int = 0
    precision: str = "auto"
    plain: bool = False
    trial_batch: int = 1
    published: bool = False
    skip_unreadable: bool = False
    data_dir: str | None = None
    label_from: str = ""
    patient_from: str = ""
    separate_ids: bool = False
    settings: dict[str, Value] = {}
    """`--set`: a count of the budget, or a stage's setting as NAME or STAGE.NAME."""
    external: tuple[str, ...] = ()
    backend: str = ""
    """Keras's, which KERAS_BACKEND gives; empty for a method without Keras."""

    @classmethod
    def of(cls, method: str, dataset: str | Path, **options: Any) -> "Experiment":
        """From a caller's options, checked."""
        try:
            given = {"method": method, "dataset": dataset, **options}
            given |= {n: listed(given[n]) for n in ("only", "external") if n in given}
            experiment = msgspec.convert(msgspec.to_builtins(given, enc_hook=_plain), cls)
        except (msgspec.ValidationError, TypeError) as error:
            raise InputError(f"Bad option: {error}.") from None
        return experiment._checked()

    @property
    def identity(self) -> Hashable:
        """On one data set, a run replaces the result that has the same identity."""
        split = (self.protocol, self.classes, self.only, self.folds, self.seed)
        training = (self.budget, self.published, frozenset(self.settings.items()), self.backend)
        return self.method, self.region, split, training

    @property
    def choices(self) -> Choices:
        return Choices(self.label_from, self.patient_from)

    @property
    def rules(self) -> Protocol:
        return PROTOCOLS[self.protocol]

    @property
    def overrides(self) -> dict[str, Value]:
        """The stages' settings that are fixed, where they would be searched."""
        return {name: value for name, value in self.settings.items() if name not in COUNTS}

    @property
    def changed_counts(self) -> dict[str, Value]:
        return {name: value for name, value in self.settings.items() if name in COUNTS}

    @property
    def variant(self) -> str:
        """How it departs from the plain method."""
        words = ["published"] if self.published else []
        if self.region != WHOLE:
            words.append(self.region)
        if self.backend not in ("", "torch"):
            words.append(self.backend)
        return ", ".join([*words, *(f"{name}={value}" for name, value in self.overrides.items())])

    @property
    def label(self) -> str:
        return f"{self.method} ({self.variant})" if self.variant else self.method

    @property
    def command(self) -> str:
        """The command that repeats it."""
        return self.as_command(states_folds=self.may_default_to_folds)

    @property
    def may_default_to_folds(self) -> bool:
        return self.rules.takes_folds and self.budget != "smoke"

    def as_command(self, states_folds: bool) -> str:
        """Unless it `states_folds`, one split is left to the data, and may become several."""
        words = ["harness", "run"]
        for field in msgspec.structs.fields(self):
            value, is_stated = getattr(self, field.name), states_folds and field.name == "folds"
            if is_stated or (value != field.default and field.name != "backend"):
                words += as_option(field.name, value)
        if self.backend in ("", "torch"):
            return shlex.join(words)
        return f"KERAS_BACKEND={shlex.quote(self.backend)} {shlex.join(words)}"

    def counts(self) -> Budget:
        return BUDGETS[self.budget].changed(self.changed_counts)

    def _checked(self) -> "Experiment":
        for kind, known in _CHOICES.items():
            if getattr(self, kind) not in known:
                raise unknown(kind, getattr(self, kind), known)
        ranges = {"folds": (1, MAX_FOLDS), "seed": (0, 2**31 - 1), "trial_batch": (1, 256)}
        for name, (least, most) in ranges.items():
            option, value = as_option(name, getattr(self, name))
            if not least <= getattr(self, name) <= most:
                raise InputError(f"{option} takes {least} to {most}, not {value}.")
        if self.folds > 1 and not self.rules.takes_folds:
            raise InputError(
                f"--folds needs the strict protocol: '{self.protocol}' has its own split."
            )
        self.counts()
        return self


def listed(names: Any) -> Any:
    """Text with commas between, as a list. Anything else stays as it is."""
    if not isinstance(names, str):
        return () if names is None else names
    return [name.strip() for name in names.split(",") if name.strip()]


def as_option(name: str, value: Any) -> list[str]:
    """A field of an experiment, as words of a command."""
    if name == "settings":
        return [word for pair in value.items() for word in ("--set", "{}={}".format(*pair))]
    option = f"--{name.replace('_', '-')}"
    if value is True:
        return [option]
    return [option, ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)]


def _plain(value: object) -> object:
    if is_frame(value):
        return str(manifest_of(value))
    if isinstance(value, PurePath):  # A path is never a card's name, so it keeps a slash.
        return str(value) if len(value.parts) > 1 else f"./{value}"
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"{value!r} is not text, a number or a path")
