"""Pictures of what a fitted method looks at, and of how its search went."""

from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from harness.api.model_worker import ModelWorker, cached_model
from harness.api.models import read_images, require_pixels
from harness.api.stored_data import location_of
from harness.common.errors import InputError, unknown
from harness.data.listing import list_samples
from harness.data.locations import Location
from harness.data.regions import read_masks
from harness.data.samples import Sample
from harness.experiment.records import StageRecord
from harness.experiment.stage_budget import turns
from harness.experiment.tasks.explain import Clusters, FeatureMaps, HeatMaps
from harness.plugin import Array
from harness.results.lookup import Which, look_up
from harness.results.rows import Row
from harness.results.store import slug
from harness.results.tables import Table
from harness.scoring.predictions import Predictions
from harness.storage.digests import digest
from harness.storage.files import free_path

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HEAT_MAPS = {"gradcam": "Grad-CAM", "cam": "CAM", "occlusion": "Occlusion"}
KINDS = ("auto", *HEAT_MAPS, "layers", "clusters")
PER_CELL = 3
"""A sheet shows so many right, and so many wrong, predictions of each class."""
MOST_CLUSTERED = 600


@dataclass
class Explanation:
    kind: str
    stage: str
    """The network that is explained, where it is only a part of the method."""
    figure: "Figure"
    finding: str
    border_share: float | None = None
    maps: Array | None = None
    images: list[str] = field(default_factory=list)
    """The path of each map's image."""
    lung_share: float | None = None
    """Of the heat, where the data has masks; `lung_area` is the lungs' share of the image."""
    lung_area: float | None = None
    path: Path | None = None


def explain(
    method: str,
    which: Which | None = None,
    *,
    kind: str = "auto",
    images: int = 24,
    mask: int | None = None,
    stride: int | None = None,
    device: str = "auto",
    data_dir: str | Path | None = None,
    out: str | Path = ".",
) -> list[Explanation]:
    """Draw test images' heat maps, one image's feature maps, or clusters, in `out`/pictures."""
    row, table = look_up(method, which, out)
    with closing(ModelWorker(cached_model(row), device, row)) as runner:
        from harness.views.figures import save_figure  # While the worker loads.

        explanations = explain_row(row, table, runner, kind, images, (mask, stride), data_dir)
    for each in explanations:
        each.path = _picture_path(Path(out), row, each.stage, each.kind)
        save_figure(each.figure, each.path)
    return explanations


