"""Ready searches over nearest neighbours, a Gaussian SVM and a random forest."""

from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier

from harness.heads.neighbours import DISTANCES, RANKED, Neighbours
from harness.heads.svm import KernelSVM
from harness.plugin import Choice, Integer, LogUniform, Setup, Space


def knn_space(k: int = 1, distance: str = "euclidean") -> Space:
    others = [name for name in DISTANCES if name != distance]
    return {"k": Integer(1, RANKED, k, log=True), "distance": Choice([distance, *others])}


def svm_space(scale: float = 1, box: float = 1) -> Space:
    return {"scale": LogUniform(1e-3, 1e3, scale), "box": LogUniform(1e-3, 1e3, box)}


def forest_space(leaf_size: int = 1) -> Space:
    return {"leaf_size": Integer(1, 500, leaf_size, log=True)}


def knn(setup: Setup) -> BaseEstimator:
    return Neighbours(setup.settings["k"], setup.settings["distance"])


def svm(setup: Setup) -> BaseEstimator:
    return KernelSVM("gaussian", setup.settings["scale"], setup.settings["box"])


def forest(setup: Setup) -> BaseEstimator:
    leaf_size = setup.settings["leaf_size"]
    return RandomForestClassifier(min_samples_leaf=leaf_size, n_jobs=-1, random_state=setup.seed)
