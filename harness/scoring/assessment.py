"""Scores with the answers to a clinical reader's further questions."""

from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from harness.common.errors import InputError
from harness.scoring import operating_point as point
from harness.scoring.predictions import Predictions
from harness.scoring.scores import Scores, score
from harness.scoring.subgroups import subgroups


@dataclass(frozen=True)
class Questions:
    by: str | None = None
    specificity: float | None = None
    prevalence: float | None = None
    positive: str | None = None

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> "Questions":
        """Removes its own from a caller's options."""
        shares = {n: point.share(n, options.pop(n, None)) for n in ("specificity", "prevalence")}
        return cls(options.pop("by", None), positive=options.pop("positive", None), **shares)


class Assessment(Scores, frozen=True):
    operating_point: point.OperatingPoint | None = None
    by: str | None = None
    subgroups: dict[str, "Assessment"] = msgspec.field(default_factory=dict)
    title: str = ""
    notes: list[str] = msgspec.field(default_factory=list)
    left_out: dict[str, int] = msgspec.field(default_factory=dict)
    """From `evaluate`: images that the model has seen, others of their patients, other classes."""
    checked_for: str = ""
    """From `evaluate`: how far the images could be held against those that the model has seen."""

    def as_json(self) -> dict[str, Any]:
        further: dict[str, Any] = {
            n: getattr(self, n) for n in ("by", "left_out", "checked_for", "notes")
        }
        further["subgroups"] = {name: each.as_json() for name, each in self.subgroups.items()}
        if self.operating_point:
            fields = msgspec.to_builtins(self.operating_point)
            further["operating_point"] = fields.pop("values") | fields
        return super().as_json() | {name: value for name, value in further.items() if value}


def assess(
    tested: Predictions, questions: Questions, validation: Predictions | None = None
) -> Assessment:
    """`validation` holds the same models' answers on their validation images."""
    positive, thresholds, negatives = None, dict[int, float](), 0
    if questions.specificity or questions.prevalence or questions.positive:
        positive = point.positive_class(tested.classes, questions.positive)
    if positive is not None and questions.specificity:
        if validation is None:
            raise InputError(
                "--specificity fixes its threshold on validation images, never on test images. "
                "For a file, give the model's predictions for those with --validation FILE. For a "
                "result or model of an earlier release, run the method again."
            )
        found = point.fixed_thresholds(validation, tested, positive, questions.specificity)
        thresholds, negatives = found

    def assessed(part: Predictions) -> Assessment:
        at = None
        if positive is not None:
            at = replace(
                point.operating_point(part, positive, thresholds, questions.prevalence),
                target_specificity=questions.specificity,
                thresholds=list(thresholds.values()),
                validation_negatives=negatives,
            )
        return Assessment(**asdict(score(part)), operating_point=at)

    parted = subgroups([tested], questions.by) if questions.by else {}
    parts = {name: assessed(tested.where(places)) for name, (places,) in parted.items()}
    return replace(assessed(tested), by=questions.by, subgroups=parts)
