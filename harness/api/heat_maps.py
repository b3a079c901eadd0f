"""A fitted method's heat maps of some of its test images, and where their heat lies."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.api.model_worker import ModelWorker
from harness.api.models import read_images, require_pixels
from harness.api.stored_data import location_of
from harness.common.errors import InputError
from harness.data.listing import list_samples
from harness.data.locations import Location
from harness.data.regions import read_masks
from harness.data.samples import Sample
from harness.experiment.saved_model import SavedModel
from harness.experiment.stage_budget import turns
from harness.experiment.tasks.explain import HeatMaps
from harness.plugin import Array
from harness.results.rows import Row
from harness.scoring.predictions import Predictions
from harness.storage.digests import digest

HEAT_MAPS = {"gradcam": "Grad-CAM", "cam": "CAM", "occlusion": "Occlusion"}
SAMPLED = 24


class FirstFoldImages:
    """The first fold's test images, each once, in a fixed shuffled order."""

    def __init__(self, row: Row, saved: SavedModel, data_dir: str | Path | None) -> None:
        require_pixels(saved)
        location, first = location_of(row, data_dir), row.stored.predictions
        first = first.where(first.folds == 0)
        self.tested = first.where(np.unique(list(map(digest, first.paths)), return_index=True)[1])
        self._saved, self._root = saved, location.root
        self._masked = _lung_masks(row, location, self.tested)

    def in_turn(self, count: int) -> Array:
        """Places that take one image of each class in turn."""
        return np.lexsort((self.tested.labels, turns(self.tested.labels)))[:count]

    def pixels(self, places: Array) -> Array:
        """As the model sees them."""
        paths = self.tested.paths[places]
        whole = read_images([self._root / path for path in paths], self._saved.size)
        masked = [self._masked[path] for path in paths if self._masked]
        return self._saved.region.of_files(whole, self._root, masked)

    def lungs(self, places: Array) -> Array | None:
        masked = [self._masked[path] for path in self.tested.paths[places] if self._masked]
        return read_masks(self._root, masked, self._saved.size) if masked else None


@dataclass(frozen=True)
class Heat:
    kind: str
    stage: str
    chosen: Predictions
    grey: Array
    maps: Array
    finding: str
    border_share: float | None
    lung_share: float | None
    lung_area: float | None

    @property
    def title(self) -> str:
        network = f", in its {self.stage} network" if self.stage else ""
        return f"{HEAT_MAPS[self.kind]} of the predicted class{network}"


def occlusion_window(
    size: int, mask: int | None = None, stride: int | None = None
) -> tuple[int, int]:
    return mask or round(size / 5), stride or round(size / 10)


def heat_maps(
    images: FirstFoldImages,
    worker: ModelWorker,
    kind: str,
    count: int,
    per_cell: int,
    window: tuple[int, int],
) -> Iterator[Heat]:
    """Of `count` images, and of `per_cell` right and wrong predictions of each class."""
    # The cells seek out mistakes, so the shares are taken over a sample that does not.
    tested, sample = images.tested, np.sort(images.in_turn(count))
    cells = tested.labels * 2 + tested.correct
    shown = np.concatenate([np.flatnonzero(cells == cell)[:per_cell] for cell in np.unique(cells)])
    places, kinds = np.union1d(sample, shown), tuple(HEAT_MAPS) if kind == "auto" else (kind,)
    chosen, grey, lungs = tested.where(places), images.pixels(places), images.lungs(sample)
    task = HeatMaps(worker.plugin, worker.saved, grey, chosen.predicted, kinds, window)
    border = border_mask(worker.saved.size)
    for (drawn, stage), maps in worker.run(task).items():
        sampled = maps[np.isin(places, sample)]
        share = heat_share(sampled, border)
        in_lungs = None if lungs is None else heat_share(sampled, lungs)
        lung_area = None if lungs is None else float(lungs.mean())
        finding = "The maps hold no heat: no part of an image speaks for its predicted class."
        if share is not None:
            finding = (
                f"{share:.0%} of the heat lies in the border, "
                f"which is {border.mean():.0%} of the image (mean of {len(sample)} test images)."
            )
        if in_lungs is not None:
            finding = (
                f"{in_lungs:.0%} of the heat lies in the lungs, "
                f"which are {lung_area:.0%} of the image. {finding}"
            )
        yield Heat(drawn, stage, chosen, grey, maps, finding, share, in_lungs, lung_area)


def border_mask(size: int) -> Array:
    """The outer eighth on each side."""
    border, edge = np.ones((size, size), bool), round(size / 8)
    border[edge:-edge, edge:-edge] = False
    return border


def heat_share(maps: Array, inside: Array) -> float | None:
    """The mean share of positive heat within one mask, or within each map's own."""
    heat = maps.clip(0)
    totals, within = heat.sum(axis=(1, 2)), (heat * inside).sum(axis=(1, 2))
    return float((within[totals > 0] / totals[totals > 0]).mean()) if totals.any() else None


def _lung_masks(row: Row, location: Location, tested: Predictions) -> dict[str, Sample]:
    """The test images' samples, by path, if every one has a mask."""
    listed = []
    with suppress(InputError):  # The images alone are enough for the maps.
        listed = list_samples(location.root, location.card, row.experiment.choices).samples
    masked = {sample.path: sample for sample in listed if sample.mask}
    if masked.keys() >= set(tested.paths):
        return masked
    if row.result.region.by_masks:
        raise InputError(
            f"{row.label} needs the lung masks, which are no longer in {location.root}."
        )
    return {}
