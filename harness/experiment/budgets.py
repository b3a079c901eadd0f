"""Budgets: counts of trials, epochs and images, never seconds, so that a run repeats anywhere."""

from collections.abc import Mapping

import msgspec

from harness.common.errors import InputError

_LIMITS = {
    "resolution": 2048,
    "trial_scale": 100,
    "head_rows": 50_000,
    "images_per_epoch": 10_000_000,
}


class Budget(msgspec.Struct, frozen=True, kw_only=True):
    """None leaves a count to the paper."""

    name: str
    resolution: int | None = None
    trials: int | None = None
    trial_epochs: int | None = None
    trial_scale: int = 100
    """The side of the images on which trials are screened, in percent of the final fit's."""
    epochs: int | None = None
    images_per_epoch: int | None = None
    head_trials: int | None = None
    head_rows: int = 20_000
    """Kernel methods need memory in the square of this."""

    @property
    def prunes(self) -> bool:
        return self.name != "paper"

    def is_missed_by(self, size: int) -> bool:
        """Whether a method's size is above the budget's, or other than one that `--set` gave."""
        was_set = self.resolution != BUDGETS[self.name].resolution
        return (
            self.resolution is not None
            and size != self.resolution
            and (was_set or size > self.resolution)
        )

    def changed(self, counts: Mapping[str, object]) -> "Budget":
        for name, value in counts.items():
            most = _LIMITS.get(name, 10_000)
            if type(value) is not int or not 1 <= value <= most:
                raise InputError(
                    f"--set {name} takes a whole number from 1 to {most:,}, not {value}."
                )
        return msgspec.structs.replace(self, **counts)


COUNTS = Budget.__struct_fields__[1:]
BUDGETS = {
    budget.name: budget
    for budget in (
        Budget(
            name="smoke",
            resolution=64,
            trials=2,
            trial_epochs=1,
            epochs=2,
            images_per_epoch=128,
            head_trials=4,
            head_rows=192,
        ),
        Budget(
            name="quick",
            resolution=128,
            trials=6,
            trial_epochs=2,
            epochs=10,
            images_per_epoch=1536,
            head_trials=20,
            head_rows=5000,
        ),
        Budget(
            name="standard",
            trials=30,
            trial_epochs=4,
            epochs=20,
            images_per_epoch=2048,
            head_trials=30,
            head_rows=10_000,
        ),
        Budget(name="paper"),
    )
}
