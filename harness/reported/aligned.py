"""Tables whose columns only spaces divide: a scikit-learn report, or text copied from a PDF."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness.common.class_names import is_class_name
from harness.reported.cells import VALUE, is_blank, whole_number
from harness.reported.headings import SUPPORT, metrics_in, read_heading, words
from harness.reported.markup import plain_cell
from harness.storage.sheets import Line

Block = list[Line] | tuple[int, str]
"""The rows of a table, or one numbered line of text."""

UNPLACED = "?"
"""Fills a row whose numbers cannot be matched to the columns."""
_LAST_VALUE = re.compile(rf"(?:^|\s)({VALUE}|[-\N{{EN DASH}}\N{{EM DASH}}]|N/?A|[nN]a[nN])$")
_CORNER = re.compile(r"models?|methods?|class(es|ifiers?)?|networks?|folds?|labels?|true|actual")
_LONGEST_HEADING = 6
_LONGEST_VALUE = 50


class _TextLine(NamedTuple):
    number: int
    text: str
    label: str
    values: list[str]
    """The numbers that end it."""


def cut_aligned(numbered: Sequence[tuple[int, str]]) -> Iterator[Block]:
    lines = [_TextLine(number, text, *_label_and_values(text)) for number, text in numbered]
    ends = list(range(len(lines) + 1))  # Where each run of lines with numbers stops.
    for place in reversed(range(len(lines))):
        ends[place] = ends[place + 1] if lines[place].values else place
    top = 0
    while top < len(lines):
        line = lines[top]
        is_numbered = len(line.values) > 1 and line.values == list(
            map(str, range(len(line.values)))
        )
        first = top + (not line.values or is_numbered)
        if first > top and first < len(lines) and _CORNER.fullmatch(words(lines[first].text)):
            first += 1  # pandas names the rows on a line of its own.
        body = lines[first : ends[first]]
        table = _below(line, body) if first > top else _bare_matrix(body)
        yield table or (line.number, line.text)
        top = ends[first] if table else top + 1


def _bare_matrix(body: Sequence[_TextLine]) -> list[Line]:
    is_square = 1 < len(body) == len(body[0].values) and all(
        not x.label and len(x.values) == len(body) for x in body
    )
    return [(line.number, line.values) for line in body if is_square]


def _below(header: _TextLine, body: Sequence[_TextLine]) -> list[Line]:
    headings = [header.label, *header.values] if header.values else _headings(header.text)
    if not body or not (width := _width(headings, body)):
        return []
    rows = [(header.number, [" ".join(headings[:-width]), *headings[-width:]])]
    full = next((line for line in body if len(line.values) >= width), None)
    for line in body:
        name = " ".join([line.label, *line.values[:-width]]).strip()
        if len(line.values) >= width or read_heading(name).is_plain:
            rows.append(
                (line.number, [name, *[""] * (width - len(line.values)), *line.values[-width:]])
            )
        elif full and (cells := _by_position(line, full, width)):
            rows.append((line.number, [name, *cells]))
        else:
            rows.append((line.number, [" ".join(line.text.split()), *[UNPLACED] * width]))
    return rows


def _width(headings: list[str], body: Sequence[_TextLine]) -> int:
    """How many columns of numbers there are; 0 if this is no table."""
    usual = min(Counter(len(line.values) for line in body).most_common(1)[0][0], len(headings))
    for place, heading in enumerate(headings):
        if read_heading(heading).is_plain or SUPPORT.fullmatch(words(heading)):
            has_corner = _CORNER.fullmatch(words(headings[0])) is not None
            return min(max(usual, len(headings) - place), len(headings) - has_corner)
    if any(read_heading(line.label).is_plain for line in body):
        has_values = re.search(r"(?i)value|score|result", headings[-1])
        return usual if has_values or usual >= max(2, len(body[0].values)) else 0
    if usual > 1 and sum(map(is_class_name, headings[-usual:])) > 1:
        return usual
    are_counts = all(whole_number(cell) is not None for line in body for cell in line.values)
    return usual if are_counts and 1 < usual <= len(body) + 1 else 0


def _by_position(line: _TextLine, full: _TextLine, width: int) -> list[str]:
    """The cells of a row with gaps, if each ends, or else starts, just where a full row's does."""
    own, theirs = (list(re.finditer(r"\S+(?: \S+)*", each.text)) for each in (line, full))
    if len(own) <= len(line.values) or len(theirs) <= width:
        return []
    for edge in (re.Match.end, re.Match.start):
        cells = {edge(match): match[0] for match in own[-len(line.values) :]}
        columns = [edge(match) for match in theirs[-width:]]
        if cells.keys() <= set(columns):
            return [cells.get(column, "") for column in columns]
    return []


def _label_and_values(line: str) -> tuple[str, list[str]]:
    """`Accuracy: 0.9` has no values: it is a sentence."""
    label, values = plain_cell(line), list[str]()
    while match := _LAST_VALUE.search(label, max(0, len(label) - _LONGEST_VALUE)):
        label = label[: match.start()].rstrip()
        values.insert(0, match[1])
    is_sentence = len(values) == 1 and (
        label.endswith((":", "=")) or not read_heading(label).is_plain
    )
    is_sentence = is_sentence or all(map(is_blank, values)) or bool(re.search(r"[:=] ?\d", label))
    return (line, []) if is_sentence else (label, values)


def _headings(line: str) -> list[str]:
    """Wide gaps divide them. Where there are none, the names of metrics stay whole."""
    pieces = [plain_cell(piece) for piece in re.split(r"\s{2,}|\t", line.strip())]
    if len(pieces) > 1 and not any(
        len(metrics_in(p)) > 1 and not read_heading(p).metric for p in pieces
    ):
        return pieces
    tokens, headings = (
        re.findall(r"\S+(?: (?:\([^)]*\)|%|(?i:avg|average)\b(?! ?(?i:prec))))*", plain_cell(line)),
        [],
    )
    while tokens:
        most = min(_LONGEST_HEADING, len(tokens))
        length = next((n for n in range(most, 1, -1) if _is_one_heading(tokens[:n])), 1)
        headings.append(" ".join(tokens[:length]))
        del tokens[:length]
    return headings


def _is_one_heading(tokens: list[str]) -> bool:
    whole, shorter = " ".join(tokens), read_heading(" ".join(tokens[:-1]))
    if SUPPORT.fullmatch(words(whole)):
        return True
    ends_it = shorter.metric != read_heading(whole).metric or not shorter.is_plain
    is_tail = re.match(r"(score|measure|value|coefficient)", words(tokens[-1]))
    starts_it = not re.match(r"(model|class|score|value)", words(tokens[0]))
    return read_heading(whole).is_plain and starts_it and bool(ends_it or is_tail)
