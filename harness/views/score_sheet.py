"""`harness score`, as tables."""

from collections.abc import Iterator

from harness.common.errors import counted
from harness.scoring.scores import Scores
from harness.views.text import Grid, measured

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
}


def describe_scores(name: str, scores: Scores) -> Iterator[str]:
    present = {label: each for label, each in scores.per_class.items() if each.support}
    columns = [scores.overall, *present.values()]
    rows = [["Images", *(f"{each.support:,}" for each in columns)]]
    rows += [
        [words, *(measured(each, metric) for each in columns)]
        for metric, words in _NAMES.items()
        if metric in scores.overall.values
    ]
    notes = ["Overall precision, recall, specificity, F1 and AUC are macro averages."]
    if scores.groups == scores.overall.support:
        notes.append(
            "Each image counts as its own patient. If some share one, add a column 'group'."
        )
    intro = f"In percent, with 95% intervals over {counted(scores.groups, 'group')}."
    yield Grid(name, ["", "Overall", *present], rows, intro, notes).as_text()
    matrix = [
        [label, *map(str, row)] for label, row in zip(scores.classes, scores.confusion, strict=True)
    ]
    yield Grid("Confusion matrix", ["True \\ predicted", *scores.classes], matrix).as_text()
