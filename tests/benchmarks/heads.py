"""Classical heads on real features: ours, and scikit-learn's."""

import numpy as np
from scipy.stats import rankdata
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from harness.heads import KernelSVM, Neighbours
from harness.heads.reuse import reusing


def extract(path, rows, size):
    """Save covidx features of fusion's pretrained backbones, and of a briefly trained CovidNet."""
    from dataclasses import replace

    from harness.plugin import Part
    from harness.plugin.discovery import select
    from harness.plugin.loader import load_method
    from tests.benchmarks.networks import prepared

    def run():
        saved = {}
        for network in ("EfficientNet-B0", "MobileNetV2", "CovidNet"):
            stage, job = prepared(network, "covidx", "cpu", 128 if network == "CovidNet" else size)
            labels = np.array([0, 2, 1, 2])[job.train.labels[:rows]]  # Bacterial and viral are one.
            part = Part(job.train.inputs[:rows], np.r_[0, 1, 2, labels[3:]])
            job = replace(
                job,
                train=part,
                val=Part(part.inputs[:8], part.labels[:8]),
                epochs=int(network == "CovidNet"),
                images_per_epoch=rows,
                report=lambda _: 1.0,
            )
            saved[network] = stage.fit(job).features(part.inputs)
        heads = load_method(select("fusion")[0]).stage
        fused = heads.join([saved["EfficientNet-B0"], saved["MobileNetV2"]])
        job.settings = {"features": "selected", "head": "linear-svm"}
        fused = scale(heads.build(job)[0].fit_transform(fused, part.labels).astype(float))
        np.savez(
            path, fused=fused.astype(np.float32), covidnet=saved["CovidNet"], labels=part.labels
        )

    return run


def parts(path, name):
    with np.load(path) as saved:
        features, labels = saved[name], saved["labels"]
    cut = len(labels) * 8 // 9
    return features[:cut], labels[:cut], features[cut:]


def five_svms(ours, path):
    train, labels, test = parts(path, "fused")
    size = train.shape[1] ** 0.5
    kernels = [
        ("linear", size, 1),
        ("polynomial", size, 2),
        ("polynomial", size, 3),
        ("gaussian", size, 1),
        ("gaussian", 4 * size, 1),
    ]

    def values(kernel, width, degree):
        if ours:
            return KernelSVM(kernel, width, 1, degree).fit(train, labels).decision_function(test)
        name = {"polynomial": "poly", "gaussian": "rbf"}.get(kernel, kernel)
        peer = SVC(kernel=name, gamma=1, coef0=1, degree=degree, decision_function_shape="ovo")
        return peer.fit(train / width, labels).decision_function(test / width)

    def run():
        with reusing({}):
            return [values(*kernel).tolist() for kernel in kernels]

    return run


def head_search(ours, path, head, trials):
    """The same settings on both sides, drawn from the searched ranges."""
    from harness.experiment.search import suggest
    from harness.heads import searches

    train, labels, test = parts(path, "covidnet")
    space = searches.knn_space() if head == "KNN" else searches.svm_space()
    drawn = [suggest(space, [], 0, index, trials) for index in range(trials)]

    def svm(scale, box):
        model = KernelSVM("gaussian", scale, box) if ours else SVC(C=box, gamma=scale**-2)
        return model.fit(train, labels).decision_function(test)

    def knn(k, distance):
        k = min(k, len(train))
        if ours:
            return Neighbours(k, distance).fit(train, labels).decision_function(test)
        rows = [
            rankdata(each, axis=1) if distance == "spearman" else each for each in (train, test)
        ]
        fitted = {
            "seuclidean": lambda: {"V": train.var(0)},
            "mahalanobis": lambda: {"VI": np.linalg.pinv(np.cov(train.T))},
        }
        metric = {
            "metric": distance.replace("spearman", "correlation"),
            "metric_params": fitted.get(distance, dict)(),
        }
        return KNeighborsClassifier(k, **metric).fit(rows[0], labels).predict_proba(rows[1])

    # scikit-learn's Mahalanobis distance takes minutes a trial, and would be the whole ratio.
    drawn = [settings for settings in drawn if settings.get("distance") != "mahalanobis"]

    def run():
        with reusing({}):
            for settings in drawn:
                (knn if head == "KNN" else svm)(**settings)

    return run
