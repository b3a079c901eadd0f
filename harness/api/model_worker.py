"""Using a fitted model: it gives the answers that it gave when it was fitted, or is refused."""

import shlex
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.common.errors import InputError
from harness.execution.devices import find_devices
from harness.execution.pool import LocalPool
from harness.execution.process import keras_backend
from harness.execution.task import Call, Task
from harness.experiment.saved_model import SavedModel, SavedStage
from harness.experiment.tasks.fit import MODEL
from harness.experiment.tasks.predict import Preload
from harness.plugin.discovery import Plugin, select
from harness.results.rows import Row
from harness.storage.cache import CacheEntry, mark_used

PLUGIN_COPY = "plugin"
"""In a saved model's folder. It is there to be read and put back, and is never run from there."""


class ModelWorker:
    """A worker that holds one saved model. It loads that while the caller goes on."""

    def __init__(
        self,
        saved: SavedModel,
        device: str,
        kept_in: Row | Path,
        say: Callable[[str], None] = lambda message: None,
    ) -> None:
        self.plugin, self.saved, self._kept_in = plugin_of(saved, kept_in), saved, kept_in
        if saved.plugin.matches(self.plugin) is None:
            say(
                f"{kept_in} was saved without a record of its plugin, so its answers are right "
                f"only if {self.plugin.path.name} has not changed since."
            )
        self._pool, self._loader = LocalPool(find_devices(device)[:1]), ThreadPoolExecutor(1)
        self._loading = self._loader.submit(self._run, Preload(self.plugin, saved))

    def run[R](self, task: Task[R]) -> R:
        self._loading.result()
        return self._run(task)

    def close(self) -> None:
        self._pool.close()
        self._loader.shutdown()

    def _run[R](self, task: Task[R]) -> R:
        reply = self._pool.run(Call(task, "model", keras_backend()))
        if changed := self.saved.plugin.changed_files(reply.opened_files):
            remedy = _rerun(self._kept_in) if isinstance(self._kept_in, Row) else "Put it back."
            raise InputError(
                f"{changed[0]}, which '{self.saved.method}' reads, has changed since this model "
                f"was fitted, so the model could answer differently. {remedy}"
            )
        return reply.value


def plugin_of(saved: SavedModel, kept_in: Row | Path) -> Plugin:
    """Today's plugin, if it is still the one that fitted the model."""
    if isinstance(kept_in, Row):
        remedy = _rerun(kept_in)
    elif (kept_in / PLUGIN_COPY).is_dir():
        remedy = (
            f"The code that fitted it is in {kept_in / PLUGIN_COPY}. If you trust that code, copy "
            "it into methods/ in another folder, and use the model from there."
        )
    else:
        remedy = "Put back the plugin as it was."
    try:
        (plugin,) = select([saved.method])
    except InputError as error:
        raise InputError(
            f"This model needs its plugin. {error} {remedy} If it was a Method object, pass that "
            "to `harness.run` or `harness.check_method` first."
        ) from None
    if saved.plugin.matches(plugin) is False:
        raise InputError(
            f"The code of '{saved.method}' ({plugin.path.name}, or a module that it imports) has "
            f"changed since this model was fitted, so the model could answer differently. {remedy}"
        )
    return plugin


def cached_model(row: Row) -> SavedModel:
    """The model of the row's first fold."""
    result, experiment, stages = row.result, row.experiment, {}
    for stage in result.folds[0].stages:
        entry = CacheEntry("models", stage.model)
        if not entry.exists() or stage.checksum not in ("", entry.checksum):
            raise InputError(
                f"The model of {row.label} is not in this cache. {_rerun(row)} --refit"
            )
        stages[stage.name] = SavedStage(str(entry.folder / MODEL), stage.settings)
    mark_used("seen", result.key)  # It must outlast the model.
    classes, size = result.data.classes, result.resolution
    fitted_by = (result.plugin, experiment.plain, result.region, result.reads_attributes)
    return SavedModel(experiment.method, classes, size, experiment.seed, stages, *fitted_by)


def _rerun(row: Row) -> str:
    out = "" if row.stored.out == Path() else f" --out {shlex.quote(str(row.stored.out))}"
    return f"To fit it again: {row.experiment.command}{out}"
