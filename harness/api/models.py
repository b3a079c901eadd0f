"""Saved models: keeping them, and predicting with them."""

import shutil
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from harness.common.errors import InputError, bullet_list, counted
from harness.common.threads import map_in_threads
from harness.data.images import UnreadableError, decode, is_image, read_file
from harness.data.tree import walk
from harness.execution.devices import find_devices
from harness.execution.pool import LocalPool
from harness.execution.process import keras_backend
from harness.execution.task import Call, R, Task
from harness.experiment.tasks.fit import MODEL
from harness.experiment.tasks.predict import MODEL_FORMAT, Predict, Preload, SavedModel, SavedStage
from harness.plugin import Array
from harness.plugin.discovery import select
from harness.results.lookup import Which, look_up
from harness.results.rows import Row
from harness.scoring.predictions import rounded
from harness.storage.cache import CacheEntry
from harness.storage.digests import file_digest

NOT_A_DIAGNOSIS = (
    "This is not a diagnosis. These are research models, not validated for clinical use."
)
INDEX = "model.json"
_PIXELS_PER_CALL = 2**26


class ModelWorker:
    """A worker that holds one saved model. It loads that while the caller goes on."""

    def __init__(self, saved: SavedModel, device: str) -> None:
        (self.plugin,), self.saved = select([saved.method]), saved
        self._pool, self._loader = LocalPool(find_devices(device)[:1]), ThreadPoolExecutor(1)
        preload = Call(Preload(self.plugin, saved), "model", keras_backend())
        self._loading = self._loader.submit(self._pool.run, preload)

    def run(self, task: Task[R]) -> R:
        self._loading.result()
        return self._pool.run(Call(task, "model", keras_backend()))

    def close(self) -> None:
        self._pool.close()
        self._loader.shutdown()


def predict(
    model: str | Path,
    images: Sequence[str | Path],
    which: Which | None = None,
    *,
    device: str = "auto",
    out: str | Path = ".",
) -> list[dict[str, Any]]:
    """`path`, `predicted` and `p_CLASS` for each image file, or each image in a folder.

    `model` is a method with a stored result, or a folder that `save_model` wrote.
    """
    if (Path(model) / INDEX).is_file():
        saved = _read_folder(Path(model))
    else:
        saved = cached_model(look_up(str(model), which, out))
    with closing(ModelWorker(saved, device)) as runner:
        paths = [path for each in map(Path, images) for path in _image_files(each)]
        if not paths:
            raise InputError("There are no images to predict.")
        step = max(1, _PIXELS_PER_CALL // saved.size**2)
        batches = (paths[start : start + step] for start in range(0, len(paths), step))
        values = [
            runner.run(Predict(runner.plugin, saved, read_images(batch, saved.size)))
            for batch in batches
        ]
    return [
        {"path": str(path), "predicted": saved.classes[row.argmax()]}
        | {f"p_{name}": float(value) for name, value in zip(saved.classes, row, strict=True)}
        for path, row in zip(paths, rounded(np.concatenate(values)), strict=True)
    ]


def save_model(
    method: str, folder: str | Path, which: Which | None = None, *, out: str | Path = "."
) -> Path:
    """Copy a fitted method out of the cache, into a new folder that can be kept and shared."""
    saved, folder = cached_model(look_up(method, which, out)), Path(folder)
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
        index = msgspec.json.encode(replace(saved, stages=stages, files=_digests(draft)))
        (draft / INDEX).write_bytes(msgspec.json.format(index))
        draft.replace(folder)
    return folder


def cached_model(row: Row) -> SavedModel:
    result, stages = row.result, {}
    for stage in result.folds[0].stages:
        if not (entry := CacheEntry("models", stage.model)).exists():
            raise InputError(
                f"The model of {result.label} is not in this cache. To fit it again: "
                f"{row.experiment.command} --refit"
            )
        stages[stage.name] = SavedStage(str(entry.folder / MODEL), stage.settings)
    classes, experiment = result.data.classes, row.experiment
    return SavedModel(experiment.method, classes, result.resolution, experiment.seed, stages)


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
    return [path / name for name in walk(path) if is_image(path / name)]


def _read_folder(folder: Path) -> SavedModel:
    try:
        saved = msgspec.json.decode((folder / INDEX).read_bytes(), type=SavedModel)
    except msgspec.DecodeError as error:
        raise InputError(f"{folder / INDEX} is damaged: {error}.") from None
    if saved.format != MODEL_FORMAT:
        raise InputError(
            f"{folder} has the format {saved.format}, not {MODEL_FORMAT}: upgrade cxr-harness."
        )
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
