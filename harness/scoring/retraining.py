"""Uncertainty from the luck of training, as well as from the sample of patients.

This is the analysis of Obuchowski and Rockette (1995) for reader studies, with the degrees of
freedom of Hillis (2007). Each fit, one for each fold and seed, takes the place of a reader.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from harness.scoring.influence import Influence
from harness.scoring.predictions import Array

ALPHA = 0.05
FEWEST_FITS = 3
"""Two fits say too little of their own spread."""
USUAL_NOISE = 0.03
"""How far retraining moves a score, as a standard deviation, until there are fits to measure it."""
MOST_SEEDS = 20
_POWER = 0.8


@dataclass(frozen=True)
class Estimate:
    """A mean over fits. With too few of them, its variance is only that of the test sample."""

    value: float
    fits: int
    seeds: int
    terms: tuple[tuple[float, float], ...]
    """Independent parts of its variance, each with its degrees of freedom."""
    lasting_variance: float
    """The part that more seeds would not shrink."""
    seed_variance: float
    """The rest, as it would be with one seed."""

    @property
    def is_about_methods(self) -> bool:
        return self.fits >= FEWEST_FITS

    @property
    def error(self) -> float:
        return float(np.sqrt(sum(variance for variance, _ in self.terms)))

    @property
    def freedom(self) -> float:
        """Satterthwaite's."""
        spread = sum(variance**2 / freedom for variance, freedom in self.terms)
        return self.error**4 / spread if spread else 1

    @property
    def interval(self) -> list[float]:
        margin = float(stdtrit(self.freedom, 1 - ALPHA / 2)) * self.error
        return [self.value - margin, self.value + margin]

    @property
    def p_value(self) -> float:
        if self.error < 1e-12:
            return float(abs(self.value) < 1e-12)
        return float(2 * stdtr(self.freedom, -abs(self.value) / self.error))

    def seeds_to_settle(self, more_folds: int = 1) -> int | None:
        """How many seeds in all would find a true gap of this size four times in five.

        `more_folds` is for one split that would become so many folds.
        """
        for seeds in range(self.seeds + (more_folds == 1), MOST_SEEDS + 1):
            if (fits := self.fits // self.seeds * more_folds * seeds) >= FEWEST_FITS:
                passing, lasting = self.seed_variance / seeds, self.lasting_variance
                freedom = min((fits - 1) * (1 + lasting / max(passing, 1e-12)) ** 2, 1000)
                needed = stdtrit(freedom, 1 - ALPHA / 2) + stdtrit(freedom, _POWER)
                if abs(self.value) > needed * np.sqrt((passing + lasting) / more_folds):
                    return seeds
        return None


def over_fits(by_seed: Sequence[Sequence[Influence]]) -> Estimate:
    """From each seed's `influences`, or their differences. Hospitals are taken as fixed."""
    hospitals = [_of_one_sample(runs) for runs in zip(*by_seed, strict=True)]
    return weighted_sum(hospitals, [1 / len(hospitals)] * len(hospitals))


def weighted_sum(parts: Sequence[Estimate], weights: Sequence[float]) -> Estimate:
    """Of estimates on different patients."""
    pairs, weakest = list(zip(parts, weights, strict=True)), min(parts, key=lambda part: part.fits)
    return Estimate(
        sum(weight * part.value for part, weight in pairs),
        weakest.fits,
        weakest.seeds,
        tuple((w**2 * variance, freedom) for part, w in pairs for variance, freedom in part.terms),
        sum(weight**2 * part.lasting_variance for part, weight in pairs),
        sum(weight**2 * part.seed_variance for part, weight in pairs),
    )


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values, kind="stable")
    stepped = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return stepped.clip(max=1)[np.argsort(order)].tolist()


def _of_one_sample(runs: Sequence[Influence]) -> Estimate:
    scores, by_group = _by_fit(runs)
    value, fits, seeds = float(np.mean([run.value for run in runs])), len(scores), len(runs)
    squares = by_group.mean(axis=0) ** 2
    of_sample = float(squares.sum())
    if fits < FEWEST_FITS:
        terms = ((of_sample, max(len(squares) - 2, 1)),)
        return Estimate(value, fits, seeds, terms, of_sample, 2 * USUAL_NOISE**2 * seeds / fits)

    between = float(scores.var(ddof=1)) / fits
    shared = max((fits**2 * of_sample - float((by_group**2).sum())) / (fits * (fits - 1)), 0)
    # Fits that agree by chance must not leave less doubt than the test sample does.
    rest = max(shared, of_sample - between)
    # Only the groups that move the score count towards its degrees of freedom.
    telling_groups = of_sample**2 / float((squares**2).sum()) if of_sample > 1e-24 else 1
    lasting = shared if seeds > 1 else min(of_sample, between + rest)
    terms_of_both = ((between, fits - 1), (rest, telling_groups))
    return Estimate(value, fits, seeds, terms_of_both, lasting, (between + rest - lasting) * seeds)


def _by_fit(runs: Sequence[Influence]) -> tuple[Array, Array]:
    """Each fit's score, and each group's influence on it: an array (fits, groups)."""
    names = [run.tested.group_names for run in runs]
    known = names[0] if len(runs) == 1 else np.unique(np.concatenate(names))
    scores, by_group = [], []
    for run, own in zip(runs, names, strict=True):
        places = known.searchsorted(own)[run.tested.group_index]
        folds = np.unique(run.tested.folds)
        for in_fold in (run.tested.folds == fold for fold in folds):
            weights = len(folds) * run.by_image[in_fold]
            by_group.append(np.bincount(places[in_fold], weights, len(known)))
            scores.append(run.value + weights.sum())
    return np.array(scores), np.array(by_group)
