"""A sample's attributes: what its table says of it, besides its class."""

import re
from collections.abc import Collection, Mapping

from harness.common.categories import AGE, SEX
from harness.common.class_names import squash
from harness.common.ids import NO_VALUE

MASK = "mask"
_SPELLINGS = {
    "age": AGE,
    "sex": SEX,
    "view": r"view(position)?|projection|appa",
    MASK: r"(lung)?mask(file)?(path|name)?",
}


def standard_names(headings: Collection[str]) -> dict[str, str]:
    """The headings that stand for age, sex, view and mask. Rivals for one keep their own names."""
    names = {}
    for name, pattern in _SPELLINGS.items():
        exact = [heading for heading in headings if squash(heading) == name]
        found = exact or [heading for heading in headings if re.fullmatch(pattern, squash(heading))]
        if len(found) == 1:
            names[found[0]] = name
    return names


def from_cells(cells: Mapping[str, str], names: Mapping[str, str]) -> dict[str, str]:
    return {
        names.get(heading, heading): cell
        for heading, cell in cells.items()
        if heading not in names or cell.lower() not in NO_VALUE
    }
