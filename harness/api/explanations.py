"""Pictures of what a fitted method looks at, and of how its search went."""

from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from harness.api.heat_maps import HEAT_MAPS, SAMPLED, FirstFoldImages, heat_maps, occlusion_window
from harness.api.model_worker import ModelWorker, cached_model
from harness.common.errors import InputError, unknown
from harness.experiment.records import StageRecord
from harness.experiment.tasks.explain import Clusters, FeatureMaps
from harness.plugin import Array
from harness.results.lookup import Which, look_up
from harness.results.rows import Row
from harness.results.store import slug
from harness.results.tables import Table
from harness.storage.files import free_path

if TYPE_CHECKING:
    from matplotlib.figure import Figure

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
    images: int = SAMPLED,
    mask: int | None = None,
    stride: int | None = None,
    device: str = "auto",
    data_dir: str | Path | None = None,
    out: str | Path = ".",
) -> list[Explanation]:
    """Draw test images' heat maps, one image's feature maps, or clusters, in `out`/pictures."""
    row, table = look_up(method, which, out)
    with closing(ModelWorker(cached_model(row), device, row)) as worker:
        from harness.views.figures import save_figure  # While the worker loads.

        window = occlusion_window(worker.saved.size, mask, stride)
        explanations = _explanations(row, table, worker, kind, images, window, data_dir)
    for each in explanations:
        each.path = _picture_path(Path(out), row, each.stage, each.kind)
        save_figure(each.figure, each.path)
    return explanations


def _explanations(
    row: Row,
    table: Table,
    worker: ModelWorker,
    kind: str,
    count: int,
    window: tuple[int, int],
    data_dir: str | Path | None,
) -> list[Explanation]:
    from harness.views import explanations as draw

    if kind not in KINDS:
        raise unknown("kind", kind, KINDS)
    saved, heading, (mask, stride) = worker.saved, f"{row.label}: {table.title}", window
    if not (1 <= stride <= mask <= saved.size and 1 <= count <= 2000):
        raise InputError(
            f"Needs 1 <= --stride <= --mask <= {saved.size} px, and --images from 1 to 2,000."
        )
    images = FirstFoldImages(row, saved, data_dir)
    if kind == "layers":
        image = images.pixels(images.in_turn(1))
        layers = worker.run(FeatureMaps(worker.plugin, saved, image))
        figure = draw.layer_sheet(image[0], layers, heading)
        return [Explanation(kind, "", figure, f"{len(layers)} layers of one test image.")]
    if kind == "clusters":
        from sklearn.metrics import adjusted_rand_score

        chosen = images.tested.where(places := images.in_turn(MOST_CLUSTERED))
        embedding, clusters = worker.run(Clusters(worker.plugin, saved, images.pixels(places)))
        agreement = adjusted_rand_score(chosen.labels, clusters)
        finding = (
            f"Clusters of {len(chosen)} test images agree with the classes by an adjusted "
            f"Rand index of {agreement:.2f}."
        )
        figure = draw.cluster_plot(embedding, clusters, chosen, heading)
        return [Explanation(kind, "", figure, finding)]
    return [
        Explanation(
            heat.kind,
            heat.stage,
            draw.heat_sheet(
                heat.grey,
                heat.maps,
                heat.chosen,
                PER_CELL,
                f"{heading}\n{heat.title}.\n{heat.finding}",
            ),
            heat.finding,
            heat.border_share,
            heat.maps,
            heat.chosen.paths.tolist(),
            heat.lung_share,
            heat.lung_area,
        )
        for heat in heat_maps(images, worker, kind, count, PER_CELL, window)
    ]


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
