"""A sample's attributes: what a table or a DICOM file says of it, besides its class."""

import re
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from harness.common.class_names import squash

if TYPE_CHECKING:
    import pydicom

NO_VALUE = {"na", "n/a", "#n/a", "nan", "null", "none", "unknown", "-", "?"}
MASK = "mask"
_SPELLINGS = {
    "age": r"(patients?)?age(in)?(y|yrs|years)?",
    "sex": r"(patients?)?(sex|gender)",
    "view": r"view(position)?|projection|appa",
    MASK: r"(lung)?mask(file)?(path|name)?",
}
_YEARS = {"D": 1 / 365.25, "W": 7 / 365.25, "M": 1 / 12, "Y": 1}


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


def from_dicom(dicom: "pydicom.Dataset") -> dict[str, str]:
    """The age is in years."""
    tags = {"age": "PatientAge", "sex": "PatientSex", "view": "ViewPosition"}
    found = {name: str(dicom.get(tag) or "").strip() for name, tag in tags.items()}
    if age := re.fullmatch(r"(\d+)([DWMY])", found["age"]):
        found["age"] = f"{round(int(age[1]) * _YEARS[age[2]], 2):g}"
    return {name: value for name, value in found.items() if value}
