"""An attribute's values as categories, however they are spelt."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from statistics import quantiles

from harness.common.class_names import folded, squash
from harness.common.ids import NO_VALUE

NOT_GIVEN = "not given"
MOST_CATEGORIES = 12
AGE = r"(patients?)?age(in)?(y|yrs|years)?"
SEX = r"(patients?)?(sex|gender)"
_SEXES = dict.fromkeys(("f", "female", "woman"), "female")
_SEXES |= dict.fromkeys(("m", "male", "man"), "male")
_AGE_CUTS = (18, 40, 60, 80)
_YEARS_IN = {"y": 1, "m": 1 / 12, "w": 7 / 365, "d": 1 / 365}
_MOST_PLAIN_NUMBERS = 8
_NUMBERED_NAMES = r"fold|source|site|hospital|cent(er|re)|scanner|ward|.+(id|code)"


def years(text: str) -> float | None:
    """An age such as `58`, `058Y`, `45,5`, `90+` or `6 months`."""
    match = re.fullmatch(r"(\d+(?:[.,]\d+)?)\+? *(?:([ymwd])[a-z. ]*)?", text.strip().lower())
    return float(match[1].replace(",", ".")) * _YEARS_IN[match[2] or "y"] if match else None


def category(heading: str, text: str) -> str:
    """The form that all spellings of one value share; "" if none is given."""
    plain = " ".join(folded(text).split())
    if plain in NO_VALUE:
        return ""
    if re.fullmatch(SEX, squash(heading)):
        return _SEXES.get(plain, plain)
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", plain)


def categories(heading: str, values: Sequence[str]) -> dict[str, list[int]]:
    """The places of each category's values. Ages go in bands, and other numbers in quarters."""
    counts = Counter(values)
    keys = {value: category(heading, value) for value in counts}
    names = {keys[value]: " ".join(value.split()) for value, _ in reversed(counts.most_common())}
    names |= {key: key for key in names if key in _SEXES.values()}
    shown = {key: (1e9, names[key]) if key else (2e9, NOT_GIVEN) for key in names}
    shown |= _bands(heading, [keys[value] for value in values if keys[value]])
    places: dict[str, list[int]] = {name: [] for _, name in sorted(shown.values())}
    for place, value in enumerate(values):
        places[shown[keys[value]][1]].append(place)
    return places


def largest(found: dict[str, list[int]], most: int = MOST_CATEGORIES) -> dict[str, list[int]]:
    """At most so many categories, the smallest being put together."""
    if len(found) <= most:
        return found
    by_size = sorted(found, key=lambda name: -len(found[name]))
    kept, rest = by_size[: most - 1], by_size[most - 1 :]
    others = [place for name in rest for place in found[name]]
    return {name: found[name] for name in kept} | {f"{len(rest)} others": others}


def _bands(heading: str, keys: Sequence[str]) -> dict[str, tuple[int, str]]:
    """For each value that falls in a band, that band's number and name."""
    cuts: Sequence[float] = _AGE_CUTS
    if re.fullmatch(AGE, squash(heading)):
        numbers = {key: age for key in set(keys) if (age := years(key)) is not None}
    else:
        numeric = (key for key in set(keys) if re.fullmatch(r"-?\d+([.,]\d+)?(e[+-]?\d+)?", key))
        numbers = {key: float(key.replace(",", ".")) for key in numeric}
        if len(numbers) <= _MOST_PLAIN_NUMBERS or re.fullmatch(_NUMBERED_NAMES, squash(heading)):
            return {}
        given = [numbers[key] for key in keys if key in numbers]
        cuts = sorted({float(f"{cut:g}") for cut in quantiles(given, method="inclusive")})
    between = (f"{low:g} to under {high:g}" for low, high in pairwise(cuts))
    names = [f"under {cuts[0]:g}", *between, f"{cuts[-1]:g} or more"]
    return {key: (band := bisect_right(cuts, n), names[band]) for key, n in numbers.items()}
