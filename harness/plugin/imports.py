"""What a plugin imports, at any depth: modules of its author's own, and installed libraries."""

import ast
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import util
from pathlib import Path

from harness.storage.code import is_installed

_ALWAYS_THERE = {*sys.stdlib_module_names, "harness"}


@dataclass(frozen=True)
class Module:
    """It carries its code, so that any worker runs the code that was hashed."""

    name: str
    path: Path
    code: bytes

    @property
    def is_package(self) -> bool:
        return self.path.name == "__init__.py"


def find_module(name: str, folders: Sequence[Path] = ()) -> Module | None:
    """A module in one of `folders`, or else on the path, found without running its packages."""
    top = name.partition(".")[0]
    return _module_at(name, [root / name.replace(".", "/") for root in (*folders, *_roots(top))])


def follow_imports(plugin: Module, is_loose: bool) -> tuple[list[Module], set[str]]:
    """The author's other modules that the plugin can reach, and the libraries that they all name.

    A loose plugin is a file in no package. It also imports from its own folder and the current one.
    """
    own_top = plugin.name.partition(".")[0]
    folders = (plugin.path.parent, Path.cwd()) if is_loose else ()
    found: dict[str, Module | None] = {plugin.name: plugin}
    libraries, pending = set(), [plugin.name, *_imported_names(plugin, is_loose)]
    while pending:
        name = pending.pop()
        (top, _, below), parent = name.partition("."), name.rpartition(".")[0]
        if parent and parent not in found:
            pending.append(parent)
        if name in found or top in _ALWAYS_THERE:
            continue
        if top == own_top and is_loose:  # A relative import.
            module = _module_at(name, [plugin.path.parent / below.replace(".", "/")])
        elif top != own_top and _is_library(top):
            module = None
            libraries.add(top)
        else:
            module = find_module(name, folders)
        found[name] = module
        if module:
            pending += _imported_names(module, module.is_package)
    helpers = [module for _, module in sorted(found.items()) if module and module is not plugin]
    return helpers, libraries


def _module_at(name: str, stems: Sequence[Path]) -> Module | None:
    for stem in stems:
        for path in (stem / "__init__.py", stem.with_name(f"{stem.name}.py")):
            if path.is_file():
                return Module(name, path, path.read_bytes())
    folder = next(filter(Path.is_dir, stems), None)  # A package needs no __init__.py.
    return Module(name, folder / "__init__.py", b"") if folder else None


def _roots(top: str) -> list[Path]:
    """The folders in which Python would find this top-level module."""
    try:
        spec = util.find_spec(top)
    except (ImportError, ValueError):
        return []
    if spec and spec.submodule_search_locations:
        return [Path(folder).absolute().parent for folder in spec.submodule_search_locations]
    return [Path(spec.origin).absolute().parent] if spec and spec.origin else []


def _is_library(top: str) -> bool:
    return any(map(is_installed, _roots(top)))


def _imported_names(module: Module, is_package: bool) -> Iterator[str]:
    """After `from`, each name may be a module too."""
    package = module.name if is_package else module.name.rpartition(".")[0]
    try:
        nodes = list(ast.walk(ast.parse(module.code)))
    except (SyntaxError, ValueError, RecursionError):  # Importing it will name the fault.
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= package.count(".") + bool(package):
            base = util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)
