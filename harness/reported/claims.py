"""What a paper says of one model."""

from dataclasses import dataclass, field
from decimal import Decimal

from harness.common.class_names import meaning

OVERALL, AVERAGE = "overall", "average"
POSITIVE, NEGATIVE = "positive", "negative"
COUNTS = ("tp", "fn", "fp", "tn")
RATIOS = ("lr+", "lr-")
SIGNED = ("mcc", "kappa")
MAX_MODELS, MAX_CLASSES, MAX_SUPPORT, MAX_RUNS = 1000, 20, 10_000_000, 100
_WORDS = {
    "balanced_accuracy": "balanced accuracy",
    "fpr": "false-positive rate",
    "fnr": "false-negative rate",
    "fdr": "false-discovery rate",
    "error": "error rate",
    **{name: name.upper() for name in ("f1", "mcc", "npv", *RATIOS, *COUNTS)},
}
_CLINICAL_WORDS = {"recall": "sensitivity", "precision": "PPV"}


@dataclass(frozen=True)
class Figure:
    label: str
    """The class, or OVERALL."""
    metric: str
    value: Decimal
    """With as many decimals as were printed."""
    marked_percent: bool = False
    average: str = OVERALL
    """Of no one class: macro, micro, weighted, AVERAGE, OVERALL, or "" if nothing is said."""
    spread: Decimal | None = None
    """What follows a plus-minus sign."""
    clinical: bool = False
    """Whether it is called sensitivity or PPV, not recall or precision."""
    beside: str = ""
    """The class in whose row an overall figure stands, and whose own it may be after all."""

    @property
    def key(self) -> tuple[object, ...]:
        """One model has one figure of each."""
        return meaning(self.label), self.metric, self.average, self.clinical

    @property
    def is_share(self) -> bool:
        return self.metric not in (*COUNTS, *RATIOS)

    @property
    def is_percent(self) -> bool:
        """Whether it cannot be a fraction."""
        return self.is_share and (self.marked_percent or abs(self.value) > 1)

    @property
    def fraction(self) -> float:
        return float(self.value) / (100 if self.is_percent else 1)

    @property
    def text(self) -> str:
        return f"{self.value:f}{'%' if self.marked_percent else ''}"

    @property
    def name(self) -> str:
        """Such as "macro F1", or "sensitivity of COVID-19"."""
        word = (_CLINICAL_WORDS if self.clinical else _WORDS).get(self.metric, self.metric)
        if self.label != OVERALL:
            return f"{word} of {self.label}"
        return word if self.average in ("", OVERALL) else f"{self.average} {word}"

    def __str__(self) -> str:
        whose = self.label if self.label != OVERALL else self.average or OVERALL
        return f"{whose} {self.metric} {self.text}"


@dataclass
class Claim:
    model: str
    supports: dict[str, int | None] = field(default_factory=dict)
    """Each class's test images in one run."""
    total: int | None = None
    figures: list[Figure] = field(default_factory=list)
    runs: int = 1
    may_have_more_classes: bool = False
    class_count: int | None = None
    """As it was stated. The reader then lists that many in `supports`."""
    assumes_two_classes: bool = False
    is_mean: bool = False
    """Whether it may be a mean over any number of runs or folds."""
    matrix: list[list[int]] | None = None
    """A printed confusion matrix, in the order of `supports`."""
    may_be_transposed: bool = False
    unchecked: list[str] = field(default_factory=list)
    """What else was printed, and is not understood or cannot be checked."""
    is_rival: bool = True
    """Whether it is known to be of another model than the claims beside it."""
    source: str = ""
    inferred: bool = False
    """Whether the sizes were worked out, not printed."""
    method: str = ""
    """The harness method whose paper reports this as a main result, if any."""
    dataset: str = ""
    """The card of its data, or else a description."""

    @property
    def lists_all_classes(self) -> bool:
        return len(self.supports) >= 2 and not self.may_have_more_classes

    @property
    def sizes(self) -> list[int] | None:
        known = [size for size in self.supports.values() if size is not None]
        return known if self.lists_all_classes and len(known) == len(self.supports) else None

    @property
    def images(self) -> int | None:
        if self.matrix:
            return sum(map(sum, self.matrix))
        return sum(self.sizes) if self.sizes else self.total

    @property
    def is_one_run(self) -> bool:
        return self.runs == 1 and not self.is_mean

    def figure(self, label: str, metric: str) -> Figure | None:
        return next((f for f in self.figures if (f.label, f.metric) == (label, metric)), None)

    @property
    def accuracy(self) -> float | None:
        if self.matrix:
            return sum(row[n] for n, row in enumerate(self.matrix)) / sum(map(sum, self.matrix))
        figure = self.figure(OVERALL, "accuracy")
        return None if figure is None else figure.fraction

    @property
    def accuracy_text(self) -> str:
        accuracy = self.figure(OVERALL, "accuracy")
        return "" if accuracy is None else f"{accuracy.value}{'%' if accuracy.is_percent else ''}"

    def add_class(self, name: str, size: int | None = None) -> str:
        """Its name here, which is the first spelling that was met."""
        name = next((each for each in self.supports if meaning(each) == meaning(name)), name)
        if name not in self.supports and len(self.supports) == MAX_CLASSES:
            raise ValueError(f"a model has more than the limit of {MAX_CLASSES} classes")
        self.supports[name] = size or self.supports.get(name)
        return name

    def leave_unchecked(self, what: str) -> None:
        if what not in self.unchecked:
            self.unchecked.append(what)
