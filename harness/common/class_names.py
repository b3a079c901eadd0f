"""What class names mean, so that they can be matched across data sets and merged."""

import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache

from harness.common.errors import InputError

COVID = "COVID-19"
NORMAL = "normal"
PNEUMONIA = "pneumonia"
BACTERIAL = "bacterial"
VIRAL = "viral"
NON_COVID = "non-COVID"
OPACITY = "lung opacity"
TUBERCULOSIS = "tuberculosis"
KNOWN_NOT_COVID = (NORMAL, PNEUMONIA, BACTERIAL, VIRAL, OPACITY, TUBERCULOSIS)

_SPELLINGS = {
    COVID: r"covid(19)?(positive|pneumonia)?|corona(virus)?|sarscov2",
    NORMAL: r"normal|healthy|nofindings?",
    PNEUMONIA: r"pneumonia",
    BACTERIAL: r"(pneumonia)?bacterial?(pneumonia)?",
    VIRAL: r"(pneumonia)?(viral|virus)(pneumonia)?",
    NON_COVID: r"no[nt]?covid(19)?|covid(19)?negative",
    OPACITY: r"lungopacity",
    TUBERCULOSIS: r"tb|tur?berculosis",
}
_OTHER_CLASSES = re.compile(
    r"pos(itive)?|neg(ative)?|abnormal|sick|diseased?|infected|controls?|benign|malignant|cancer"
    r"|(pleural)?effusion|cardiomegaly|nodules?|mass|pneumothorax|atelectasis|o?edema|consolidation"
)
_SCHEMES = {
    2: {COVID: COVID, NORMAL: NORMAL},
    3: {COVID: COVID, NORMAL: NORMAL, PNEUMONIA: PNEUMONIA, BACTERIAL: PNEUMONIA, VIRAL: PNEUMONIA},
    4: {COVID: COVID, NORMAL: NORMAL, BACTERIAL: BACTERIAL, VIRAL: VIRAL},
}


def squash(text: str) -> str:
    """Text in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]+", "", text.casefold())


def folded(text: str) -> str:
    """The same in any letter case, and whether accents are composed or not."""
    return unicodedata.normalize("NFC", text).casefold()


@lru_cache(maxsize=4096)
def meaning(label: str) -> str:
    """The standard name of a class; where it has none, a form that all its spellings share."""
    text = folded(label).strip()
    if number := re.fullmatch(r"(-?\d+)[.,]0+", text):
        return number[1]
    signed = re.sub(r"\(?\+(ve)?\)?$", "positive", re.sub(r"\(?-(ve)?\)?$", "negative", text))
    for name, pattern in _SPELLINGS.items():
        if re.fullmatch(pattern, squash(signed)):
            return name
    return re.sub(r"(?<=[^\W_])[\s_-]+(?=[^\W_])", " ", text)


def is_class_name(text: str) -> bool:
    """Whether it is a usual name for a class of chest images."""
    return meaning(text) in _SPELLINGS or _OTHER_CLASSES.fullmatch(squash(text)) is not None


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
