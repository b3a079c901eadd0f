"""Checking and splitting data."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.common.errors import InputError, MethodError
from harness.data.check import DataReport, check_dataset
from harness.data.choices import IMAGES_ONLY, Choices
from harness.data.copies.duplicates import find_duplicates
from harness.data.dataset import load_datasets
from harness.data.locations import locate
from harness.data.overlap import OverlapReport, find_overlap
from harness.data.split import LabelledDataset, label_dataset
from harness.execution.process import keras_backend
from harness.experiment.experiment import Experiment, listed
from harness.experiment.planner import describe_all, split_for
from harness.plugin.discovery import select


def check_data(
    dataset: str | Path,
    data_dir: str | Path | None = None,
    classes: int | None = None,
    sheet: str | Path | None = None,
    *,
    label_from: str = "",
    patient_from: str = "",
    only: str | Sequence[str] = (),
) -> DataReport:
    """Counts, groups, duplicates and shortcuts. Duplicates are drawn on `sheet`, if it is given."""
    (loaded,) = load_datasets([locate(dataset, data_dir)], True, Choices(label_from, patient_from))
    data = label_dataset(loaded, classes, only=listed(only))
    if sheet and data.duplicates:
        from harness.views.contact_sheet import draw_pairs

        draw_pairs(data.dataset, data.dataset, data.duplicates, Path(sheet))
    return check_dataset(data)


def split(
    dataset: str | Path, *, method: str | None = None, **options: Any
) -> list[dict[str, Any]]:
    """Each image's `path`, `label`, `group` and `split`, and its `fold` where there are several.

    The options are the fields of `Experiment`. A paper's protocol needs its `method`.
    """
    experiment, described = Experiment.of(method or "", dataset, **options), None
    if experiment.rules.follows_paper:
        if not method or len(plugins := select(method)) > 1:
            raise InputError(
                f"--protocol {experiment.protocol} needs one --method: papers split differently."
            )
        (found,) = describe_all(plugins, keras_backend()).values()
        if isinstance(found, MethodError):
            raise found
        described = found
    data = labelled(experiment)
    folds = split_for(data, experiment, described).folds
    rows = [
        {
            "path": data.dataset.samples[row].path,
            "label": data.classes[data.labels[row]],
            "group": data.groups[row],
            "split": part,
        }
        | ({"fold": number} if len(folds) > 1 else {})
        for number, fold in enumerate(folds)
        for part, members in fold.parts().items()
        for row in members
    ]
    return sorted(rows, key=lambda row: (row.get("fold", 0), row["path"]))


def labelled(experiment: Experiment) -> LabelledDataset:
    location = locate(experiment.dataset, experiment.data_dir)
    (loaded,) = load_datasets([location], experiment.skip_unreadable, experiment.choices)
    return label_dataset(loaded, experiment.classes, only=experiment.only)


def duplicates(
    dataset: str | Path,
    other: str | Path | None = None,
    data_dir: str | Path | None = None,
    skip_unreadable: bool = False,
    sheet: str | Path | None = None,
) -> list[dict[str, Any]]:
    """Pairs `a`, `b` with their `similarity`, within `dataset` or from it to `other`."""
    locations = [
        locate(each, data_dir) for each in ([dataset] if other is None else [dataset, other])
    ]
    first, *others = load_datasets(locations, skip_unreadable, IMAGES_ONLY)
    second = others[0] if others else first
    pairs = find_duplicates(first, second if others else None)
    if sheet and pairs:
        from harness.views.contact_sheet import draw_pairs

        draw_pairs(first, second, pairs, Path(sheet))
    rows = []
    for a, b, similarity in pairs:
        paths = [first.samples[a].path, second.samples[b].path]
        one, another = paths if others else sorted(paths)
        rows.append({"a": one, "b": another, "similarity": similarity})
    return rows


def overlap(
    a: str | Path,
    b: str | Path,
    data_dir: str | Path | None = None,
    *,
    patient_from: str = "",
    separate_ids: bool = False,
) -> OverlapReport:
    """Every file, copy and patient that two lists, tables or folders share."""
    return find_overlap(locate(a, data_dir), locate(b, data_dir), patient_from, separate_ids)
