"""`strict`: one stratified split by group for all methods, or cross-validation by group."""

import numpy as np

from harness.data.partition import Seed
from harness.data.split import Fold, Indices, LabelledDataset, Split
from harness.protocols.protocol import Protocol, SplitRequest
from harness.scoring.paired import USUAL_FOLDS

SHARES = (0.7, 0.1, 0.2)
FEWEST_TEST_GROUPS = 50
"""With fewer of the rarest class, a score from one split is mostly luck."""


class Strict(Protocol):
    name = "strict"
    in_words = "We split the images by group, stratified by class"
    takes_folds = True

    def default_folds(self, data: LabelledDataset) -> int:
        rarest = min(data.group_counts(data.rows))
        is_small = rarest >= USUAL_FOLDS and rarest * SHARES[2] < FEWEST_TEST_GROUPS
        return USUAL_FOLDS if is_small else 1

    def split(self, data: LabelledDataset, request: SplitRequest) -> Split:
        folds, seed = request.folds, request.seed
        if folds == 1:
            train, val, test = data.deal(data.rows, SHARES, seed)
            return Split(data, [Fold(train, val, test)])
        tests = data.deal(data.rows, [1 / folds] * folds, seed)
        return Split(data, [around_test(data, test, (seed, n)) for n, test in enumerate(tests)])


def around_test(
    data: LabelledDataset, test: Indices, seed: Seed, rest: Indices | None = None
) -> Fold:
    """Validation is cut from the rest by group, in the strict split's proportion."""
    rest = np.setdiff1d(data.rows, test) if rest is None else rest
    train, val = data.deal(rest, SHARES[:2], seed)
    return Fold(train, val, test)
