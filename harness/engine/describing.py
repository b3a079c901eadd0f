"""Learning what a plugin declares, once for each version of its code."""

import ast
import sys
from functools import cache
from importlib import metadata
from pathlib import Path

from harness.cache import cached_value
from harness.engine.pool import Pool
from harness.engine.process import Call, keras_backend
from harness.errors import MethodError
from harness.files import bytes_digest, digest, file_digest
from harness.provenance import source_digest, versions
from harness.registry import Plugin, module_file
from harness.worker.requests import MethodSpec

LIBRARIES = (
    "hyperopt",
    "keras",
    "numpy",
    "opencv-python-headless",
    "pillow",
    "scikit-learn",
    "scipy",
    "timm",
    "torch",
    "torchvision",
)
_COVERED_MODULES = {
    "harness",
    "msgspec",
    "cv2",
    "PIL",
    "sklearn",
    *LIBRARIES,
    *sys.stdlib_module_names,
}
_COMPUTING_SOURCE = (
    *(f"{package}/*.py" for package in ("plugin", "torchnet", "kerasnet", "heads")),
    *(f"worker/{module}.py" for module in ("fitting", "inputs", "predicting")),
    *(f"engine/{module}.py" for module in ("pipeline", "fitted", "search", "allowance")),
    "data/images.py",
    "thumbnails.py",
    "scoring/metrics.py",
)


def library_versions() -> dict[str, str]:
    backend = ("tensorflow", "tensorflow-cpu") if keras_backend() == "tensorflow" else ()
    return versions(*LIBRARIES, *backend)


def shared_code_digest() -> str:
    return digest(source_digest(*_COMPUTING_SOURCE), versions(*LIBRARIES))


def code_digest(plugin: Plugin) -> str:
    """A digest of all code that can alter what the plugin computes."""
    imported = _imported(plugin.source) | {plugin.module.partition(".")[0]} - {""}
    return digest(
        bytes_digest(plugin.source),
        plugin.path.stem,
        plugin.name if plugin.is_family else "",
        shared_code_digest(),
        {name: _module_digest(name) for name in imported - _COVERED_MODULES},
    )


def describe(plugin: Plugin, pool: Pool, timeout: float | None = None) -> MethodSpec:
    if plugin.problem:
        raise MethodError(f"{plugin.path.name} cannot be used: {plugin.problem}")
    call = Call(str(plugin.path), "loading.describe", (plugin,), timeout)
    key = digest(
        code_digest(plugin), plugin.variable, keras_backend(), source_digest("worker/*.py")
    )
    return cached_value("methods", key, MethodSpec, lambda: pool.call(call))


def _imported(source: bytes) -> set[str]:
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.add(node.module)
    return {name.partition(".")[0] for name in names}


@cache
def _distributions() -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())


def _module_digest(name: str) -> str:
    """An installed library's version, or else the source of somebody's own module or package."""
    file = module_file(name)
    if file is None:
        return ""
    if "site-packages" in file.parts and name in _distributions():
        return digest(versions(*_distributions()[name]))
    files: list[Path] = sorted(file.parent.rglob("*.py")) if file.stem == "__init__" else [file]
    return digest([file_digest(path) for path in files])
