"""Checking and splitting data."""

from pathlib import Path
from typing import Any

from harness.data.check import DataReport, check_dataset
from harness.data.dataset import load_dataset
from harness.data.duplicates import find_duplicates
from harness.data.sources import find_source
from harness.data.split import label_dataset
from harness.engine.options import DataOptions
from harness.engine.planning import describe_all, split_for
from harness.errors import InputError, MethodError
from harness.registry import select


def check_data(
    dataset: str | Path,
    data_dir: str | Path | None = None,
    classes: int | None = None,
    sheet: str | Path | None = None,
) -> DataReport:
    """Counts, groups, duplicates and shortcuts. Duplicates are drawn on `sheet`, if it is given."""
    data = label_dataset(
        load_dataset(find_source(dataset, data_dir), skip_unreadable=True), classes
    )
    if sheet and data.duplicates:
        from harness.views.contact_sheet import draw_pairs

        draw_pairs(data.dataset, data.dataset, data.duplicates, Path(sheet))
    return check_dataset(data)


def split(
    dataset: str | Path, *, method: str | None = None, **options: Any
) -> list[dict[str, Any]]:
    """Each image's `path`, `label`, `group` and `split`, and its `fold` where there are several.

    The options are the fields of `DataOptions`. A paper's protocol needs its `method`.
    """
    checked, spec = DataOptions(dataset=dataset, **options), None
    if len(checked.seeds) > 1:
        raise InputError("A split has one seed.")
    if checked.is_papers_own:
        if not method or len(plugins := select(method)) > 1:
            raise InputError(
                f"--protocol {checked.protocol} needs one --method: each paper has its own split."
            )
        if isinstance(described := describe_all(plugins)[plugins[0].name], MethodError):
            raise described
        spec = described
    loaded = load_dataset(find_source(dataset, checked.data_dir), checked.skip_unreadable)
    data = label_dataset(loaded, checked.classes)
    folds = split_for(data, checked, checked.seeds[0], spec).folds
    rows = [
        {
            "path": loaded.samples[row].path,
            "label": data.classes[data.labels[row]],
            "group": data.groups[row],
            "split": part,
        }
        | ({"fold": number} if len(folds) > 1 else {})
        for number, fold in enumerate(folds)
        for part, members in fold.parts().items()
        for row in members
    ]
    return sorted(
        rows, key=lambda row: (row.get("fold"), row["path"]) if len(folds) > 1 else row["path"]
    )


def duplicates(
    dataset: str | Path,
    other: str | Path | None = None,
    data_dir: str | Path | None = None,
    skip_unreadable: bool = False,
    sheet: str | Path | None = None,
) -> list[dict[str, Any]]:
    """Pairs `a`, `b` with their `similarity`, within `dataset` or from it to `other`."""
    first = load_dataset(find_source(dataset, data_dir), skip_unreadable)
    second = load_dataset(find_source(other, data_dir), skip_unreadable) if other else None
    pairs = find_duplicates(first, second)
    second = second or first
    if sheet and pairs:
        from harness.views.contact_sheet import draw_pairs

        draw_pairs(first, second, pairs, Path(sheet))
    return [
        {"a": first.samples[a].path, "b": second.samples[b].path, "similarity": similarity}
        for a, b, similarity in pairs
    ]
