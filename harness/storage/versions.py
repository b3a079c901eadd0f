"""The versions of our own code and of the libraries, on which cached values depend."""

from functools import cache
from importlib import metadata

from harness.storage.digests import digest, file_digest
from harness.storage.folders import PACKAGE

TRAINERS = {"search": 2, "torch": 2, "keras": 2, "scikit-learn": 2, "decoder": 2}
"""Raise a version when a change alters what it computes; tests/test_golden.py shows when.

Every method goes through `decoder` and `search`, which covers all that surrounds a stage's `fit`.
"""
LIBRARIES = (
    *("hyperopt", "keras", "numpy", "opencv-python-headless", "pillow"),
    *("scikit-learn", "scipy", "timm", "torch", "torchvision"),
)


@cache
def source_digest(*patterns: str) -> str:
    """A digest of the package's files that match, for values that are quick to compute again."""
    paths = sorted(path for pattern in patterns for path in PACKAGE.glob(pattern))
    return digest([file_digest(path) for path in paths])


@cache
def versions(*distributions: str) -> dict[str, str]:
    """The versions of those distributions that are installed."""
    return {
        name: found.version
        for name in distributions
        for found in metadata.Distribution.discover(name=name)
    }


def library_versions(backend: str = "") -> dict[str, str]:
    tensorflow = ("tensorflow", "tensorflow-cpu") if backend == "tensorflow" else ()
    return versions(*LIBRARIES, *tensorflow)


def installation_digest() -> str:
    """Equal on machines that can run each other's tasks."""
    tasks = source_digest("execution/*.py", "experiment/tasks/*.py")
    return digest(TRAINERS, library_versions(), tasks)
