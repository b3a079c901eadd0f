"""Claims from a file, a pasted text or a sentence, with any sizes that the reviewer adds."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.common.class_names import is_class_name, meaning
from harness.common.errors import InputError
from harness.plugin.discovery import Plugin
from harness.reported.aligned import Block
from harness.reported.blocks import cut
from harness.reported.claims import MAX_MODELS, OVERALL, Claim
from harness.reported.grids import tables_in
from harness.reported.headings import FOLDS, metrics_in, words
from harness.reported.markup import plain_cell
from harness.reported.sentences import read_sentence
from harness.reported.sizes import Sizes, settled
from harness.reported.tables import read_table
from harness.storage.sheets import WORKBOOKS, read_text, workbook_rows

MAX_CHARACTERS = 1_000_000
_SIZES_ONLY = re.compile(r"(?:[^:=]{1,20}+[:=] ?[\d,]++[\s;.]*+){1,21}")
_GENERIC = re.compile(
    r"\b(detailed|classification|report|confusion|matrix|results?|per|by|class(es)?|level|wise|metrics?"
    r"|test|set|overall|performance|summary|evaluation|the|and|of|on|rows?|columns?|are|true|actual"
    r"|predicted|labels?|table|final)\b"
)


@dataclass
class _Passage:
    """The claims of one table or line."""

    claims: list[Claim]
    caption: str
    is_table: bool


def read_claims(path: Path, given: Sizes | None = None) -> list[Claim]:
    if path.suffix.lower() in (".pdf", ".doc", ".docx", ".png", ".jpg"):
        raise InputError(
            f"{path} is not text. Copy the table from it, and paste that into a file, "
            "or into `harness audit -`."
        )
    if path.suffix.lower() not in WORKBOOKS:
        return read_text_claims(read_text(path), str(path), given)
    blocks: list[Block] = []
    for name, rows in (sheets := workbook_rows(path)).items():
        lines = [(n, list(map(plain_cell, row))) for n, row in enumerate(rows, start=1) if any(row)]
        blocks += [(0, name)] * (len(sheets) > 1) + [lines] * bool(lines)
    return _finished(_merged(_passages(blocks)), str(path), given)


def read_text_claims(text: str, where: str, given: Sizes | None = None) -> list[Claim]:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{where} is longer than the limit of {MAX_CHARACTERS:,} characters.")
    return _finished(_merged(_passages(cut(text))), where, given)


def read_typed_claim(text: str, given: Sizes | None = None) -> Claim:
    """Sensitivity and specificity, with no word of classes, are taken to be of two."""

    def claims() -> Iterator[Claim]:
        claim = read_sentence(text, is_typed=True)
        is_open = not (
            claim.supports or claim.class_count or (given and (given.classes or given.counts))
        )
        bare = {figure.metric for figure in claim.figures if not figure.average}
        if is_open and bare >= {"recall", "specificity"}:
            claim.class_count, claim.assumes_two_classes = 2, True
        yield claim

    return _finished(claims(), "--claims", given)[0]


def claims_beside(plugin: Plugin) -> list[Claim]:
    """The figures in the CSV file that has the plugin's name."""
    path = plugin.path.with_suffix(".csv")
    return read_claims(path) if path.is_file() else []


def headline_claims(plugins: Iterable[Plugin]) -> Iterator[Claim]:
    for plugin in {plugin.path: plugin for plugin in plugins}.values():
        yield from (claim for claim in claims_beside(plugin) if claim.method)


def _finished(found: Iterable[Claim], where: str, given: Sizes | None) -> list[Claim]:
    try:
        every = list(found)
        claims = [claim for claim in every if claim.figures or claim.matrix]
        if len(claims) > MAX_MODELS:
            raise ValueError(f"it has more than the limit of {MAX_MODELS:,} models")
        if not claims:
            raise ValueError(_no_figures(every))
        given = given or Sizes()
        for other in (claim for claim in every if not (claim.figures or claim.matrix)):
            row = [f"the row '{other.model}'"] if other.model and other.unchecked else []
            for what in (*row, *other.unchecked):
                claims[0].leave_unchecked(what)
            if not other.model:  # Sizes on lines of their own hold for every row.
                counts = dict(zip(other.supports, other.sizes or [], strict=False))
                given = Sizes(given.counts or counts, given.total or other.total, given.classes)
        claims = settled(claims, given)
    except ValueError as error:
        joint = ", " if str(error).startswith("line") else ": "
        raise InputError(f"{where}{joint}{error}.") from None
    if len(claims) > 1 and not all(claim.model for claim in claims):  # They may be one model's.
        claims = [replace(claim, is_rival=False) for claim in claims]
    counts, met = Counter(claim.model for claim in claims), Counter[str]()
    for claim in claims:
        met[claim.model] += 1
        if counts[claim.model] > 1 or (not claim.model and len(claims) > 1):
            claim.model = f"{claim.model or 'table'} {met[claim.model]}"
    return claims


