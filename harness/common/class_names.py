"""What class names mean, so that they can be matched across data sets and merged."""

import re
from collections.abc import Collection

from harness.common.errors import InputError

COVID = "COVID-19"
NORMAL = "normal"
PNEUMONIA = "pneumonia"
BACTERIAL = "bacterial"
VIRAL = "viral"
NON_COVID = "non-COVID"
KNOWN_NOT_COVID = (NORMAL, PNEUMONIA, BACTERIAL, VIRAL, "lung opacity", "tuberculosis")

_SPELLINGS = {
    COVID: r"covid(19)?(positive|pneumonia)?|corona(virus)?|sarscov2",
    NORMAL: r"normal|healthy|nofindings?",
    PNEUMONIA: r"pneumonia",
    BACTERIAL: r"(pneumonia)?bacterial?(pneumonia)?",
    VIRAL: r"(pneumonia)?(viral|virus)(pneumonia)?",
    NON_COVID: r"no[nt]?covid(19)?|covid(19)?negative",
}
_SCHEMES = {
    2: {COVID: COVID, NORMAL: NORMAL},
    3: {COVID: COVID, NORMAL: NORMAL, PNEUMONIA: PNEUMONIA, BACTERIAL: PNEUMONIA, VIRAL: PNEUMONIA},
    4: {COVID: COVID, NORMAL: NORMAL, BACTERIAL: BACTERIAL, VIRAL: VIRAL},
}


def squash(text: str) -> str:
    """Text in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]+", "", text.casefold())


def meaning(label: str) -> str:
    """The standard name of a class, or the label in lower case where it has none."""
    squashed = squash(label)
    for name, pattern in _SPELLINGS.items():
        if re.fullmatch(pattern, squashed):
            return name
    return label.casefold()


def class_of_label(
    labels: Collection[str], count: int | None, partial: bool = False
) -> dict[str, str]:
    """The class that each label falls in when there are `count` classes. Some may fall in none.

    With `partial`, classes may be absent.
    """
    if count is None or (count == len(labels) and not partial):
        return {label: label for label in labels}
    if count not in _SCHEMES:
        raise InputError(f"--classes takes 2, 3 or 4, not {count}.")
    scheme = _SCHEMES[count]
    classes = {label: scheme[meaning(label)] for label in labels if meaning(label) in scheme}
    absent = [name for name in dict.fromkeys(scheme.values()) if name not in classes.values()]
    if absent and not partial:
        raise InputError(
            f"--classes {count} needs images of {', '.join(absent)}. "
            f"This data has {', '.join(sorted(labels))}."
        )
    return classes
