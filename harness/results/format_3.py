"""Reading results of format 3, which did not say which baselines are controls."""

from typing import Any

_CONTROLS = {"thumbnail": "coarse", "border": "blind"}


def migrate(old: dict[str, Any]) -> dict[str, Any]:
    """The fields of format 4. The others that it added have defaults."""
    is_baseline, method = old.get("baseline"), old["experiment"]["method"]
    return old | {"control": _CONTROLS.get(method, "") if is_baseline else ""}
