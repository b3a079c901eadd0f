"""The options of a run, checked."""

import math
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path

from msgspec.structs import replace

from harness.budgets import BUDGETS, COUNTS, Budget
from harness.errors import InputError, unknown
from harness.plugin.space import Value
from harness.results.boards import PROTOCOLS

MAX_FOLDS = 20
PRECISIONS = ("auto", "float32", "bfloat16")
_COUNT_LIMITS = {"resolution": 2048, "head_rows": 50_000, "images_per_epoch": 10_000_000}
_MAX_COUNT = 10_000


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    """What decides the data and its split."""

    dataset: str | Path
    data_dir: str | Path | None = None
    protocol: str = "strict"
    classes: int | None = None
    folds: int = 1
    seed: int | Sequence[int] = 0
    skip_unreadable: bool = False

    @property
    def seeds(self) -> list[int]:
        return list(dict.fromkeys([self.seed] if isinstance(self.seed, int) else self.seed))

    @property
    def is_papers_own(self) -> bool:
        return self.protocol.startswith("paper")

    def __post_init__(self) -> None:
        if self.protocol not in PROTOCOLS:
            raise unknown("protocol", self.protocol, PROTOCOLS)
        if not 1 <= self.folds <= MAX_FOLDS:
            raise InputError(f"--folds takes 1 to {MAX_FOLDS}, not {self.folds}.")
        if self.folds > 1 and self.protocol != "strict":
            raise InputError(
                f"--folds needs the strict protocol: '{self.protocol}' has its own split."
            )
        if not self.seeds or not all(0 <= seed < 2**31 for seed in self.seeds):
            raise InputError(f"--seed takes 0 to {2**31 - 1}, not {self.seed}.")


@dataclass(frozen=True, kw_only=True)
class RunOptions(DataOptions):
    budget: str = "quick"
    published: bool = False
    settings: Mapping[str, Value] = field(default_factory=dict)
    """`--set`: a stage's setting, as NAME or STAGE.NAME, or one of the budget's counts."""
    external: Sequence[str | Path] = ()
    precision: str = "auto"
    trial_batch: int = 1
    refit: bool = False
    """Go through the stages of a stored result too, fitting any whose model has left the cache."""
    device: str = "auto"
    timeout: float | None = None
    cluster: str | None = None
    out: str | Path = "."

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.precision not in PRECISIONS:
            raise unknown("precision", self.precision, PRECISIONS)
        if not 1 <= self.trial_batch <= 256:
            raise InputError(f"--trial-batch takes 1 to 256, not {self.trial_batch}.")
        if self.timeout is not None and not 0 < self.timeout < math.inf:
            raise InputError(f"--timeout takes a positive number of seconds, not {self.timeout}.")
        self.counts()

    def counts(self) -> Budget:
        if self.budget not in BUDGETS:
            raise unknown("budget", self.budget, BUDGETS)
        changes = {name: value for name, value in self.settings.items() if name in COUNTS}
        for name, value in changes.items():
            most = _COUNT_LIMITS.get(name, _MAX_COUNT)
            if type(value) is not int or not 1 <= value <= most:
                raise InputError(
                    f"--set {name} takes a whole number from 1 to {most:,}, not {value}."
                )
        return replace(BUDGETS[self.budget], **changes)

    def command(self, method: str, seed: int, pins: Mapping[str, Value]) -> str:
        """The command that repeats one row. Where files lie, and what runs them, is left out."""
        words = ["harness", "run", "--method", method, "--dataset", str(self.dataset)]
        values = {each.name: (getattr(self, each.name), each.default) for each in fields(self)}
        values["seed"] = (seed, 0)
        repeated = ("budget", "protocol", "classes", "folds", "seed", "precision", "trial_batch")
        for name in (*repeated, "published", "skip_unreadable"):
            value, default = values[name]
            if value != default:
                words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
        for name, value in {**self.counts().changes(), **pins}.items():
            words += ["--set", f"{name}={value}"]
        if self.external:
            words += ["--external", ",".join(map(str, self.external))]
        return shlex.join(words)
