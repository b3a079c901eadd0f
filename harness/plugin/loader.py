"""Importing a plugin and its helpers from the code that they carry. Only a worker does this."""

import linecache
import sys
from collections.abc import Sequence
from functools import cache
from importlib import import_module, util
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from harness.common.allocator import importing
from harness.plugin.discovery import Plugin
from harness.plugin.imports import Module
from harness.plugin.method import Method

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


@cache
def load_method(plugin: Plugin) -> Method:
    with importing():
        declared = getattr(load_module(plugin), plugin.variable)
    return declared.make(plugin.argument) if plugin.is_family else declared


def load_module(plugin: Plugin) -> ModuleType:
    if not carried:
        sys.meta_path.insert(0, _CarriedModules())
    carried.update({module.name: module for module in (plugin.own_module, *plugin.helpers)})
    if not plugin.module:  # For a helper whose name is known only when the plugin runs.
        folders = (str(plugin.path.parent), str(Path.cwd()))
        sys.path += [folder for folder in folders if folder not in sys.path]
    return import_module(plugin.own_module.name)
