"""Errors that a user can act on, and the wording that they share."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class InputError(Exception):
    """Bad input. The message names the cause; the command exits with 2."""


class MethodError(Exception):
    """One method failed. It costs that method's row; the command exits with 1."""

    def __init__(self, cause: str, trace: str = "") -> None:
        super().__init__(cause)
        self.trace = trace


class TimedOutError(MethodError):
    """A method reached its time limit."""


def unknown(kind: str, name: str, known: Iterable[str], listed: bool = True) -> InputError:
    """An error for a mistyped name, which offers the nearest one."""
    by_lower = {candidate.lower(): candidate for candidate in sorted(known)}
    nearest = get_close_matches(name.lower(), by_lower, n=1, cutoff=0.5)
    hint = f" Did you mean '{by_lower[nearest[0]]}'?" if nearest else ""
    choices = f" Known: {', '.join(by_lower.values()) or 'none'}." if listed else ""
    return InputError(f"Unknown {kind} '{name}'.{hint}{choices}")


def bullet_list(items: Sequence[str], most: int = 20) -> str:
    """Indented lines, cut short where there are many."""
    lines = [f"\n  {item}" for item in items[:most]]
    if len(items) > most:
        lines.append(f"\n  ... and {len(items) - most:,} more")
    return "".join(lines)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
