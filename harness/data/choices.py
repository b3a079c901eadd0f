"""What a user says of a data set whose classes or patients could be read in several ways."""

import re
import shlex
from collections.abc import Iterable, Sequence

import msgspec

from harness.common.class_names import meaning, squash
from harness.common.errors import InputError, bullet_list

NONE = "none"


class Choices(msgspec.Struct, frozen=True):
    """Each may list several names, with commas between; a set takes the first that it has."""

    label_from: str = ""
    """A column, a finding, or `folder:N`."""
    patient_from: str = ""
    """A column, `folder:N`, or `none`."""
    needs_classes: bool = True
    """If not, as in a search for copies, images whose class is unclear are kept without one."""


NO_CHOICES = Choices()
IMAGES_ONLY = Choices(patient_from=NONE, needs_classes=False)


def pick(choice: str, offered: Iterable[str]) -> str:
    """The offered name that `choice` means, or "" if there is none."""
    offered = list(offered)
    for name in filter(None, map(str.strip, (choice, *choice.split(",")))):
        for form in (str, meaning, squash):
            if same := [each for each in offered if form(each) == form(name) != ""]:
                return same[0]
    return ""


def folder_level(choice: str) -> int | None:
    """From 0."""
    level = re.search(r"(?:^|,) *folder:([1-9]\d?) *(?:,|$)", choice)
    return int(level[1]) - 1 if level else None


def options(name: str, values: Iterable[str]) -> str:
    """A line for each, to copy into a command."""
    return bullet_list([f"--{name}-from {shlex.quote(value)}" for value in values], most=40)


def require_taken(given: Choices, taken: Sequence[Choices], offered: Iterable[str]) -> None:
    """A choice that no data set of the command takes up is a mistake."""
    for name in ("label_from", "patient_from"):
        value = getattr(given, name)
        if value and not pick(value, [NONE]) and not any(getattr(each, name) for each in taken):
            raise InputError(
                f"--{name.replace('_', '-')} {shlex.quote(value)} names nothing in this data. "
                f"It has: {', '.join(list(dict.fromkeys(offered))[:40])}."
            )
