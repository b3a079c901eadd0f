"""Patients' ids however they are spelt, and cells that hold nothing."""

import re
import unicodedata
from functools import lru_cache

NO_LABEL = frozenset({"", "na", "n/a", "#n/a", "nan", "null"})
NO_VALUE = NO_LABEL | {"none", "unknown", "-", "?"}
"""Those that `NO_LABEL` lacks could be the name of a class."""


@lru_cache(maxsize=2**16)
def patient_key(written: str) -> str:
    """The same for all spellings of an id: `P-007`, `p 7` and `P7.0`."""
    text = re.sub(r"(?<=\d)[.,]0+$", "", unicodedata.normalize("NFKC", written).casefold().strip())
    words = re.findall(r"\d+|[^\W\d_]+", text)
    return " ".join(word.lstrip("0") or "0" for word in words) or text
