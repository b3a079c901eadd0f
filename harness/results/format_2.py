"""Reading results of format 2, which called a split without patients free of duplicates."""

from typing import Any

from harness.data.groups import BY_IMAGE

_NO_PATIENTS = "No patient ids: a split by group is free of duplicates only."


def migrate(old: dict[str, Any]) -> dict[str, Any]:
    """The fields of format 3. Those that it added have defaults."""

    def reworded(record: dict[str, Any], note: str) -> dict[str, Any]:
        return record | {"notes": [note if n == _NO_PATIENTS else n for n in record["notes"]]}

    external = [reworded(each, "No patient is known.") for each in old.get("external", [])]
    return old | {"data": reworded(old["data"], BY_IMAGE), "external": external}
