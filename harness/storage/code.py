"""Telling somebody's own code from installed libraries, and one version of it from another."""

import ast
import os
import sys
import sysconfig
from functools import cache, lru_cache
from pathlib import Path

from harness.storage.digests import bytes_digest, digest
from harness.storage.folders import PACKAGE


@lru_cache(maxsize=4096)
def code_digest(code: bytes) -> str:
    """The same whatever the comments, docstrings and layout, and under any version of Python."""
    try:
        return digest(_outline(ast.parse(code)))
    except (SyntaxError, ValueError, RecursionError):  # Importing it will name the fault.
        return bytes_digest(code)


def is_installed(path: str | Path) -> bool:
    """Whether a file belongs to Python, to an installed library or to the harness."""
    return f"{path}{os.sep}".startswith(_installed_folders())


@cache
def _installed_folders() -> tuple[str, ...]:
    libraries = [entry for entry in sys.path if entry and any(Path(entry).glob("*.dist-info"))]
    folders = [PACKAGE, *map(Path, [sysconfig.get_path("stdlib"), *libraries])]
    spellings = {each for folder in folders for each in (folder.absolute(), folder.resolve())}
    return tuple(f"{folder}{os.sep}" for folder in spellings)


def _outline(node: object) -> object:
    if isinstance(node, list):
        return [_outline(each) for each in node if not _is_docstring(each)]
    if not isinstance(node, ast.AST):
        return ascii(node)
    # Later versions of Python add fields, which stay empty for code that does not use them.
    fields = {name: _outline(value) for name, value in ast.iter_fields(node) if value is not None}
    return [type(node).__name__, {name: value for name, value in fields.items() if value != []}]


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
