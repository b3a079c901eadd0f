"""Figures in running text: `accuracy=98.3`, or "a sensitivity of 96.7% on 120 images"."""

import re
from dataclasses import replace

from harness.common.class_names import is_class_name
from harness.reported.cells import VALUE, Place, add_figure, read_size, whole_number
from harness.reported.claims import (
    AVERAGE,
    MAX_CLASSES,
    MAX_RUNS,
    NEGATIVE,
    OVERALL,
    POSITIVE,
    Claim,
)
from harness.reported.headings import FOLDS, NOT_TEST, SUPPORT, metrics_in, read_heading, words
from harness.reported.markup import plain_cell

_VALUE = re.compile(rf"(?<![\w.])(?<!\w[-\N{{EN DASH}}])(?<!\d,){VALUE}(?![\w]|-[a-zA-Z])")
_LONGEST_NAME = 5
_SIGNS = {"p": POSITIVE, "n": NEGATIVE, "cases": POSITIVE, "controls": NEGATIVE}


def read_sentence(text: str, label: str = OVERALL, is_typed: bool = False) -> Claim:
    """`label` is the class of figures that name none. If `is_typed`, every number is meant."""
    text = re.sub(r"(?<=\d),(?=[a-zA-Z])", ", ", plain_cell(text))
    if re.search(r"(?i)\bp ?= ?[1-9]\d*\b(?![.,]\d)", text):  # Beside it, n is not the total.
        text = re.sub(r"(?i)\b([pn])(?= ?=)", lambda key: _SIGNS[key[1].lower()], text)
    if re.search(r"(?i)\bcontrols\b", text):
        text = re.sub(r"(?i)\b(cases|controls)\b", lambda key: _SIGNS[key[1].lower()], text)
    matches, claim = list(_VALUE.finditer(text)), Claim("")
    edges = [0, *(edge for match in matches for edge in match.span()), len(text)]
    gaps = [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    waiting: list[str] = []  # As in "sensitivity and specificity of 96% and 100%".
    follows, is_of_figures = False, is_typed or bool(metrics_in(text))
    for number, match in enumerate(matches):
        before, after = "" if follows else gaps[number], gaps[number + 1]
        names = _names_before(before, len(matches) - number)
        if waiting and not names and len(words(before).split()) <= 1:
            names = waiting
        follows = False
        if not names and _add_size(claim, match[0], before, after):
            continue
        if not names and (name := _name_after(after)):
            names, follows = [name], not re.search(r"(\b(of|was|is)|[:=])\s*$", after)
        if names:
            before_it = len(claim.figures)
            _add(claim, names[0], match[0], label)
            if len({figure.key for figure in claim.figures}) < len(claim.figures):
                del claim.figures[before_it:]  # The sentence has gone on to another model or set.
                claim.leave_unchecked(f"all from the second {names[0]} on")
                break
        elif is_of_figures or re.search(r"[:=]\s*$", before):
            name = " ".join(re.split(r"[,;.(] ?", before.rstrip(" :="))[-1].split()[-3:])
            claim.leave_unchecked(f"{name.lstrip('-* ')} {match[0]}".strip())
        waiting = names[1:]
    claim.is_mean |= bool(claim.figures and FOLDS.search(words(text)))
    return claim


def _names_before(gap: str, most: int) -> list[str]:
    """The metrics that the text before a number ends in, each with its own qualifiers."""
    gap = re.sub(
        r"(?i)(\W|\b(of|was|were|is|are|about|approximately|reached|at)\b)*$", _keep_sign, gap
    )
    names: list[str] = []
    for piece in reversed(re.split(r"(?i)[,;]|\band\b|(?<=\w{5})\. ", gap)):
        if not piece.strip() and names:
            continue
        tokens = piece.split()
        endings = (" ".join(tokens[-n:]) for n in range(min(_LONGEST_NAME, len(tokens)), 0, -1))
        name = next((each for each in endings if _is_name(each)), "")
        if not name or len(names) == most:
            break
        before = words(piece.removesuffix(name.split()[-1]))
        is_other = NOT_TEST.search(before) and not FOLDS.search(before)
        names.insert(
            0, piece.strip() if is_other or re.search(r"\b(top \d|at)\b", before) else name
        )
    return names


def _keep_sign(tail: re.Match[str]) -> str:
    """What closes a name such as LR+, or (COVID)."""
    kept = re.match(r"[-+\N{MINUS SIGN})]*", tail[0])
    return kept[0] if kept else ""


def _name_after(gap: str) -> str:
    tokens = re.split(r"(?i)[,;.]|\band\b", gap)[0].split()
    starts = (" ".join(tokens[:n]) for n in range(min(_LONGEST_NAME, len(tokens)), 0, -1))
    return next((each for each in starts if read_heading(each).is_plain), "")


def _is_name(text: str) -> bool:
    heading = read_heading(text)
    return heading.is_plain or bool(heading.metric and NOT_TEST.fullmatch(words(heading.rest)))


def _add(claim: Claim, name: str, value: str, label: str) -> None:
    heading = read_heading(name)
    if not heading.is_plain or heading.is_spread:
        claim.is_mean |= heading.is_spread
        claim.leave_unchecked(f"{' '.join(name.split()[-4:])} {value}")
        return
    if (label := heading.rest or label) != OVERALL:
        label, claim.may_have_more_classes = claim.add_class(label), True
    claim.is_mean |= heading.average == AVERAGE
    average = heading.average if label == OVERALL else OVERALL
    add_figure(claim, Place(replace(heading, rest=""), label, average), value)


def _add_size(claim: Claim, value: str, before: str, after: str) -> bool:
    """Whether the number counts images, classes or runs."""
    if whole_number(value) is None:
        return False
    if key := re.search(r"([^\s,;(]+?)\s*[:=]\s*$", before):
        names = [re.sub(r"(?i)^n[_-](?=\w{3})", "", key[1]), " ".join(words(before).split()[-2:])]
    else:
        tokens = re.split(r"[,;.)]", after)[0].split()
        names = [" ".join(tokens[:2]), *tokens[:1]]
    for name in names:
        plain = words(name)
        if plain in ("classes", "runs"):
            count = read_size(value, plain, MAX_CLASSES if plain == "classes" else MAX_RUNS)
            if plain == "runs":
                claim.runs = count
            else:
                set_class_count(claim, count)
        elif sign := class_of_sign(plain):
            claim.add_class(sign, read_size(value, name))
        elif SUPPORT.fullmatch(plain):
            claim.total = read_size(value, name)
        elif is_class_name(name):
            claim.add_class(name, read_size(value, name))
        else:
            continue
        return True
    return False


def class_of_sign(plain: str) -> str:
    """For a heading that counts positives or negatives."""
    match = re.fullmatch(
        r"(?:n |no of |actual |total )?(pos|neg)(?:itive|ative)?s?(?: n| cases| images)?", plain
    )
    return {"pos": POSITIVE, "neg": NEGATIVE}[match[1]] if match else ""


def set_class_count(claim: Claim, count: int) -> None:
    if count < max(2, len(claim.supports)):
        raise ValueError(f"{count} classes are too few for {', '.join(claim.supports) or 'a test'}")
    claim.class_count = count
