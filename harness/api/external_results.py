"""A result's external sets. A new run scores them again or keeps them, but never loses one."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from harness.common.errors import InputError
from harness.data.dataset import load_dataset
from harness.data.regions import require_masks
from harness.experiment.external_sets import ExternalSet, external_set
from harness.experiment.training_plan import TrainingPlan
from harness.results.origins import Origin
from harness.results.records import External, Result
from harness.results.store import TEST, Stored

Scored = tuple[External, bytes]
"""An external set, and its file of predictions."""


def external_records(plan: TrainingPlan, out: Path) -> list[External]:
    return [
        External(
            name=each.data.dataset.name,
            origin=Origin.of(each.data.dataset, out),
            fingerprint=each.data.dataset.fingerprint,
            key=each.data.digest + view.key,
            patients_dropped=each.patients_dropped,
            duplicates_dropped=each.duplicates_dropped,
            unmatched_dropped=each.unmatched_dropped,
            notes=each.data.dataset.notes,
        )
        for each, view in zip(plan.external, plan.views[1:], strict=True)
    ]


def sets_to_score_again(
    plan: TrainingPlan, earlier: Iterable[Stored], out: Path
) -> Iterator[ExternalSet]:
    """Those of the earlier results' sets that are at hand. Nothing is downloaded for this."""
    seen = {record.origin.resolved(out) for record in external_records(plan, out)}
    for result in (stored.result for stored in earlier):
        skip_unreadable = plan.experiment.skip_unreadable or result.experiment.skip_unreadable
        for origin in (record.origin for record in result.external):
            if (place := origin.resolved(out)) not in seen:
                seen.add(place)
                with suppress(InputError):
                    then = result.experiment
                    dataset = load_dataset(origin.locate(out), skip_unreadable, then.choices)
                    again = external_set(dataset, plan.split, then.separate_ids)
                    require_masks(again.data, plan.region)
                    yield again


def carried_over(
    scored: list[Scored], new: Result, old: Stored | None, out: Path
) -> tuple[list[Scored], list[External]]:
    """The new result's sets, each with a name of its own; and the old one's that it still lacks.

    The old predictions of a set hold for the new result only if the very same model made them.
    """
    by_place = {record.origin.resolved(out): (record, content) for record, content in scored}
    left = []
    for record in old.result.external if old else []:
        assert old
        if (place := record.origin.resolved(out)) in by_place:
            continue
        if _models(old.result) == _models(new):
            by_place[place] = (record, old.contents[record.name])
        elif record.key not in {each.key for each, _ in scored}:  # If it is, the set has moved.
            left.append(record)
    names = Counter([TEST, *(_plain_name(record) for record, _ in by_place.values())])
    return [
        (
            record if names[_plain_name(record)] == 1 else replace(record, name=_path_name(record)),
            csv,
        )
        for record, csv in by_place.values()
    ], left


def _models(result: Result) -> list[str]:
    return [stage.checksum for stage in result.folds[0].stages]


def _plain_name(record: External) -> str:
    return Path(record.name).name.removesuffix(".csv")


def _path_name(record: External) -> str:
    text = record.origin.text
    return text if "/" in text or not record.origin.path else f"./{text}"
