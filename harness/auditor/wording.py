"""Readings, assumptions and arithmetic in words."""

from collections.abc import Sequence

from harness.auditor.quantities import Quantities
from harness.auditor.readings import CLASS_ACCURACY, OVERALL_ACCURACY, Reading, Target
from harness.auditor.solver import Found
from harness.reported.claims import OVERALL, SIGNED, Claim
from harness.scoring.predictions import Array

ADD_COUNTS = "add the test images of each class, as in --counts covid=50,normal=150"
_ALWAYS = "rounding or truncation; any usual average or positive class"
_SCOPES = {
    "macro": "a macro average",
    "weighted": "a weighted average",
    "micro": "a micro average",
    "macro-harmonic": "the harmonic mean of macro precision and recall",
    "weighted-harmonic": "the harmonic mean of weighted precision and recall",
    "multiclass": "the multi-class coefficient",
}


def listed(items: Sequence[str], most: int = 6) -> str:
    items = [*items[: most - 1], f"{len(items) - most + 1} more"] if len(items) > most else items
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def class_names(claim: Claim, count: int) -> list[str]:
    if not claim.supports and count == 2:
        return ["positive", "negative"]
    return [*claim.supports, *(f"class {n + 1}" for n in range(len(claim.supports), count))]


def describe(reading: Reading, labels: Sequence[str]) -> str:
    """What each figure that leaves it open is taken to mean."""
    meanings: dict[str, dict[str, None]] = {}
    for target in reading:
        figure, scope = target.figure, target.scope
        name = figure.name
        if figure.label != OVERALL:
            if figure.metric != "accuracy":
                continue
            name, meaning = "a class's accuracy", CLASS_ACCURACY[target.metric]
        elif isinstance(scope, int):
            if figure.metric in SIGNED and len(labels) == 2:
                continue
            meaning = f"that of the class {labels[scope]}"
        elif figure.metric in ("accuracy", "error") or (
            target.metric == "recall" and scope == "macro" and figure.metric == "balanced_accuracy"
        ):
            meaning = OVERALL_ACCURACY[scope, target.metric]
        elif scope == figure.average:
            continue
        else:
            is_micro = (
                scope == "weighted"
                and target.metric == "recall"
                and figure.metric not in ("recall", "fnr")
            )
            meaning = _SCOPES["micro" if is_micro else scope]
        meanings.setdefault(meaning, {})[name] = None
    return "; ".join(
        f"{listed(list(names), 9)} as {meaning}" for meaning, names in meanings.items()
    )


def condition(claim: Claim, found: Found, labels: Sequence[str]) -> str:
    """What a reader must grant for the figures to fit, if that is not the usual."""
    conditions = []
    if len(labels) > max(2, len(claim.supports)):
        conditions.append(f"there are {len(labels)} classes")
    open_ = [t for t in found.reading if t.figure.average in ("", OVERALL) or t.is_unusual]
    odd = tuple(
        t for t in open_ if t.is_unusual or (found.oddness and t.figure.metric != "accuracy")
    )
    if words := describe(odd, labels):
        conditions.append(f"one reads {words}")
    if claim.is_mean and found.matrices.sum(-1).std(0).any():
        conditions.append("the folds differ in their shares of the classes")
    return ", and ".join(conditions)


def assumptions(claim: Claim) -> str:
    if claim.is_mean:
        return f"one estimate, a mean of runs or a mean of unequal folds; {_ALWAYS}"
    if claim.sizes:
        sizes = f"class sizes of {', '.join(f'{size:,}' for size in claim.sizes)}"
    else:
        classes = f"{len(claim.supports)} classes" if claim.lists_all_classes else "classes"
        sizes = f"{f'{claim.total:,} images in ' if claim.total else ''}{classes} of any size"
    runs = f"a mean of {claim.runs} runs, each with" if claim.runs > 1 else "one test set with"
    inferred = " (inferred)" if claim.inferred else ""
    return f"{runs} {sizes}{inferred}; {_ALWAYS}"


def what_would_decide(claim: Claim) -> str:
    if claim.sizes is None and not claim.is_mean:
        return f"To decide it, {ADD_COUNTS}."
    return "A longer --timeout may decide it."


def working(target: Target, matrix: Array) -> str:
    """A figure as a fraction of counts, where it is a simple one."""
    if (target.scope, target.metric, target.figure.metric) == ("weighted", "recall", "accuracy"):
        return f"{matrix.trace()}/{matrix.sum()}"
    if not isinstance(target.scope, int) or target.metric != target.figure.metric:
        return ""
    tp, fn, fp, tn = (int(each[target.scope]) for each in Quantities.of(matrix, 0).counts)
    fractions = {
        "recall": (tp, fn),
        "specificity": (tn, fp),
        "precision": (tp, fp),
        "npv": (tn, fn),
        "f1": (2 * tp, fp + fn),
    }
    right, wrong = fractions.get(target.metric, (0, 0))
    return f"{right}/{right + wrong}" if right + wrong else ""
