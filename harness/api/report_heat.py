"""The report's heat maps, as small pictures. They are cached, since models load slowly."""

import base64
import io
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from harness.api.heat_maps import SAMPLED, FirstFoldImages, Heat, heat_maps, occlusion_window
from harness.api.model_worker import ModelWorker
from harness.experiment.saved_model import SavedModel
from harness.plugin import Array
from harness.results.rows import Row
from harness.storage.cache import cached_value
from harness.storage.digests import digest
from harness.storage.versions import source_digest

_HEAT_COLOURS = np.array([(0, 0, 4), (120, 28, 109), (237, 105, 37), (252, 255, 164)])


@dataclass(frozen=True)
class Sheet:
    title: str
    finding: str
    pictures: list[tuple[str, str]]
    """A caption, and the picture as a data URL."""


def sheets_of(row: Row, saved: SavedModel, data_dir: str | Path | None) -> list[Sheet]:
    """One for each of its networks."""

    def draw() -> list[Sheet]:
        with closing(ModelWorker(saved, "auto", row)) as worker:
            images, window = FirstFoldImages(row, saved, data_dir), occlusion_window(saved.size)
            return list(map(_sheet, heat_maps(images, worker, "auto", SAMPLED, 1, window)))

    code = source_digest("api/*heat*.py", "*/explain.py", "*/*/explain.py", "kerasnet/model.py")
    models = [(stage.model, stage.checksum) for stage in row.result.folds[0].stages]
    return cached_value("outputs", digest(row.key, models, code), list[Sheet], draw)


def _sheet(heat: Heat) -> Sheet:
    """One right and one wrong prediction of each class."""
    chosen, pictures = heat.chosen, []
    for place in np.unique(2 * chosen.labels + ~chosen.correct, return_index=True)[1]:
        true, predicted = (
            chosen.classes[each[place]] for each in (chosen.labels, chosen.predicted)
        )
        caption = f"{true}: right" if true == predicted else f"{true}, called {predicted}"
        pictures.append((caption, _overlay(heat.grey[place], heat.maps[place].clip(0))))
    return Sheet(heat.title, heat.finding, pictures)


def _overlay(grey: Array, heat: Array) -> str:
    shares, stops = heat / (heat.max() or 1), np.linspace(0, 1, len(_HEAT_COLOURS))
    colours = np.dstack([np.interp(shares, stops, channel) for channel in _HEAT_COLOURS.T])
    content = io.BytesIO()
    Image.fromarray(((colours + grey[..., None]) / 2).astype(np.uint8)).save(
        content, "JPEG", quality=85
    )
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
