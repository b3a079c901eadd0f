"""Importing a plugin. Only a worker process does this."""

import linecache
import sys
from functools import cache
from importlib import import_module
from types import ModuleType

from harness.common.allocator import importing
from harness.plugin import Method
from harness.plugin.discovery import Plugin


@cache
def load_method(plugin: Plugin) -> Method:
    with importing():
        declared = getattr(load_module(plugin), plugin.variable)
    return declared.make(plugin.argument) if plugin.is_family else declared


def load_module(plugin: Plugin) -> ModuleType:
    if plugin.module:
        return import_module(plugin.module)
    # The code that was hashed is the code that runs, even if the file has changed since.
    name, file = f"harness_plugin_{plugin.path.stem}", str(plugin.path)
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = file
        lines = plugin.code.decode(errors="replace").splitlines(keepends=True)
        linecache.cache[file] = (len(plugin.code), None, lines, file)
        exec(compile(plugin.code, file, "exec"), vars(module))
    return sys.modules[name]
