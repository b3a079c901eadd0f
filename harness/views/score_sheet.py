"""`harness score` and `harness evaluate`, as tables."""

from collections.abc import Iterator

from harness.common.errors import counted
from harness.scoring.assessment import Assessment
from harness.scoring.operating_point import OperatingPoint
from harness.scoring.scores import Metrics
from harness.views.text import METRIC_NAMES, Grid, measured

_NAMES = {
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "specificity": "Specificity",
    "f1": "F1",
    "mcc": "MCC",
    "auc": "AUC",
    "calibration_error": "Calibration error",
    "brier": "Brier score",
}
_OF_ONE_CLASS = ("recall", "calibration_error", "brier")
_OF_A_POINT = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
}


def describe_scores(scores: Assessment) -> Iterator[str]:
    present = {label: each for label, each in scores.per_class.items() if each.support}
    columns = [("Overall", scores.overall), *present.items()]
    shown = [metric for metric in _NAMES if metric in scores.overall.values]
    scope = "Overall precision, recall, specificity, F1 and AUC are macro averages."
    if len(present) == 1:
        columns, shown = columns[1:], [metric for metric in shown if metric in _OF_ONE_CLASS]
        scope = "With images of one class only, specificity, precision and AUC cannot be measured."
    rows = [["Images", *(f"{each.support:,}" for _, each in columns)]]
    rows += [[_NAMES[metric], *(measured(each, metric) for _, each in columns)] for metric in shown]
    notes = [*scores.notes, scope]
    if scores.per_source:
        each = (f"{name} {measured(own, 'auc')}" for name, own in scores.per_source.items())
        notes.append(f"Each AUC is the mean of the hospitals' own: {', '.join(each)}.")
    if scores.groups == scores.overall.support:
        notes.append(
            "Each image counts as its own patient. If some share one, add a column 'patient'."
        )
    intro = f"In percent, with 95% intervals over {counted(scores.groups, 'group')}."
    yield Grid(scores.title, ["", *(name for name, _ in columns)], rows, intro, notes).as_text()
    matrix = [
        [label, *map(str, row)] for label, row in zip(scores.classes, scores.confusion, strict=True)
    ]
    yield Grid("Confusion matrix", ["True \\ predicted", *scores.classes], matrix).as_text()
    if scores.operating_point:
        yield _point_grid(scores.operating_point).as_text()
    if scores.subgroups:
        yield _subgroup_grid(scores).as_text()


def _point_grid(point: OperatingPoint) -> Grid:
    intro, notes = "An image is positive if that is its predicted class.", []
    if target := point.target_specificity:
        thresholds = ", ".join(f"{each:.3g}" for each in point.thresholds)
        intro = (
            f"An image is positive if its probability is above {thresholds}"
            f"{' (by fold)' if point.thresholds[1:] else ''}, which gave a specificity of at least "
            f"{100 * target:g}% on validation images."
        )
        if point.validation_negatives * (1 - target) < 5:
            notes.append(
                f"Only {counted(point.validation_negatives, 'negative image')} fixed a threshold, "
                "so the specificity on test images may be far from the one asked for."
            )
    if point.prevalence:
        notes.append(f"PPV and NPV are for a prevalence of {100 * point.prevalence:g}%.")
    headers = [_OF_A_POINT[name] for name in point.values]
    cells = [_cell(point, name) for name in point.values]
    return Grid(f"As a test for {point.positive}", headers, [cells], intro, notes, left=[])


def _subgroup_grid(scores: Assessment) -> Grid:
    classes = [name for name, each in scores.per_class.items() if each.support]
    shown = [name for name in METRIC_NAMES if name in scores.overall.values]
    of_point = list(scores.operating_point.values) if scores.operating_point else []
    shown = [name for name in shown if not (of_point and name == "accuracy")]
    rows = [
        [name, f"{part.groups:,}", *(f"{part.per_class[each].support:,}" for each in classes)]
        + [measured(part.overall, metric) for metric in shown]
        + [_cell(part.operating_point, each) for each in of_point if part.operating_point]
        for name, part in scores.subgroups.items()
    ]
    headers = [str(scores.by), "Groups", *classes, *map(METRIC_NAMES.__getitem__, shown)]
    intro = "The images of each class, and the scores in percent with 95% intervals."
    notes = []
    if any(not p.per_class[c].support for p in scores.subgroups.values() for c in classes):
        notes.append("Where a subgroup lacks a class, its scores cover only those that it has.")
    return Grid(
        f"By {scores.by}", [*headers, *map(_OF_A_POINT.__getitem__, of_point)], rows, intro, notes
    )


def _cell(point: OperatingPoint, name: str) -> str:
    return measured(Metrics(0, point.values, point.intervals), name)
