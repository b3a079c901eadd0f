"""`strict`: one stratified split by group for all methods, or cross-validation by group."""

import numpy as np

from harness.data.partition import Seed
from harness.data.split import Fold, Indices, LabelledDataset, Split
from harness.protocols.protocol import Protocol, SplitRequest

SHARES = (0.7, 0.1, 0.2)


class Strict(Protocol):
    name = "strict"
    takes_folds = True

    def split(self, data: LabelledDataset, request: SplitRequest) -> Split:
        folds, seed = request.folds, request.seed
        if folds == 1:
            train, val, test = data.deal(data.rows, SHARES, seed)
            return Split(data, [Fold(train, val, test)])
        tests = data.deal(data.rows, [1 / folds] * folds, seed)
        return Split(data, [around_test(data, test, (seed, n)) for n, test in enumerate(tests)])


def around_test(data: LabelledDataset, test: Indices, seed: Seed) -> Fold:
    """Validation is cut from the rest by group, in the strict split's proportion."""
    train, val = data.deal(np.setdiff1d(data.rows, test), SHARES[:2], seed)
    return Fold(train, val, test)
