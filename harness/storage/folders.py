"""Where data, weights, the cache and the shipped plugins live."""

import os
from pathlib import Path

import platformdirs

APP = "cxr-harness"
PACKAGE = Path(__file__).resolve().parents[1]


def _folder(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().resolve()


def data_dir() -> Path:
    return _folder("HARNESS_DATA", platformdirs.user_data_path(APP) / "data")


def weights_dir() -> Path:
    return _folder("HARNESS_WEIGHTS", platformdirs.user_data_path(APP) / "weights")


def cache_dir() -> Path:
    return _folder("HARNESS_CACHE", platformdirs.user_cache_path(APP))


def shipped(name: str) -> Path:
    """A folder that sits inside the package in a wheel, and beside it in a checkout."""
    inside = PACKAGE / name
    return inside if inside.is_dir() else PACKAGE.parent / name


def shipped_results_dir() -> Path:
    """The shipped results: `results` in a checkout, `published` inside a wheel."""
    inside = PACKAGE / "published"
    return inside if inside.is_dir() else PACKAGE.parent / "results"