def explain_row(
    row: Row,
    table: Table,
    runner: ModelWorker,
    kind: str,
    count: int,
    window: tuple[int | None, int | None],
    data_dir: str | Path | None,
) -> list[Explanation]:
    from harness.views import explanations as draw

    if kind not in KINDS:
        raise unknown("kind", kind, KINDS)
    saved, heading = runner.saved, f"{row.label}: {table.title}"
    mask, stride = window[0] or round(saved.size / 5), window[1] or round(saved.size / 10)
    if not (1 <= stride <= mask <= saved.size and 1 <= count <= 2000):
        raise InputError(
            f"Needs 1 <= --stride <= --mask <= {saved.size} px, and --images from 1 to 2,000."
        )
    require_pixels(saved)
    location, tested = location_of(row, data_dir), _distinct(row.stored.predictions)
    root, masked = location.root, _lung_masks(row, location, tested)

    def pixels(chosen: Predictions) -> Array:
        whole = read_images([root / path for path in chosen.paths], saved.size)
        return saved.region.of_files(whole, root, [masked[p] for p in chosen.paths if masked])

    if kind == "layers":
        image = pixels(tested.where(_in_turn(tested.labels)[:1]))
        layers = runner.run(FeatureMaps(runner.plugin, saved, image))
        figure = draw.layer_sheet(image[0], layers, heading)
        return [Explanation(kind, "", figure, f"{len(layers)} layers of one test image.")]
    if kind == "clusters":
        from sklearn.metrics import adjusted_rand_score

        chosen = tested.where(_in_turn(tested.labels)[:MOST_CLUSTERED])
        embedding, clusters = runner.run(Clusters(runner.plugin, saved, pixels(chosen)))
        agreement = adjusted_rand_score(chosen.labels, clusters)
        finding = (
            f"Clusters of {len(chosen)} test images agree with the classes by an adjusted "
            f"Rand index of {agreement:.2f}."
        )
        figure = draw.cluster_plot(embedding, clusters, chosen, heading)
        return [Explanation(kind, "", figure, finding)]
    # The sheet seeks out mistakes, so the border's share is taken over a sample that does not.
    sample = _in_turn(tested.labels)[:count]
    cells = tested.labels * 2 + tested.correct
    on_sheet = np.concatenate(
        [np.flatnonzero(cells == cell)[:PER_CELL] for cell in np.unique(cells)]
    )
    places = np.union1d(sample, on_sheet)
    chosen, kinds = tested.where(places), tuple(HEAT_MAPS) if kind == "auto" else (kind,)
    grey = pixels(chosen)
    found = runner.run(
        HeatMaps(runner.plugin, saved, grey, chosen.predicted, kinds, (mask, stride))
    )

    explanations, border = [], border_mask(saved.size)
    sampled = [masked[path] for path in tested.paths[np.sort(sample)] if masked]
    lungs = read_masks(root, sampled, saved.size) if masked else None
    for (drawn, stage), maps in found.items():
        share = heat_share(maps[np.isin(places, sample)], border)
        finding = "The maps hold no heat: no part of an image speaks for its predicted class."
        in_lungs = None if lungs is None else heat_share(maps[np.isin(places, sample)], lungs)
        lung_area = None if lungs is None else float(lungs.mean())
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
        network = f", in its {stage} network" if stage else ""
        subtitle = f"{HEAT_MAPS[drawn]} of the predicted class{network}.\n{finding}"
        figure = draw.heat_sheet(grey, maps, chosen, PER_CELL, f"{heading}\n{subtitle}")
        explanations.append(
            Explanation(
                drawn,
                stage,
                figure,
                finding,
                share,
                maps,
                chosen.paths.tolist(),
                in_lungs,
                lung_area,
            )
        )
    return explanations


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


def trials(
    method: str, which: Which | None = None, *, out: str | Path = "."
) -> tuple[list[StageRecord], list[Path]]:
    """The first fold's searches, and the pictures of them that this draws in `out`/pictures."""
    from harness.views import searches
    from harness.views.figures import save_figure

    row, table = look_up(method, which, out)
    stages, paths = [stage for stage in row.result.folds[0].stages if stage.trials], []
    if not stages:
        raise InputError(f"{row.label} was fitted without a search.")
    heading = f"{row.label}: {table.title}"
    figures = {("", "convergence"): searches.convergence({s.name: s for s in stages}, heading)}
    figures |= {(s.name, "settings"): searches.settings_plot(s, heading) for s in stages}
    for (stage, kind), figure in figures.items():
        paths.append(_picture_path(Path(out), row, stage, kind))
        save_figure(figure, paths[-1])
    return stages, paths


def _picture_path(out: Path, row: Row, stage: str, kind: str) -> Path:
    record = row.stored.path
    name = "-".join(filter(None, [record.stem, stage and slug(stage), kind]))
    folder = out / "pictures" / record.parent.parent.name / record.parent.name
    return free_path(folder / f"{name}.png")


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


def _distinct(every: Predictions) -> Predictions:
    """The first fold's test images, each once, in a fixed shuffled order."""
    first = every.where(every.folds == 0)
    return first.where(np.unique([digest(path) for path in first.paths], return_index=True)[1])


def _in_turn(labels: Array) -> Array:
    """Places that take one image of each class in turn."""
    return np.lexsort((labels, turns(labels)))