def _no_figures(claims: Sequence[Claim]) -> str:
    others = list(dict.fromkeys(what for claim in claims for what in claim.unchecked))
    return (
        "there are no figures that a confusion matrix decides"
        + (f", only {', '.join(others[:8])}" if others else "")
        + ". Name each one's metric in a heading or before it, such as accuracy or sensitivity, "
        "and keep each row on one line. A confusion matrix needs whole numbers, and the same "
        "classes across as down"
    )


def _passages(blocks: Iterable[Block]) -> Iterator[_Passage]:
    """Text without figures is the caption of what follows, or names the class of those lines."""
    captions: list[str] = []
    label = OVERALL
    for block in blocks:
        if isinstance(block, list):
            for table in tables_in(block):
                captions += filter(None, [table.caption])
                if claims := read_table(replace(table, caption=" ".join(captions[-2:]))):
                    yield _Passage(claims, _title(captions), is_table=True)
                    captions, label = [], OVERALL
                else:  # Sentences, which only happened to hold a separator.
                    rows = [(n, " ".join(filter(None, row))) for n, row in block]
                    yield from _passages(rows)
                    break
            continue
        number, text = block[0], plain_cell(block[1]).strip("#-*> :")
        try:
            claim = read_sentence(text, label)
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
        is_size = bool(claim.total or claim.supports) and bool(_SIZES_ONLY.fullmatch(text))
        if claim.figures or claim.unchecked or is_size:
            claim.is_mean |= bool(FOLDS.search(words(" ".join(captions[-1:]))))
            yield _Passage([claim], _title(captions), is_table=False)
            captions = []
        elif is_class_name(text):
            label = text
        elif text:
            captions, label = [*captions, text], OVERALL


def _title(captions: Sequence[str]) -> str:
    """The last one that says more than "Results", and so may be about another model."""
    return next((c[:60] for c in reversed(captions) if _is_telling(c)), "")


def _is_telling(caption: str) -> bool:
    rest = _GENERIC.sub("", words(re.sub(r"\((?i:rows?).*", "", caption))).split()
    return len(rest) > len(metrics_in(caption))


def _merged(passages: Iterable[_Passage]) -> Iterator[Claim]:
    """Tables and lines that name no model are one model's, until a title or a repeat comes."""
    current: Claim | None = None
    seen: set[object] = set()
    for passage in passages:
        if any(claim.model for claim in passage.claims):
            yield from filter(None, [current, *passage.claims])
            current = None
            continue
        caption = passage.caption
        for claim in passage.claims:
            keys = {(passage.is_table, figure.key) for figure in claim.figures}
            if current is None or caption or keys & seen or not _absorb(current, claim):
                yield from filter(None, [current])
                current, seen = replace(claim, model=caption), set()
            seen |= keys
            caption = ""
    yield from filter(None, [current])


def _absorb(claim: Claim, other: Claim) -> bool:
    """Unless they cannot be about one test set."""
    if (claim.matrix and other.matrix) or len({claim.total, other.total} - {None}) > 1:
        return False
    if claim.matrix or other.matrix:
        if not _share_classes(*((claim, other) if claim.matrix else (other, claim))):
            return False
    elif any(
        whole.lists_all_classes
        and set(map(meaning, part.supports)) - set(map(meaning, whole.supports))
        for whole, part in ((claim, other), (other, claim))
    ):
        return False
    is_complete = claim.lists_all_classes or other.lists_all_classes
    if other.matrix:  # Its order of classes holds.
        known, claim.supports = claim.supports, {}
        for name in other.supports:
            claim.supports[next((k for k in known if meaning(k) == meaning(name)), name)] = None
        claim.supports |= known
        claim.matrix, claim.may_be_transposed = other.matrix, other.may_be_transposed
    names = {name: claim.add_class(name, size) for name, size in other.supports.items()}
    claim.figures += [replace(f, label=names.get(f.label, f.label)) for f in other.figures]
    is_complete = is_complete or all(claim.supports.values())
    claim.may_have_more_classes = not is_complete
    claim.total, claim.runs = claim.total or other.total, max(claim.runs, other.runs)
    claim.is_mean |= other.is_mean
    claim.class_count = claim.class_count or other.class_count
    for what in other.unchecked:
        claim.leave_unchecked(what)
    return True


def _share_classes(with_matrix: Claim, other: Claim) -> bool:
    """A matrix without names takes the other's, if it has as many classes and images."""
    assert with_matrix.matrix
    if other.is_mean or other.images not in (None, sum(map(sum, with_matrix.matrix))):
        return False
    is_nameless = all(re.fullmatch(r"(class )?\d+", name) for name in with_matrix.supports)
    is_unused = all(figure.label == OVERALL for figure in with_matrix.figures)
    if is_nameless and is_unused and len(other.supports) == len(with_matrix.supports):
        with_matrix.supports = dict.fromkeys(other.supports)
    return set(map(meaning, other.supports)) <= set(map(meaning, with_matrix.supports))
