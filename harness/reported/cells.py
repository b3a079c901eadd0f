"""Numbers as tables print them."""

import re
from dataclasses import dataclass
from decimal import Decimal

from harness.reported.claims import COUNTS, MAX_SUPPORT, OVERALL, RATIOS, SIGNED, Claim, Figure
from harness.reported.headings import Heading

_DIGITS = r"(?:\d+(?:[.,\N{MIDDLE DOT}]\d+)*\.?|\.\d+)(?:[eE][+-]?\d{1,2})?"
_NUMBER = rf"[+\-\N{{MINUS SIGN}}]?{_DIGITS}"
_DASH = r"--|[-\N{EN DASH}\N{EM DASH},;~]|to"
_INTERVAL = rf"(?:95 ?% ?)?(?:CI[:,]? ?)?{_NUMBER} ?%? ?(?:{_DASH}) ?{_NUMBER} ?%?"
VALUE = (
    r"(?:(?P<hits>\d+) ?/ ?(?P<of>\d+) ?[(\[])?"
    rf"(?P<value>{_NUMBER}|[iI]nf|∞)(?P<percent> ?%)?(?(hits)[)\]])"
    rf"(?: ?\(? ?(?:±|\+ ?/? ?-) ?(?P<spread>{_DIGITS})(?: ?%)?\)?"
    rf"| ?[(\[] ?(?:(?P<hits2>\d+) ?/ ?(?P<of2>\d+)|(?P<deviation>{_DIGITS}) ?%?"
    rf"|{_INTERVAL}) ?[)\]])?[*†‡§]*"
)
"""A number, with any percent sign, deviation, interval or counts."""
_VALUE = re.compile(VALUE)
_BLANK = re.compile(r"[-\N{EN DASH}\N{EM DASH}_/]*|n[./]?[ar]\.?|#n/a|nan|none", re.IGNORECASE)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([,.'\s\N{RIGHT SINGLE QUOTATION MARK}]\d{3})+")
_RIGHT_AND_WRONG = {
    "recall": ("tp", "fn"),
    "specificity": ("tn", "fp"),
    "precision": ("tp", "fp"),
    "npv": ("tn", "fn"),
}


@dataclass(frozen=True)
class Place:
    """Whose figure a cell holds."""

    heading: Heading
    label: str
    average: str
    beside: str = ""


def is_blank(cell: str) -> bool:
    return _BLANK.fullmatch(cell) is not None


def is_number(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell) or _THOUSANDS.fullmatch(cell))


def whole_number(cell: str) -> int | None:
    digits = re.sub(r"\D", "", cell) if _THOUSANDS.fullmatch(cell) else cell
    match = re.fullmatch(r"(\d{1,12})(?:[.,]0*)?", digits)
    return int(match[1]) if match else None


def read_size(cell: str, name: str, most: int = MAX_SUPPORT) -> int:
    if not (size := whole_number(cell)) or size > most:
        raise ValueError(f"the {name} '{cell}' is not a whole number from 1 to {most:,}")
    return size


def add_figure(claim: Claim, place: Place, cell: str) -> None:
    """A cell that is no plain number is named as unchecked."""
    heading, match = place.heading, _VALUE.fullmatch(cell)
    metric = heading.metric

    def figure(metric: str, value: Decimal, percent: bool = False, spread: str = "") -> Figure:
        clinical = heading.clinical and metric == heading.metric
        deviation = _decimal(spread) if spread else None
        return Figure(
            place.label, metric, value, percent, place.average, deviation, clinical, place.beside
        )

    if metric in COUNTS and (count := whole_number(cell)) is not None:
        claim.figures.append(figure(metric, Decimal(count)))
        return
    value = _decimal(match["value"]) if match and metric not in COUNTS else None
    if match is None or value is None or (value.is_infinite() and metric not in RATIOS):
        claim.leave_unchecked(f"the {figure(metric, Decimal()).name} '{cell[:30]}'")
        return
    if not (-100 if metric in SIGNED else 0) <= value or (value > 100 and metric not in RATIOS):
        raise ValueError(f"the {metric} '{cell}' is neither a fraction nor a percentage")
    spread = match["spread"] or match["deviation"] or ""
    claim.figures.append(figure(metric, value, bool(match["percent"]), spread))
    claim.is_mean |= bool(spread)
    if of := int(match["of"] or match["of2"] or 0):
        hits = int(match["hits"] or match["hits2"])
        if metric in _RIGHT_AND_WRONG and hits <= of:
            counts = zip(_RIGHT_AND_WRONG[metric], (hits, of - hits), strict=True)
            claim.figures += [figure(name, Decimal(count)) for name, count in counts]
        elif (
            metric == "accuracy"
            and place.label == OVERALL
            and hits <= of
            and claim.total in (None, of)
        ):
            claim.figures.append(figure("error", round(1 - Decimal(hits) / of, 6)))
            claim.total = of
        else:
            claim.leave_unchecked(f"the counts {hits}/{of}")


def _decimal(text: str) -> Decimal | None:
    """No share reaches 1,000, so a comma is a decimal one."""
    text = re.sub("[,\N{MIDDLE DOT}]", ".", text).replace("\N{MINUS SIGN}", "-").replace("∞", "inf")
    return Decimal(text) if text.count(".") <= 1 else None
