"""The jobs that show what a fitted method looks at."""

from collections.abc import Callable

import numpy as np
from PIL import Image

from harness.errors import InputError
from harness.plugin import Array
from harness.registry import Plugin
from harness.worker.inputs import enhance
from harness.worker.predicting import Fitted
from harness.worker.requests import SavedModel

_BATCH = 8
_NEIGHBOURS = 10


def heat_maps(
    plugin: Plugin,
    saved: SavedModel,
    images: Array,
    targets: Array,
    kinds: tuple[str, ...],
    window: tuple[int, int],
) -> dict[tuple[str, str], Array]:
    """Maps at the images' size, by kind and stage, of the first of `kinds` that the method gives.

    CAM and Grad-CAM explain each network of a method; occlusion explains the whole of it.
    """
    fitted = Fitted(plugin, saved)
    enhanced = enhance(fitted.method, images)
    for kind in kinds:
        if kind == "occlusion":
            maps = [
                occlusion(fitted.predict_enhanced, image, target, *window)
                for image, target in zip(enhanced, targets, strict=True)
            ]
            return {(kind, ""): np.stack(maps)}
        found = {}
        for stage in (s for s in fitted.method.stages() if s.in_epochs and not s.sources):
            pieces = [slice(start, start + _BATCH) for start in range(0, len(images), _BATCH)]
            coarse = [fitted.model(stage).heat_maps(enhanced[p], targets[p], kind) for p in pieces]
            if usable := [piece for piece in coarse if piece is not None]:
                name = "" if stage is fitted.method.stage else stage.name
                found[kind, name] = np.stack(
                    [_enlarged(m, saved.size) for m in np.concatenate(usable)]
                )
        if found:
            return found
    raise InputError(
        f"{plugin.name} cannot give '{kinds[0]}'. CAM needs a network that ends in average pooling "
        "and one linear layer, and Grad-CAM a convolutional one; occlusion works for every method."
    )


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


def feature_maps(plugin: Plugin, saved: SavedModel, images: Array) -> dict[str, Array]:
    fitted = Fitted(plugin, saved)
    first = fitted.method.stages()[0]
    if not (layers := fitted.model(first).layers(enhance(fitted.method, images))):
        raise InputError(f"{plugin.name} has no convolutional layers to show.")
    return layers


def clusters(plugin: Plugin, saved: SavedModel, images: Array) -> tuple[Array, Array]:
    """Each image's 2-D spectral embedding and cluster, from several layers' affinity graph."""
    from sklearn.cluster import KMeans
    from sklearn.manifold import spectral_embedding
    from sklearn.neighbors import kneighbors_graph
    from sklearn.preprocessing import scale

    pooled = [
        [
            maps.mean(axis=(2, 3))
            for maps in feature_maps(plugin, saved, images[i : i + _BATCH]).values()
        ]
        for i in range(0, len(images), _BATCH)
    ]
    layers = [
        scale(np.concatenate(layer).astype(np.float64)) for layer in zip(*pooled, strict=True)
    ]
    neighbours, classes = min(_NEIGHBOURS, len(images) - 1), len(saved.classes)
    graph = np.mean(
        [kneighbors_graph(layer, neighbours).toarray() for layer in layers[-3:]], axis=0
    )
    affinity = graph + graph.T + 1e-3 / len(images)  # The trace keeps the graph connected.
    embedding = spectral_embedding(
        affinity, n_components=max(classes - 1, 2), random_state=saved.seed
    )
    return embedding[:, :2], KMeans(classes, n_init=10, random_state=saved.seed).fit_predict(
        embedding
    )


def _enlarged(coarse: Array, size: int) -> Array:
    image = Image.fromarray(coarse.astype(np.float32))
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR))
