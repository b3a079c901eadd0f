"""All scores of one set of predictions."""

from typing import Any

import msgspec
import numpy as np

from harness.common.class_names import meaning
from harness.scoring import intervals, metrics
from harness.scoring.influence import Influence, influences, of_auc
from harness.scoring.predictions import Predictions


class Metrics(msgspec.Struct, frozen=True):
    support: int
    values: dict[str, float]
    intervals: dict[str, list[float]]
    """For AUC, and the metrics of the confusion matrix."""

    def __getitem__(self, name: str) -> float:
        return self.values[name]

    def as_json(self) -> dict[str, Any]:
        return {"support": self.support, **self.values, "intervals": self.intervals}


class Scores(msgspec.Struct, frozen=True):
    classes: list[str]
    groups: int
    confusion: list[list[int]]
    overall: Metrics
    per_class: dict[str, Metrics]
    per_source: dict[str, Metrics]
    """Between hospitals, the AUC of each."""

    @property
    def chance_recall(self) -> float:
        """The balanced accuracy of always naming one of the classes that these images have."""
        return 1 / sum(bool(each.support) for each in self.per_class.values())

    def as_json(self) -> dict[str, Any]:
        return {
            "n_test": self.overall.support,
            "groups": self.groups,
            **self.overall.values,
            "intervals": self.overall.intervals,
            "per_class": {n: each.as_json() for n, each in self.per_class.items() if each.support},
            "per_source": {name: each.as_json() for name, each in self.per_source.items()},
            "class_names": self.classes,
            "confusion": self.confusion,
        }

    def of_class(self, standard_name: str) -> Metrics | None:
        found = (self.per_class[name] for name in self.classes if meaning(name) == standard_name)
        return next((each for each in found if each.support), None)


def score(predictions: Predictions) -> Scores:
    confusion, classes = predictions.confusion, predictions.classes
    shares = intervals.independent_share(predictions)
    draws = intervals.draw_confusions(confusion, shares)
    by_class, drawn = metrics.per_class(confusion), metrics.per_class(draws)
    whole, drawn_whole = metrics.overall(confusion, by_class), metrics.overall(draws, drawn)
    overall = Metrics(
        len(predictions),
        {name: float(value) for name, value in whole.items()},
        {name: intervals.bounds(drawn_whole[name], whole[name]).tolist() for name in whole},
    )
    class_bounds = {name: intervals.bounds(drawn[name], by_class[name]) for name in by_class}
    class_bounds["recall"] = intervals.recall_bounds(confusion, shares)
    per_class = {
        name: Metrics(
            int(confusion[index].sum()),
            {metric: float(values[index]) for metric, values in by_class.items()},
            {metric: bounds[index].tolist() for metric, bounds in class_bounds.items()},
        )
        for index, name in enumerate(classes)
    }
    if np.count_nonzero(confusion.sum(1)) == 1:  # With no negative image, these could be anything.
        for each in (overall, *per_class.values()):
            each.intervals.update(specificity=[0, 1], mcc=[-1, 1])
    per_source = {}
    if predictions.probabilities is not None:
        _add_calibration(predictions, overall, list(per_class.values()))
        per_source = _add_aucs(predictions, overall, list(per_class.values()))
    groups = len(predictions.group_names)
    return Scores(classes, groups, confusion.tolist(), overall, per_class, per_source)


def _add_calibration(predictions: Predictions, overall: Metrics, per_class: list[Metrics]) -> None:
    probabilities, labels = predictions.probabilities, predictions.labels
    assert probabilities is not None
    for index, each in enumerate(per_class):
        is_class, probability = labels == index, probabilities[:, index]
        each.values["calibration_error"] = metrics.calibration_error(is_class, probability)
        each.values["brier"] = float(np.mean((probability - is_class) ** 2))
    confidence = probabilities[np.arange(len(predictions)), predictions.predicted]
    overall.values["calibration_error"] = metrics.calibration_error(predictions.correct, confidence)
    overall.values["balanced_log_loss"] = metrics.balanced_log_loss(labels, probabilities)
    # As in scikit-learn: the sum over the classes, but with two of them only one's.
    summed = sum(each["brier"] for each in per_class)
    overall.values["brier"] = summed / 2 if len(per_class) == 2 else summed


def _add_aucs(
    predictions: Predictions, overall: Metrics, per_class: list[Metrics]
) -> dict[str, Metrics]:
    """It returns each hospital's, where there are hospitals."""

    def add(target: Metrics, parts: list[Influence], label: int | None = None) -> Metrics:
        if parts:
            target.values["auc"] = float(np.mean([part.value for part in parts]))
            target.intervals["auc"] = intervals.auc_bounds(parts, label)
        return target

    whole = influences(predictions, "auc")
    add(overall, whole)
    for label, each in enumerate(per_class):
        parts = [of_auc(part.tested, label) for part in whole if label in part.tested.labels]
        add(each, parts, label)
    return {
        str(part.tested.sources[0]): add(Metrics(len(part.tested), {}, {}), [part])
        for part in (whole if predictions.by_source else [])
    }
