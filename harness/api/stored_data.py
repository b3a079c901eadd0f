"""Going back from a result to the data that it was made on."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from harness.common.errors import InputError
from harness.data.dataset import Dataset, load_dataset
from harness.data.locations import Location, locate
from harness.results.rows import Row
from harness.scoring.predictions import Predictions


def location_of(row: Row, data_dir: str | Path | None) -> Location:
    origins, out = row.result.origins, row.stored.out
    origin = next((each for each in origins if each.resolved(out).exists()), origins[0])
    if origin.card and data_dir:
        return locate(origin.card, data_dir)
    if origin.card or origin.resolved(out).exists():
        return origin.locate(out)
    return locate(row.experiment.dataset)  # The results have moved away from their data.


def dataset_of(row: Row, data_dir: str | Path | None) -> Dataset:
    """As it is now, which may not be as it was."""
    return load_dataset(location_of(row, data_dir), True, row.experiment.choices)


def with_attributes(tested: Predictions, dataset: Dataset) -> Predictions:
    """With its images' sources and attributes. Columns that it has already stay."""
    by_path = {sample.path: sample for sample in dataset.samples}
    if lost := [path for path in tested.paths if path not in by_path]:
        raise InputError(
            f"'{dataset.name}' no longer has {lost[0]}, so its attributes are unknown."
        )
    samples = [by_path[path] for path in tested.paths]
    names = {name: None for sample in samples for name in sample.attributes}
    attributes = {n: np.array([s.attributes.get(n, "") for s in samples]) for n in names}
    sources = tested.sources if any(tested.sources) else np.array([s.source for s in samples])
    return replace(tested, sources=sources, attributes=attributes | tested.attributes)
