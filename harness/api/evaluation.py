"""Scoring a fitted model on a new labelled set, without training."""

from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from harness.api.model_worker import ModelWorker
from harness.api.models import find_model, predict_in_batches, training_record
from harness.api.recorder import predictions_of
from harness.api.stored_data import dataset_of, with_attributes
from harness.common.errors import InputError, counted
from harness.data.choices import NO_CHOICES, Choices
from harness.data.copies.duplicates import find_duplicates
from harness.data.dataset import Dataset, load_dataset
from harness.data.download import get_all
from harness.data.locations import locate
from harness.data.split import LabelledDataset
from harness.experiment.external_sets import Seen, match_class, rows_among, unseen_part
from harness.experiment.saved_model import TrainingRecord
from harness.experiment.view import View
from harness.results.lookup import Which
from harness.results.rows import Row
from harness.scoring.assessment import Assessment, Questions, assess
from harness.scoring.predictions import Array, Predictions
from harness.storage.cache import in_use
from harness.storage.files import write_atomically

if TYPE_CHECKING:
    from pandas import DataFrame

COPIES_AND_PATIENTS, EXACT_COPIES, NOTHING = "copies and patients", "exact copies", "nothing"
_TRAINED_ON = "Give the data that it was trained on with --trained-on"
_CAVEATS = {
    EXACT_COPIES: "Only exact copies could be checked, since the model keeps digests and no "
    f"pictures or ids. {_TRAINED_ON} to leave out changed copies and known patients too.",
    NOTHING: "This model has no record of what it has seen, so these scores may include its "
    f"training images. {_TRAINED_ON} to leave those out.",
}


def evaluate(
    model: str | Path,
    data: "str | Path | DataFrame",
    which: Which | None = None,
    *,
    trained_on: str | Path | None = None,
    predictions: str | Path | None = None,
    label_from: str = "",
    patient_from: str = "",
    separate_ids: bool = False,
    skip_unreadable: bool = False,
    device: str = "auto",
    data_dir: str | Path | None = None,
    out: str | Path = ".",
    say: Callable[[str], None] = lambda message: None,
    **asked: Any,
) -> Assessment:
    """Score a stored result's model, or a saved one, on the images of `data` that it has not seen.

    `by`, `specificity`, `prevalence` and `positive` are as for `score`. Each image's answer is
    written to `predictions`, a new CSV file.
    """
    questions = Questions.taken_from(asked)
    for name in asked:
        raise InputError(f"Bad option: evaluate has no `{name}`.")
    if predictions and Path(predictions).exists():
        raise InputError(f"{predictions} exists already. Name a new file.")
    saved, kept_in = find_model(model, which, out, say)
    record, choices = training_record(kept_in), Choices(label_from, patient_from)
    with in_use(), closing(ModelWorker(saved, device, kept_in, say)) as worker:
        (dataset,) = get_all([data], data_dir, skip_unreadable, choices, say)
        seen, checked_for = _seen(record, kept_in, trained_on, data_dir, choices)
        classes, merged = _common_classes(saved.classes, dataset)
        unseen = unseen_part(dataset, classes, seen, separate_ids)
        inputs = np.load(
            View(unseen.data, saved.region, saved.size, saved.reads_attributes).file, "r"
        )
        values = predict_in_batches(worker, unseen.data.rows, lambda rows: np.asarray(inputs[rows]))
    tested = predictions_of(unseen.data, unseen.data.rows, _summed(values, merged))
    validation = _validation(record, classes, merged) if record.validation else None
    found = assess(with_attributes(tested, dataset), questions, validation)
    if predictions:
        write_atomically(Path(predictions), tested.to_csv().encode())
    left_out = {
        "seen": unseen.duplicates_dropped,
        "of_seen_patients": unseen.patients_dropped,
        "of_other_classes": unseen.unmatched_dropped,
    }
    notes = [
        f"Left out: {counted(unseen.duplicates_dropped, 'image')} that the model has seen, "
        f"{unseen.patients_dropped:,} more of their patients, and {unseen.unmatched_dropped:,} in "
        "none of its classes.",
        *filter(None, [_CAVEATS.get(checked_for)]),
        *(
            f"The model's {' and '.join(np.array(saved.classes)[merged == n])} count as {name}."
            for n, name in enumerate(classes)
            if name not in saved.classes
        ),
        *dataset.notes,
    ]
    title = f"{kept_in.label if isinstance(kept_in, Row) else model} on {dataset.name}"
    return msgspec.structs.replace(
        found, title=title, notes=notes, left_out=left_out, checked_for=checked_for
    )


def _seen(
    record: TrainingRecord,
    kept_in: Row | Path,
    trained_on: str | Path | None,
    data_dir: str | Path | None,
    choices: Choices,
) -> tuple[Seen | list[str], str]:
    """The training images themselves if all are at hand, and else their digests."""
    own = None
    if trained_on:
        own = load_dataset(locate(trained_on, data_dir), True, choices)
    else:
        with suppress(InputError):  # It need not be on this machine.
            if isinstance(kept_in, Row):
                own = dataset_of(kept_in, data_dir)
            elif record.card:
                own = load_dataset(locate(record.card, data_dir), True, NO_CHOICES)
    if own is None:
        return record.seen, EXACT_COPIES if record.seen else NOTHING
    rows = rows_among(own, record.seen)
    if trained_on and record.seen and not len(rows):
        raise InputError(f"{trained_on} holds none of the images that this model was trained on.")
    found = {each for row in rows for each in (own.files[row].digest, own.files[row].picture)}
    if not record.seen or not found.issuperset(record.seen):
        # Without a record, or on changed data, all that it was not tested on counts as seen.
        tested = set[str]()
        if isinstance(kept_in, Row):
            tested.update(kept_in.stored.predictions.paths[kept_in.stored.predictions.folds == 0])
        rows = np.union1d(rows, np.flatnonzero([s.path not in tested for s in own.samples]))
    labels = np.zeros(len(own.samples), dtype=np.intp)
    seen = Seen(LabelledDataset(own, [""], labels, find_duplicates(own)), rows, record.seen)
    is_whole = found.issuperset(record.seen) or bool(trained_on)
    return seen, COPIES_AND_PATIENTS if is_whole else EXACT_COPIES


def _common_classes(own: list[str], dataset: Dataset) -> tuple[list[str], Array]:
    """The model's classes, merged where the data has only a wider one; and the place of each."""
    wider = sorted(
        label for label in {s.label for s in dataset.samples} if match_class(label, own) < 0
    )
    names = [wider[place] if (place := match_class(name, wider)) >= 0 else name for name in own]
    names = names if len(set(names)) > 1 else own  # With one class left, no answer could be wrong.
    classes = list(dict.fromkeys(names))
    return classes, np.array([classes.index(name) for name in names])


def _summed(probabilities: Array, merged: Array) -> Array:
    return probabilities @ np.eye(merged.max() + 1)[merged]


def _validation(record: TrainingRecord, classes: list[str], merged: Array) -> Predictions:
    labels, values = (np.array(column) for column in zip(*record.validation, strict=True))
    probabilities, blank = _summed(values, merged), np.full(len(labels), "")
    answers = (merged[labels], probabilities.argmax(axis=1))
    return Predictions(classes, blank, *answers, blank, 0 * labels, blank, blank, probabilities)
