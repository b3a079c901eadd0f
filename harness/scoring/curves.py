"""The points of ROC and calibration curves."""

import numpy as np

from harness.common.class_names import COVID, NORMAL, meaning
from harness.scoring.metrics import calibration_bins
from harness.scoring.predictions import Array, Predictions

FEWEST_IN_BIN = 10
Curve = tuple[Array, Array]


def roc_curves(tested: Predictions) -> dict[str, Curve]:
    """Each class against the rest, or only the disease if there are two; at each hospital."""
    curves = {}
    for part in tested.hospitals:
        assert part.probabilities is not None
        place = f" at {part.sources[0]}" if tested.by_source else ""
        for label in (each for each in _positive_labels(tested.classes) if each in part.labels):
            level = np.unique(-part.probabilities[:, label], return_inverse=True)[1]
            false, true = (
                np.r_[0, np.bincount(level, side).cumsum() / side.sum()]
                for side in (part.labels != label, part.labels == label)
            )
            curves[f"{tested.classes[label]}{place}"] = (false, true)
    return curves


def calibration_curve(tested: Predictions) -> Curve:
    """Confidence in the predicted class, and how often that was right."""
    assert tested.probabilities is not None
    counts, confidence, right = calibration_bins(tested.correct, tested.probabilities.max(1))
    used = counts >= min(FEWEST_IN_BIN, counts.max())
    return confidence[used] / counts[used], right[used] / counts[used]


def _positive_labels(classes: list[str]) -> list[int]:
    if len(classes) > 2:
        return list(range(len(classes)))
    meanings = [meaning(name) for name in classes]
    return [meanings.index(COVID) if COVID in meanings else int(meanings[0] == NORMAL)]
