"""The tasks that show what a fitted method looks at."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from harness.common.errors import InputError
from harness.experiment.tasks.inputs import enhance
from harness.experiment.tasks.predict import LoadedModel, ModelTask
from harness.plugin import Array

_BATCH = 8
_NEIGHBOURS = 10


@dataclass(frozen=True)
class HeatMaps(ModelTask[dict[tuple[str, str], Array]]):
    """Maps at the images' size, by kind and stage, of the first of `kinds` that the method gives.

    CAM and Grad-CAM explain each network of a method; occlusion explains the whole of it.
    """

    images: Array
    targets: Array
    kinds: tuple[str, ...]
    window: tuple[int, int]

    def run(self) -> dict[tuple[str, str], Array]:
        loaded = LoadedModel(self.plugin, self.saved)
        images, targets = enhance(loaded.method, self.images), self.targets
        pieces = [slice(start, start + _BATCH) for start in range(0, len(images), _BATCH)]
        for kind in self.kinds:
            if kind == "occlusion":
                pairs = zip(images, targets, strict=True)
                maps = [occlusion(loaded.predict_enhanced, *pair, *self.window) for pair in pairs]
                return {(kind, ""): np.stack(maps)}
            found = {}
            for stage in (s for s in loaded.method.stages() if s.in_epochs and not s.upstream):
                coarse = [
                    loaded.model(stage).heat_maps(images[p], targets[p], kind) for p in pieces
                ]
                if usable := [piece for piece in coarse if piece is not None]:
                    name = "" if stage is loaded.method.stage else stage.name
                    found[kind, name] = _enlarged(np.concatenate(usable), self.saved.size)
            if found:
                return found
        raise InputError(
            f"{self.plugin.name} cannot give '{self.kinds[0]}'. CAM needs a network that ends in "
            "average pooling and one linear layer, and Grad-CAM a convolutional one; occlusion "
            "works for every method."
        )


@dataclass(frozen=True)
class FeatureMaps(ModelTask[dict[str, Array]]):
    images: Array

    def run(self) -> dict[str, Array]:
        loaded = LoadedModel(self.plugin, self.saved)
        first = loaded.model(loaded.method.stages()[0])
        if not (layers := first.layers(enhance(loaded.method, self.images))):
            raise InputError(f"{self.plugin.name} has no convolutional layers to show.")
        return layers


@dataclass(frozen=True)
class Clusters(ModelTask[tuple[Array, Array]]):
    """Each image's 2-D spectral embedding and cluster, from several layers' affinity graph."""

    images: Array

    def run(self) -> tuple[Array, Array]:
        from sklearn.cluster import KMeans
        from sklearn.manifold import spectral_embedding
        from sklearn.neighbors import kneighbors_graph
        from sklearn.preprocessing import scale

        images, seed, classes, pooled = self.images, self.saved.seed, len(self.saved.classes), []
        for start in range(0, len(images), _BATCH):
            maps = FeatureMaps(self.plugin, self.saved, images[start : start + _BATCH]).run()
            pooled.append([each.mean(axis=(2, 3)) for each in maps.values()][-3:])
        layers = [scale(np.concatenate(each).astype(float)) for each in zip(*pooled, strict=True)]
        neighbours = min(_NEIGHBOURS, len(images) - 1)
        graph = np.mean([kneighbors_graph(each, neighbours).toarray() for each in layers], axis=0)
        affinity = graph + graph.T + 1e-3 / len(images)  # The trace keeps the graph connected.
        embedding = spectral_embedding(
            affinity, n_components=max(classes - 1, 2), random_state=seed
        )
        clusters = KMeans(classes, n_init=10, random_state=seed).fit_predict(embedding)
        return embedding[:, :2], clusters


def occlusion(
    predict: Callable[[Array], Array], image: Array, target: int, mask: int, stride: int
) -> Array:
    """At each pixel, the mean fall in the target's log odds when a square over it is greyed out."""
    size = len(image)
    starts = sorted({*range(0, size - mask, stride), size - mask})
    squares = [np.s_[top : top + mask, left : left + mask] for top in starts for left in starts]

    def log_odds(images: Array) -> Array:
        probabilities = predict(images).clip(1e-300)
        return np.log(probabilities[:, target]) - np.log(np.delete(probabilities, target, 1).sum(1))

    falls, covers, whole = np.zeros(image.shape), np.zeros(image.shape), log_odds(image[None])
    for start in range(0, len(squares), 256):
        some = squares[start : start + 256]
        hidden = np.repeat(image[None], len(some), axis=0)
        for copy, square in zip(hidden, some, strict=True):
            copy[square] = round(image.mean())
        for square, fall in zip(some, whole - log_odds(hidden), strict=True):
            falls[square] += fall
            covers[square] += 1
    return falls / covers.clip(1)


def _enlarged(maps: Array, size: int) -> Array:
    images = (Image.fromarray(each) for each in maps.astype(np.float32))
    return np.stack([np.asarray(i.resize((size, size), Image.Resampling.BILINEAR)) for i in images])
