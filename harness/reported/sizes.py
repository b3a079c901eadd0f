"""A claim's classes and their sizes: printed, worked out, or added by the reviewer."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from harness.common.class_names import meaning
from harness.reported.cells import read_size
from harness.reported.claims import (
    COUNTS,
    MAX_CLASSES,
    MAX_SUPPORT,
    NEGATIVE,
    OVERALL,
    POSITIVE,
    Claim,
)
from harness.reported.headings import NOT_TEST, words
from harness.reported.sentences import class_of_sign, set_class_count


@dataclass(frozen=True)
class Sizes:
    """What the reviewer knows of the test set."""

    counts: dict[str, int] = field(default_factory=dict)
    total: int | None = None
    classes: int | None = None


def parse_counts(text: str) -> dict[str, int]:
    """`covid=50,normal=150`, or `50,150` with the positive class first."""
    items = [
        item.strip()
        for item in re.split(r"[,;]|(?<=\d)\s+(?=[^\s=:,]+[=:]|\d)", text)
        if item.strip()
    ]
    counts = {}
    for number, item in enumerate(items):
        name, _, size = item.replace(":", "=").rpartition("=")
        if size.strip().startswith("0"):
            raise ValueError(f"'{item}' is no count. Write thousands without a comma")
        unnamed = (POSITIVE, NEGATIVE)[number] if len(items) == 2 else f"class {number + 1}"
        counts[class_of_sign(words(name)) or name.strip() or unnamed] = read_size(
            size.strip(), "count"
        )
    if not 2 <= len(counts) == len(items) <= MAX_CLASSES:
        raise ValueError(
            f"it takes 2 to {MAX_CLASSES} different classes, as in covid=50,normal=150"
        )
    return counts


def settled(claims: Sequence[Claim], given: Sizes) -> list[Claim]:
    """What a claim prints itself wins, and the reviewer's sizes are those of the test set."""
    if given.total is not None and not 2 <= given.total <= MAX_SUPPORT:
        raise ValueError(f"--total takes 2 to {MAX_SUPPORT:,}")
    is_training = [bool(NOT_TEST.search(words(claim.model))) for claim in claims]
    done: list[Claim] = []
    for claim, is_other in zip(claims, is_training, strict=True):
        claim.figures = list(dict.fromkeys(claim.figures))
        if claim.runs > 1 and all(figure.spread is None for figure in claim.figures):
            claim.is_mean = False  # It says what it is a mean of.
        _from_counts(claim)
        if not claim.matrix and (not is_other or all(is_training)):
            _add_given(claim, given)
        _complete(claim)
        done += _by_finding(claim) if _is_multilabel(claim) else [claim]
    return done


def _from_counts(claim: Claim) -> None:
    def counts(label: str) -> list[int]:
        figures = [claim.figure(label, name) for name in COUNTS]
        return [int(figure.value) for figure in figures if figure] if all(figures) else []

    if not claim.is_one_run or claim.matrix:
        return
    if not claim.supports and (four := counts(OVERALL)) and sum(four[:2]) and sum(four[2:]):
        claim.supports = {POSITIVE: sum(four[:2]), NEGATIVE: sum(four[2:])}
    for label, size in claim.supports.items():
        if four := counts(label):
            claim.supports[label], claim.total = (
                size or sum(four[:2]) or None,
                claim.total or sum(four),
            )


def _add_given(claim: Claim, given: Sizes) -> None:
    if given.classes and not claim.lists_all_classes:
        set_class_count(claim, given.classes)
    if given.counts and not claim.sizes and claim.total in (None, sum(given.counts.values())):
        counts, own = given.counts, [meaning(name) for name in claim.supports]
        if not set(own) <= set(map(meaning, counts)):
            is_nameless = all(
                re.fullmatch(rf"class \d+|{POSITIVE}|{NEGATIVE}", name) for name in counts
            )
            if not is_nameless or len(own) not in (1, len(counts)):
                raise ValueError(
                    f"--counts must name its classes, which are {', '.join(claim.supports)}"
                )
            counts = dict(
                zip([*claim.supports, *list(counts)[len(own) :]], counts.values(), strict=True)
            )
        for name, size in counts.items():
            claim.add_class(name, size)
        claim.may_have_more_classes = False
    elif given.counts and not claim.sizes:
        raise ValueError(
            f"--counts sum to {sum(given.counts.values()):,}, but it has {claim.total:,} images"
        )
    if not claim.sizes or (given.total or 0) > sum(claim.sizes):
        claim.total = claim.total or given.total


def _complete(claim: Claim) -> None:
    """List all classes where their number is known, and work out a single size that is missing."""
    known = [size for size in claim.supports.values() if size]
    if claim.total and claim.total < sum(known):
        raise ValueError(
            f"the classes of '{claim.model or 'the table'}' have {sum(known):,} images, "
            f"but its overall row has {claim.total:,}"
        )
    are_sized = len(known) == len(claim.supports) >= 2
    if are_sized:
        claim.may_have_more_classes = (claim.total or 0) > sum(known)
    if set(claim.supports) in ({POSITIVE}, {NEGATIVE}):
        claim.class_count = claim.class_count or 2
    if claim.class_count:
        for number in range(len(claim.supports), claim.class_count):
            unnamed = (
                (POSITIVE, NEGATIVE)[POSITIVE in claim.supports]
                if claim.class_count == 2 and set(claim.supports) <= {POSITIVE, NEGATIVE}
                else f"class {number + 1}"
            )
            claim.add_class(unnamed)
        claim.may_have_more_classes &= are_sized and len(known) == claim.class_count
    lacking = [name for name, size in claim.supports.items() if not size]
    if claim.lists_all_classes and claim.total and len(lacking) == 1:
        if claim.total > sum(known):
            claim.supports[lacking[0]] = claim.total - sum(known)
        else:  # A class that is only ever predicted skews every average.
            claim.leave_unchecked(f"the averages, since {lacking[0]} has no test images")
            claim.figures = [f for f in claim.figures if f.label not in (OVERALL, lacking[0])]
            claim.total = None


def _is_multilabel(claim: Claim) -> bool:
    """With one class an image, micro precision, recall and F1 are all the accuracy."""
    micro = {f.metric: f.fraction for f in claim.figures if f.average == "micro"}
    if any(re.search(r"'samples? av", what.lower()) for what in claim.unchecked):
        return True
    if claim.figure(OVERALL, "accuracy") or not micro.keys() >= {"precision", "recall", "f1"}:
        return False
    low, high = sorted((micro["precision"], micro["recall"]))
    return low < micro["f1"] < high


def _by_finding(claim: Claim) -> Iterator[Claim]:
    """Where an image may have several findings, each is a test of its own."""
    for label, size in claim.supports.items():
        figures = [figure for figure in claim.figures if figure.label == label]
        unchecked = [*claim.unchecked, "the averages over findings that may occur together"]
        model = ", ".join(filter(None, [claim.model, label]))
        supports = {label: size, "the rest": None}
        yield replace(
            claim,
            model=model,
            supports=supports,
            total=None,
            figures=figures,
            unchecked=unchecked,
            may_have_more_classes=False,
        )
