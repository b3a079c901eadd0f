"""The part of a cache key that stands for a plugin's code."""

import ast
import sys
from functools import cache
from importlib import metadata
from pathlib import Path

from harness.plugin.discovery import Plugin, module_file
from harness.storage.digests import bytes_digest, digest, file_digest
from harness.storage.versions import LIBRARIES, library_versions, versions

_COVERED_MODULES = {"harness", "msgspec", "cv2", "PIL", "sklearn", *LIBRARIES}


def plugin_key(plugin: Plugin) -> str:
    """A digest of all code, apart from our trainers, that can alter what the plugin computes."""
    imported = _imported(plugin.code) | {plugin.module.partition(".")[0]} - {""}
    others = imported - _COVERED_MODULES - sys.stdlib_module_names
    return digest(
        (bytes_digest(plugin.code), plugin.path.stem, plugin.name if plugin.is_family else ""),
        (library_versions(), {name: _module_digest(name) for name in others}),
    )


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
