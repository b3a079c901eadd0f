"""The ways in which people name a training, validation or test part."""

import re

_WORDS = {
    "train": "train(?:ing)?",
    "val": "val(?:id(?:ate|ation)?)?|dev(?:elopment)?|eval(?:uation)?",
    "test": "test(?:ing)?|h[eo]ld[ _-]?out",
}
_WORD = "|".join(f"(?P<{part}>{spellings})" for part, spellings in _WORDS.items())
_PART = re.compile(
    rf"(?:(?<![a-zA-Z])|(?<=[a-z])(?=[A-Z]))(?i:{_WORD})"
    r"(?i:[ _-]?(?:set|data|split|part|images?|imgs?|dir|folder|files))*[ _-]?\d*"
    r"(?:(?![a-zA-Z])|(?<=[a-z])(?=[A-Z]))"
)


def split_name(name: str) -> tuple[str, str]:
    """The part that a name holds, or ""; and the rest of the name."""
    match = _PART.search(name)
    return (match.lastgroup or "", _PART.sub("", name).strip(" _-.")) if match else ("", name)
