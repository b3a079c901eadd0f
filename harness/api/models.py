"""Saved models: keeping them, and predicting with them."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from harness.api.model_worker import PLUGIN_COPY, ModelWorker, cached_model, plugin_of
from harness.common.errors import InputError, bullet_list, counted
from harness.common.threads import map_in_threads
from harness.data.images import UnreadableError, decode, is_image, read_file
from harness.data.masks import add_masks
from harness.data.samples import Listing, Sample
from harness.data.tree import walk
from harness.experiment.saved_model import MODEL_FORMAT, SavedModel, TrainingRecord
from harness.experiment.tasks.predict import Predict
from harness.plugin import Array
from harness.plugin.discovery import Plugin
from harness.plugin.versions import PluginVersion
from harness.results.lookup import Which, look_up
from harness.results.rows import Row
from harness.results.store import VALIDATION
from harness.scoring.predictions import rounded
from harness.storage.cache import recall
from harness.storage.digests import file_digest

NOT_A_DIAGNOSIS = (
    "This is not a diagnosis. These are research models, not validated for clinical use."
)
INDEX, TRAINING = "model.json", "training/record.json"
_PIXELS_PER_CALL = 2**26


def predict(
    model: str | Path,
    images: Sequence[str | Path],
    which: Which | None = None,
    *,
    device: str = "auto",
    out: str | Path = ".",
    say: Callable[[str], None] = lambda message: None,
) -> list[dict[str, Any]]:
    """`path`, `predicted` and `p_CLASS` for each image file, or each image in a folder.

    `model` is a method with a stored result, or a folder that `save_model` wrote.
    """
    saved, kept_in = find_model(model, which, out, say)
    require_pixels(saved)
    with closing(ModelWorker(saved, device, kept_in, say)) as worker:
        paths = [path for each in map(Path, images) for path in _image_files(each)]
        if not paths:
            raise InputError("There are no images to predict.")

        def shown(batch: Sequence[Path]) -> Array:
            masked = _with_masks(batch, saved) if saved.region.by_masks else []
            return saved.region.of_files(read_images(batch, saved.size), Path(), masked)

        values = predict_in_batches(worker, paths, shown)
    return [
        {"path": str(path), "predicted": saved.classes[row.argmax()]}
        | {f"p_{name}": float(value) for name, value in zip(saved.classes, row, strict=True)}
        for path, row in zip(paths, rounded(values), strict=True)
    ]


def find_model(
    model: str | Path, which: Which | None, out: str | Path, say: Callable[[str], None]
) -> tuple[SavedModel, Row | Path]:
    """A saved folder's model, or a stored result's; and where it is kept."""
    if (Path(model) / INDEX).is_file():
        return read_saved_model(Path(model)), Path(model)
    row, table = look_up(str(model), which, out)
    saved, fold = cached_model(row), ", from its first fold" if row.result.folds[1:] else ""
    say(f"The model is {row.label}: {table.title}{fold}.")
    return saved, row


def predict_in_batches(worker: ModelWorker, items: Any, read: Callable[[Any], Array]) -> Array:
    """`read` gives the model's inputs for a slice of the items."""
    step = max(1, _PIXELS_PER_CALL // worker.saved.size**2)
    batches = (read(items[start : start + step]) for start in range(0, len(items), step))
    return np.concatenate([worker.run(Predict(worker.plugin, worker.saved, b)) for b in batches])


def require_pixels(saved: SavedModel) -> None:
    if saved.reads_attributes:
        raise InputError(
            f"'{saved.method}' reads a table's attributes, and no image. `harness evaluate` "
            "scores it on a data set."
        )


def training_record(kept_in: Row | Path) -> TrainingRecord:
    """It is empty for what an earlier release fitted."""
    if isinstance(kept_in, Path):
        file = kept_in / TRAINING
        return msgspec.json.decode(
            file.read_bytes() if file.is_file() else "{}", type=TrainingRecord
        )
    result, answers = kept_in.result, []
    if VALIDATION in result.files:
        held = kept_in.stored.read(VALIDATION)
        held = held.where(held.folds == 0)
        assert held.probabilities is not None
        answers = sorted(zip(held.labels.tolist(), held.probabilities.tolist(), strict=True))
    return TrainingRecord(recall("seen", result.key, list[str]), result.origins[0].card, answers)


def _with_masks(paths: Sequence[Path], saved: SavedModel) -> list[Sample]:
    """Each image with its mask, from beside it or from a folder of masks up to two levels above."""
    by_root = defaultdict[Path, Listing](Listing)
    for path in (each.absolute() for each in dict.fromkeys(paths)):
        root = path.parents[min(2, len(path.parents) - 1)]
        by_root[root].samples.append(Sample(path.relative_to(root).as_posix(), ""))
    found = {}
    for root, listing in by_root.items():
        folders = {root / sample.path.rpartition("/")[0] for sample in listing.samples}
        beside = [path.relative_to(root).as_posix() for f in folders for path in f.glob("*mask.*")]
        listing.passed_over["masks"] = beside
        add_masks(root, listing)
        for sample in (each for each in listing.samples if each.mask):
            mask, *other = (str(root / name) for name in sample.mask_files)
            found[root / sample.path] = replace(sample, mask=mask, other_mask="".join(other))
    if lacking := [str(path) for path in paths if path.absolute() not in found]:
        raise InputError(
            f"This model sees only the region '{saved.region.name}', so each image needs a lung "
            f"mask of its name in a folder masks/ beside its own. "
            f"These have none:{bullet_list(lacking, 5)}"
        )
    return [found[path.absolute()] for path in paths]


def save_model(
    method: str, folder: str | Path, which: Which | None = None, *, out: str | Path = "."
) -> Path:
    """Copy a fitted method out of the cache, into a new folder that can be kept and shared."""
    (row, _), folder = look_up(method, which, out), Path(folder)
    saved = cached_model(row)
    plugin = plugin_of(saved, row)
    saved = replace(saved, plugin=PluginVersion.of(plugin, saved.plugin.opened_files))
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists already. Name a new folder.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch, "model")
        stages = {
            name: replace(stage, folder=f"stage-{i}")
            for i, (name, stage) in enumerate(saved.stages.items())
        }
        for name, stage in stages.items():
            shutil.copytree(saved.stages[name].folder, draft / stage.folder)
        (draft / TRAINING).parent.mkdir()
        (draft / TRAINING).write_bytes(msgspec.json.encode(training_record(row)))
        index = msgspec.json.encode(replace(saved, stages=stages, files=_digests(draft)))
        if not (saved.plugin.is_released or plugin.pickled):
            _copy_code(plugin, draft / PLUGIN_COPY)
        (draft / INDEX).write_bytes(msgspec.json.format(index))
        draft.replace(folder)
    return folder


