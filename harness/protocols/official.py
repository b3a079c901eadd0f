"""`official`: the data set's own test list, whatever it shares with the rest."""

import numpy as np

from harness.common.errors import InputError, bullet_list
from harness.data.split import Fold, Indices, LabelledDataset, Split
from harness.protocols.protocol import Protocol, SplitRequest
from harness.protocols.strict import around_test


class Official(Protocol):
    name = "official"
    in_words = "We tested on the data set's own test list, and split the other images by group"

    def split(self, data: LabelledDataset, request: SplitRequest) -> Split:
        return Split(data, [around_test(data, official_test(data), request.seed)])

    def leaks(self, data: LabelledDataset, fold: Fold) -> list[str]:
        # Its validation images come out of the set's own training part.
        return data.leaks(np.r_[fold.train, fold.val], fold.test)


def official_test(data: LabelledDataset) -> Indices:
    samples = data.dataset.samples
    test = np.array([row for row in data.rows if samples[row].split == "test"], dtype=np.intp)
    if not len(test):
        raise InputError(
            f"'{data.dataset.name}' has no test part of its own. Use --protocol strict."
        )
    if unassigned := [samples[row].path for row in data.rows if not samples[row].split]:
        raise InputError(
            f"These images are in no part of the official split:{bullet_list(unassigned)}"
        )
    return test
