"""Importing a plugin and its helpers from the code that they carry. Only a worker does this."""

import linecache
import pickle
import sys
from collections.abc import Sequence
from functools import cache
from importlib import import_module, util
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from harness.common.allocator import importing
from harness.plugin.discovery import Plugin
from harness.plugin.imports import Module
from harness.plugin.method import Method
from harness.storage.code import is_installed

carried: dict[str, Module] = {}
"""The modules of the plugins that this process has loaded, by name."""


class _CarriedModules(MetaPathFinder, Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if (module := carried.get(name)) is None:
            return None
        # A loose plugin stands for its folder, so that it can import from there relatively.
        holds_modules = module.is_package or (
            name.startswith("harness_plugin_") and "." not in name
        )
        folders = [str(module.path.parent)] if holds_modules else None
        return util.spec_from_file_location(
            name, module.path, loader=self, submodule_search_locations=folders
        )

    def exec_module(self, module: ModuleType) -> None:
        code, file = carried[module.__name__].code, str(carried[module.__name__].path)
        lines = code.decode(errors="replace").splitlines(keepends=True)
        linecache.cache[file] = (len(code), None, lines, file)  # For tracebacks.
        exec(compile(code, file, "exec"), vars(module))


class _NearbyModules(MetaPathFinder):
    """The last resort, for a helper whose name is known only when the plugin runs."""

    folders: Sequence[str] = ()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if path is not None or not called_by_plugin(sys._getframe(1)):
            return None  # A library's optional import must not find a folder of that name.
        return PathFinder.find_spec(name, self.folders)


_NEARBY = _NearbyModules()


def called_by_plugin(frame: FrameType | None) -> bool:
    """Whether a plugin's code led to this frame, other than by importing a library."""
    while frame:
        file, module = frame.f_code.co_filename, frame.f_globals.get("__name__")
        if module in carried or not (file.startswith("<") or is_installed(file)):
            return True
        if frame.f_code.co_name == "<module>":
            return False
        frame = frame.f_back
    return False


@cache
def load_method(plugin: Plugin) -> Method:
    with importing():
        module = load_module(plugin)
        declared: Any = _unpickled(plugin) if plugin.pickled else getattr(module, plugin.variable)
    return declared.make(plugin.argument) if plugin.is_family else declared


def _unpickled(plugin: Plugin) -> Method:
    """A saved scikit-learn model looks for the notebook's classes and functions in __main__."""
    main = ModuleType("__main__")
    sys.modules["__worker__"], sys.modules["__main__"] = sys.modules["__main__"], main
    method, names = pickle.loads(plugin.pickled)
    vars(main).update(names)
    return method


def load_module(plugin: Plugin) -> ModuleType:
    if not carried:
        sys.meta_path.insert(0, _CarriedModules())
        sys.meta_path.append(_NEARBY)
    carried.update({module.name: module for module in (plugin.own_module, *plugin.helpers)})
    if not plugin.module:
        _NEARBY.folders = [str(plugin.path.parent), str(Path.cwd())]
    return import_module(plugin.own_module.name)
