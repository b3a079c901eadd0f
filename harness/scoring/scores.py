"""All scores of one set of predictions."""

from typing import Any

import msgspec
import numpy as np

from harness.common.class_names import meaning
from harness.scoring import intervals, metrics
from harness.scoring.predictions import Predictions


class Metrics(msgspec.Struct, frozen=True):
    support: int
    values: dict[str, float]
    intervals: dict[str, list[float]]
    """For the metrics of the confusion matrix; AUC and calibration error have none."""

    def __getitem__(self, name: str) -> float:
        return self.values[name]


class Scores(msgspec.Struct, frozen=True):
    classes: list[str]
    groups: int
    confusion: list[list[int]]
    overall: Metrics
    per_class: dict[str, Metrics]

    def as_json(self) -> dict[str, Any]:
        return {
            "n_test": self.overall.support,
            "groups": self.groups,
            **self.overall.values,
            "intervals": self.overall.intervals,
            "per_class": {
                name: {"support": each.support, **each.values, "intervals": each.intervals}
                for name, each in self.per_class.items()
                if each.support
            },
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
    _add_probability_metrics(predictions, overall, list(per_class.values()))
    groups = int(predictions.group_index.max()) + 1
    return Scores(classes, groups, confusion.tolist(), overall, per_class)


def _add_probability_metrics(
    predictions: Predictions, overall: Metrics, per_class: list[Metrics]
) -> None:
    if (probabilities := predictions.probabilities) is None:
        return
    for index, each in enumerate(per_class):
        is_class, probability = predictions.labels == index, probabilities[:, index]
        each.values["calibration_error"] = metrics.calibration_error(is_class, probability)
        if (area := metrics.auc(is_class, probability)) is not None:
            each.values["auc"] = area
    if areas := [each["auc"] for each in per_class if "auc" in each.values]:
        overall.values["auc"] = float(np.mean(areas))
    confidence = probabilities[np.arange(len(predictions)), predictions.predicted]
    overall.values["calibration_error"] = metrics.calibration_error(predictions.correct, confidence)
    overall.values["balanced_log_loss"] = metrics.balanced_log_loss(
        predictions.labels, probabilities
    )
