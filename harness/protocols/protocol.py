"""What every protocol says: how it splits, balances and selects, and whether it is ranked."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from harness.data.split import Fold, LabelledDataset, Split
from harness.plugin import PaperProtocol


@dataclass(frozen=True)
class SplitRequest:
    seed: int = 0
    folds: int = 1
    paper: PaperProtocol = field(default_factory=PaperProtocol)
    """The method's own, for a protocol that follows a paper; as is `combinations`."""
    combinations: int = 1
    """How many different copies of an image its augmentation gives."""


class Protocol(ABC):
    name: str
    in_words: str
    """How it splits, as a paper's methods section would begin to say it."""
    is_ranked = True
    follows_paper = False
    """Whether each method has a split of its own, made by its paper's steps."""
    takes_folds = False
    tests_sources = False
    """Whether each fold's test part is a hospital."""
    metric = "balanced_accuracy"
    """The score that ranks."""
    prepares_batches = True
    """Whether batches are class-balanced and augmented as they are drawn."""
    shares_search = False
    """Whether later folds take the settings that the first one chose."""

    @abstractmethod
    def split(self, data: LabelledDataset, request: SplitRequest) -> Split: ...

    def default_folds(self, data: LabelledDataset) -> int:
        return 1

    def steps(self, declared: PaperProtocol | None) -> PaperProtocol:
        """The steps of a method's paper that apply. By default, none does."""
        return PaperProtocol()

    def leaks(self, data: LabelledDataset, fold: Fold) -> list[str]:
        """For each test image: "copy" or "patient" if training held one, and otherwise ""."""
        return data.leaks(fold.train, fold.test)
