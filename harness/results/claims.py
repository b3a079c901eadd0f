"""Tables of figures as a paper prints them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

from harness.common.class_names import squash
from harness.common.errors import InputError
from harness.plugin.discovery import Plugin
from harness.storage.csv_files import CsvRecord, read_table

OVERALL = "overall"
UNLISTED = "(other classes)"
METRICS = ("accuracy", "precision", "recall", "specificity", "fpr", "f1", "mcc")
MAX_MODELS, MAX_CLASSES, MAX_SUPPORT, MAX_RUNS = 1000, 20, 10_000_000, 100
_HEADINGS = {
    "model": r"classifiers?|network|modelname",
    "class": r"classes|label|category",
    "support": r"n|count|images|samples|size",
    "accuracy": r"acc",
    "precision": r"prec?|ppv",
    "recall": r"sensitivity|sens?|rec|tpr",
    "specificity": r"spec?|tnr",
    "fpr": r"falsepositiverate",
    "f1": r"f1?(score|measure)",
    "mcc": r"matthews.*",
    **dict.fromkeys(("runs", "source", "inferred", "method", "dataset"), ""),
}
_OVERALL = re.compile(r"overall|(macro|weighted|micro)?(avg|average)|macro|mean|total|all")
_BLANK = {"", "-", "\N{EN DASH}", "\N{EM DASH}", "na", "n/a", "nan"}
_NUMBER = re.compile(
    r"([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d{1,2})?)\s*(%?)\s*(?:(?:±|\+/?-)\s*[\d.,]+\s*%?)?"
)


@dataclass(frozen=True)
class Figure:
    label: str
    """The class, or OVERALL."""
    metric: str
    value: Decimal
    """With as many decimals as were printed."""
    marked_percent: bool = False

    @property
    def is_percent(self) -> bool:
        """Whether it cannot be a fraction."""
        return self.marked_percent or abs(self.value) > 1

    @property
    def fraction(self) -> float:
        return float(self.value) / (100 if self.is_percent else 1)

    def __str__(self) -> str:
        return f"{self.label} {self.metric} {self.value}{'%' if self.marked_percent else ''}"


@dataclass
class Claim:
    """All that a table says about one model."""

    model: str
    supports: dict[str, int | None] = field(default_factory=dict)
    """Each class's test images in one run."""
    total: int | None = None
    figures: list[Figure] = field(default_factory=list)
    runs: int = 1
    source: str = ""
    inferred: bool = False
    """Whether the sizes were worked out, not printed."""
    method: str = ""
    """The harness method whose paper reports this as a main result, if any."""
    dataset: str = ""
    """The card of its data, or else a description."""

    @property
    def sizes(self) -> list[int] | None:
        known = [size for size in self.supports.values() if size is not None]
        return known if len(known) == len(self.supports) >= 2 else None

    @property
    def lists_all_classes(self) -> bool:
        return len(self.supports) >= 2 and UNLISTED not in self.supports

    @property
    def images(self) -> int | None:
        return sum(self.sizes) if self.sizes else self.total

    def figure(self, label: str, metric: str) -> Figure | None:
        return next((f for f in self.figures if (f.label, f.metric) == (label, metric)), None)

    @property
    def accuracy_text(self) -> str:
        accuracy = self.figure(OVERALL, "accuracy")
        return "" if accuracy is None else f"{accuracy.value}{'%' if accuracy.is_percent else ''}"


def read_claims(path: Path) -> list[Claim]:
    rows = read_table(path, ("model", "class"), _HEADINGS)
    claims: dict[str, Claim] = {}
    model = ""
    for row in rows:
        model = row.cells["model"] or model  # A merged cell is saved in its first row only.
        try:
            if not model:
                raise ValueError("the model is empty")
            _add_row(claims.setdefault(model.casefold(), Claim(model)), row)
        except ValueError as error:
            raise InputError(f"{path}, line {row.line}: {error}.") from None
        if len(claims) > MAX_MODELS:
            raise InputError(f"{path} has more than the limit of {MAX_MODELS:,} models.")
    if not any(claim.figures for claim in claims.values()):
        raise InputError(f"{path} has no figures in any of the columns {', '.join(METRICS)}.")
    for claim in claims.values():
        listed = sum(size or 0 for size in claim.supports.values())
        if claim.total and claim.total < listed:
            raise InputError(
                f"{path}: the classes of '{claim.model}' have {listed:,} images, "
                f"but its overall row has {claim.total:,}."
            )
        if claim.sizes and claim.total and claim.total > sum(claim.sizes):
            claim.supports[UNLISTED] = None
    return list(claims.values())


def claims_beside(plugin: Plugin) -> list[Claim]:
    """The figures in the CSV file that has the plugin's name."""
    path = plugin.path.with_suffix(".csv")
    return read_claims(path) if path.is_file() else []


def headline_claims(plugins: Iterable[Plugin]) -> Iterator[Claim]:
    for plugin in {plugin.path: plugin for plugin in plugins}.values():
        yield from (claim for claim in claims_beside(plugin) if claim.method)


def _add_row(claim: Claim, row: CsvRecord) -> None:
    cells = {name: cell for name, cell in row.cells.items() if cell.lower() not in _BLANK}
    if not (label := row.cells["class"]):
        raise ValueError(f"the class is empty. Write '{OVERALL}' for accuracy and averages")
    support = _count(cells, "support", MAX_SUPPORT)
    if _OVERALL.fullmatch(squash(label)):
        label, claim.total = OVERALL, support or claim.total
    elif label.casefold() in map(str.casefold, claim.supports):
        raise ValueError(f"'{claim.model}' has the class '{label}' twice")
    elif len(claim.supports) == MAX_CLASSES:
        raise ValueError(f"'{claim.model}' has more than the limit of {MAX_CLASSES} classes")
    else:
        claim.supports[label] = support
    claim.figures += [_figure(label, name, cells[name]) for name in METRICS if name in cells]
    claim.runs = max(claim.runs, _count(cells, "runs", MAX_RUNS) or 1)
    claim.inferred |= cells.get("inferred", "no").lower() not in ("no", "false", "0")
    for name in ("source", "method", "dataset"):
        setattr(claim, name, getattr(claim, name) or cells.get(name, ""))


def _figure(label: str, metric: str, text: str) -> Figure:
    if not (match := _NUMBER.fullmatch(text.replace("\N{MINUS SIGN}", "-"))):
        raise ValueError(f"the {metric} '{text}' is not a number")
    value = Decimal(match[1].replace(",", "."))  # No figure reaches 1,000, so a comma is decimal.
    if not (-100 if metric == "mcc" else 0) <= value <= 100:
        raise ValueError(f"the {metric} '{text}' is neither a fraction nor a percentage")
    return Figure(label, metric, value, bool(match[2]))


def _count(cells: dict[str, str], name: str, most: int) -> int | None:
    if name not in cells:
        return None
    text = cells[name]
    if re.fullmatch(r"[1-9]\d{0,2}([,.'\s\N{RIGHT SINGLE QUOTATION MARK}]\d{3})+", text):
        text = re.sub(r"\D", "", text)
    if not (match := re.fullmatch(r"(\d{1,12})([.,]0+)?", text)) or not 1 <= int(match[1]) <= most:
        raise ValueError(f"the {name} '{cells[name]}' is not a whole number from 1 to {most:,}")
    return int(match[1])
