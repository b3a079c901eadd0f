"""Relations that figures must obey. They need no search, and explain themselves."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from harness.auditor.readings import EPSILON, Span, Spans, harmonic
from harness.results.claims import OVERALL, Claim, Figure

F1_ABOVE = "F1 is above the harmonic mean of precision and recall"
ACCURACY_NOT_RECALL = "accuracy differs from mean recall on a balanced test set"


@dataclass(frozen=True)
class Conflict:
    rule: str
    figures: tuple[Figure, ...]
    gap: float
    """As a fraction, after all that rounding and truncation can explain."""
    decisive: bool = True
    """False where only the usual reading is broken, and another may yet fit."""


def conflicts(claim: Claim, spans: Spans) -> list[Conflict]:
    """The relations that are broken, the widest gap first."""
    found = [conflict for conflict in _relations(claim, spans) if conflict.gap > EPSILON]
    return sorted(found, key=lambda conflict: (not conflict.decisive, -conflict.gap))


def is_ruled_out(claim: Claim, spans: Spans) -> bool:
    return any(conflict.decisive for conflict in conflicts(claim, spans))


def _relations(claim: Claim, spans: Spans) -> Iterator[Conflict]:
    index = {(figure.label, figure.metric): figure for figure in spans}

    def printed(label: str, *names: str) -> tuple[Figure, ...]:
        found = tuple(index[label, name] for name in names if (label, name) in index)
        return found if len(found) == len(names) else ()

    balanced = claim.sizes is not None and len(set(claim.sizes)) == 1
    for label in (OVERALL, *claim.supports):
        # With unequal classes of known size, the search also allows a mix of averages.
        one_average = label != OVERALL or balanced or claim.sizes is None
        if one_average and (three := printed(label, "precision", "recall", "f1")):
            precision, recall, f1 = (spans[figure] for figure in three)
            low, high = (
                float(harmonic(_unit(p), _unit(r))) for p, r in zip(precision, recall, strict=True)
            )
            yield Conflict(F1_ABOVE, three, f1[0] - high)
            if label != OVERALL and claim.runs == 1:
                yield Conflict(
                    "F1 is below the harmonic mean of precision and recall", three, low - f1[1]
                )
        if one_average and (two := printed(label, "specificity", "fpr")):
            (low, high), specificity = spans[two[1]], spans[two[0]]
            gap = _distance(specificity, (1 - high, 1 - low))
            yield Conflict("specificity and the false positive rate do not sum to 1", two, gap)
        if (
            label != OVERALL
            and (size := claim.supports[label])
            and (one := printed(label, "recall"))
        ):
            yield _whole_images(one[0], spans, [size * claim.runs])

    if claim.lists_all_classes:
        for name in ("precision", "recall", "specificity", "fpr"):
            every = [printed(label, name) for label in (OVERALL, *claim.supports)]
            if all(every):
                overall, *classes = (spans[figure] for (figure,) in every)
                within = (min(low for low, _ in classes), max(high for _, high in classes))
                figures = tuple(figure for (figure,) in every)
                yield Conflict(
                    f"the average {name} lies outside those of the classes",
                    figures,
                    _distance(overall, within),
                )

    count = len(claim.supports)
    if balanced and count > 2 and (two := printed(OVERALL, "accuracy", "recall")):
        accuracy, (low, high) = spans[two[0]], spans[two[1]]
        against_rest = (1 - 2 * (1 - low) / count, 1 - 2 * (1 - high) / count)
        decisive = _distance(accuracy, against_rest) > EPSILON
        yield Conflict(ACCURACY_NOT_RECALL, two, _distance(accuracy, (low, high)), decisive)
    if claim.sizes is None and claim.total and (one := printed(OVERALL, "accuracy")):
        images: float = claim.total * claim.runs
        totals = [images, images * count / 2] if claim.lists_all_classes else [images]
        yield _whole_images(one[0], spans, totals)


def _whole_images(figure: Figure, spans: Spans, denominators: list[float]) -> Conflict:
    """The figure must be 1 less a whole number of mistakes over one of the denominators."""
    middle = 1 - sum(spans[figure]) / 2
    nearest = [
        1 - max(whole(middle * count), 0) / count
        for count in denominators
        for whole in (math.floor, math.ceil)
    ]
    gap = min(_distance(spans[figure], (value, value)) for value in nearest)
    return Conflict(
        f"no whole number of {denominators[0]:,} images gives this {figure.metric}", (figure,), gap
    )


def _distance(one: Span, other: Span) -> float:
    return max(one[0] - other[1], other[0] - one[1])


def _unit(value: float) -> float:
    return min(max(value, 0), 1)
