"""Budgets: counts of trials, epochs and images, never seconds, so that a run repeats anywhere."""

import msgspec


class Budget(msgspec.Struct, frozen=True, kw_only=True):
    """None leaves a count to the paper."""

    name: str
    resolution: int | None = None
    trials: int | None = None
    trial_epochs: int | None = None
    epochs: int | None = None
    images_per_epoch: int | None = None
    head_trials: int | None = None
    head_rows: int = 20_000
    """Kernel methods need memory in the square of this."""

    @property
    def prunes(self) -> bool:
        return self.name != "paper"

    def changes(self) -> dict[str, int]:
        """The counts that `--set` changed."""
        stock = BUDGETS.get(self.name, self)
        return {n: getattr(self, n) for n in COUNTS if getattr(self, n) != getattr(stock, n)}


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