def _copy_code(plugin: Plugin, folder: Path) -> None:
    """Laid out so that the plugin finds each helper beside it."""
    for module in (plugin.own_module, *plugin.helpers):
        names = module.name.split(".")
        if module.name.startswith(plugin.own_module.name) and not plugin.module:
            del names[0]
        path = folder.joinpath(*(names if module.is_package else names[:-1]), module.path.name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(module.code)


def read_images(paths: Sequence[Path], size: int) -> Array:
    def read(path: Path) -> Array | str:
        try:
            return decode(read_file(path), size).pixels
        except UnreadableError as reason:
            return f"{path}: {reason}"

    images = list(map_in_threads(read, paths))
    if unusable := [each for each in images if isinstance(each, str)]:
        raise InputError(f"{counted(len(unusable), 'file')} cannot be used:{bullet_list(unusable)}")
    return np.stack(images)


def _image_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return [path / name for name in walk(path) if is_image(path, name)]


def read_saved_model(folder: Path) -> SavedModel:
    try:
        fields = msgspec.json.decode((folder / INDEX).read_bytes(), type=dict)
        if (version := fields.get("format")) not in range(1, MODEL_FORMAT + 1):
            raise InputError(
                f"{folder} has the format {version}, not {MODEL_FORMAT}: upgrade cxr-harness."
            )
        saved = msgspec.convert(fields, SavedModel)
    except msgspec.DecodeError as error:
        raise InputError(f"{folder / INDEX} is damaged: {error}.") from None
    found = _digests(folder)
    if damaged := [name for name, expected in saved.files.items() if found.get(name) != expected]:
        raise InputError(f"{folder} has missing or damaged files:{bullet_list(damaged)}")
    stages = {
        name: replace(s, folder=str(folder.resolve() / s.folder))
        for name, s in saved.stages.items()
    }
    return replace(saved, stages=stages)


def _digests(folder: Path) -> dict[str, str]:
    files = (path for path in sorted(folder.glob("*/**/*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): file_digest(path) for path in files}
