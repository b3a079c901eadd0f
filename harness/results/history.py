"""Which stored results answer, and which a later run of their experiment has superseded."""

from collections.abc import Hashable, Iterable

from harness.results import store
from harness.results.store import Stored


def current(results: Iterable[Stored]) -> list[Stored]:
    """The newest result of each experiment, and any failure that came after it; newest first."""
    taken: set[Hashable] = set()
    kept = []
    for stored in sorted(results, key=lambda each: each.recency, reverse=True):
        row, experiments = _claims(stored, failed=bool(stored.result.error))
        if row not in taken and not taken.issuperset(experiments):
            kept.append(stored)
        # A success also supersedes earlier failures, but a failure hides no success.
        for failed in {True, bool(stored.result.error)}:
            row, experiments = _claims(stored, failed)
            taken |= {row, *experiments}
    return kept


def on_one_data_set(one: Stored, other: Stored) -> bool:
    """Whether their data has one name, and lay in one place or is identical."""
    first, second = one.result.data, other.result.data
    is_near = first.fingerprint == second.fingerprint or not one.places.isdisjoint(other.places)
    return first.name == second.name and is_near


def _claims(stored: Stored, failed: bool) -> tuple[Hashable, list[Hashable]]:
    """The row of a table that a result fills, and the experiments that it answers."""
    result = stored.result
    row = (failed, result.data.name, store.table_key(result), result.label)
    # A card's name stands for any copy of its set, and each copy keeps its own results.
    return row, [
        (
            (failed, result.data.name, result.experiment.identity, origin.resolved(stored.out)),
            "" if origin.path else result.data.fingerprint,
        )
        for origin in result.origins
    ]
