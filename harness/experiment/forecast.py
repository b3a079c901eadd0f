"""The seconds that each part of a run is expected to take."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from harness.experiment.training_plan import TrainingPlan


@dataclass(frozen=True)
class StageSeconds:
    trials: Sequence[float]
    """Each is an average, pruned or not. The finalists come last."""
    fit: float
    """With the features that it reads."""

    @property
    def total(self) -> float:
        return sum(self.trials) + self.fit


@dataclass(frozen=True)
class Forecast:
    """Of one fold of a plan."""

    plan: TrainingPlan
    fold: int
    stages: Mapping[str, StageSeconds]
    rest: float
    """For its process to import its libraries, and to time and test its model."""

    @property
    def parts(self) -> dict[Hashable, float]:
        """By keys that are equal where plans share the work."""
        own = {self.plan.stage_work(name, self.fold): s.total for name, s in self.stages.items()}
        return own | {self.plan.fold_work(self.fold): self.rest}
