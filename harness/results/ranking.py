"""Ranking methods over their folds, seeds and experiments, and saying which leads are real."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from harness.results.rows import Row
from harness.scoring.retraining import ALPHA, Estimate, holm, over_fits, weighted_sum
from harness.storage.digests import digest

Runs = Mapping[int, Row]
"""One method's results in one experiment, by seed."""


@dataclass(frozen=True)
class Standing:
    runs: Sequence[Runs]
    """For each experiment."""
    score: float
    rank: int
    gap: Estimate | None
    """Its score less the leader's, on the seeds that both have."""
    level_with_leader: bool

    @property
    def row(self) -> Row:
        """One of its results."""
        return next(iter(self.runs[0].values()))

    @property
    def is_method(self) -> bool:
        """As against a baseline or a control."""
        return self.row.is_method

    def interval(self, experiment: int = 0) -> list[float]:
        """Of its mean score over the seeds, allowing for retraining."""
        return over_fits([row.influences for row in self.runs[experiment].values()]).interval


def rank(entrants: Sequence[Sequence[Runs]], above_chance: bool = False) -> list[Standing]:
    """Best first, by the mean over the experiments; `above_chance` puts those on one scale.

    Each is tested against the leader alone, with Holm's correction over those tests.
    """
    if not entrants:
        return []
    chances = [next(iter(runs.values())).chance * above_chance for runs in entrants[0]]
    weights = [1 / (len(chances) * (1 - chance)) for chance in chances]

    def score(entrant: Sequence[Runs]) -> float:
        scores = (mean_score(runs) - chance for runs, chance in zip(entrant, chances, strict=True))
        return round(sum(w * each for w, each in zip(weights, scores, strict=True)), 12)

    def gap(entrant: Sequence[Runs]) -> Estimate | None:
        parts = list(filter(None, map(_difference, entrant, leader)))
        return weighted_sum(parts, weights) if len(parts) == len(weights) else None

    leader, *others = ordered = sorted(entrants, key=lambda entrant: -score(entrant))
    scores, gaps = list(map(score, ordered)), [None, *map(gap, others)]
    p_values = [g.p_value if g and g.is_about_methods and g.value < 0 else 1 for g in gaps[1:]]
    return [
        Standing(entrant, own, 1 + scores.index(own), behind, p_value > ALPHA)
        for entrant, own, behind, p_value in zip(
            ordered, scores, gaps, [1, *holm(p_values)], strict=True
        )
    ]


def mean_score(runs: Runs) -> float:
    return fmean(row.ranking_score for row in runs.values())


def _difference(one: Runs, other: Runs) -> Estimate | None:
    if not (pairs := [(one[seed], other[seed]) for seed in sorted(one.keys() & other.keys())]):
        return None

    def compute() -> Estimate:
        return over_fits(
            [[x - y for x, y in zip(a.influences, b.influences, strict=True)] for a, b in pairs]
        )

    return pairs[0][0].cache.get(digest([(a.key, b.key) for a, b in pairs]), Estimate, compute)
