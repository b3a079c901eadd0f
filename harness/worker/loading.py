"""Importing a plugin, and describing its method to the coordinator."""

import linecache
import sys
from functools import cache
from importlib import import_module
from types import ModuleType

from harness.allocator import importing
from harness.errors import InputError
from harness.plugin import Method, Stage
from harness.registry import Plugin
from harness.worker.requests import MethodSpec, StageSpec


@cache
def load_method(plugin: Plugin) -> Method:
    with importing():
        declared = getattr(_module(plugin), plugin.variable)
    return declared.make(plugin.argument) if plugin.is_family else declared


def load_stage(plugin: Plugin, name: str) -> Stage:
    for stage in load_method(plugin).stages():
        if stage.name == name:
            return stage
    raise InputError(f"The plugin of '{plugin.name}' no longer has a stage '{name}'.")


def describe(plugin: Plugin) -> MethodSpec:
    method = load_method(plugin)
    if not isinstance(method.stage, Stage):
        raise TypeError("Method takes an instance of a stage: write MyStage(), not MyStage")
    names = [stage.name for stage in method.stages()]
    if len(set(names)) < len(names):
        raise ValueError(f"two stages share a name among {names}: pass name=... to one")
    siblings = [value for value in vars(_module(plugin)).values() if isinstance(value, Method)]
    inputs = [each.input for each in (*siblings, method)]
    stages = [stage for each in (*siblings, method) for stage in _stages(each)]
    return MethodSpec(
        inputs.index(method.input),
        method.input.size,
        method.input.min_size,
        [
            StageSpec(
                stages.index(stage),
                stage.name,
                [source.name for source in stage.sources],
                dict(stage.full_space()),
                stage.in_epochs,
                stage.paper,
                stage.weights,
                stage.backend,
            )
            for stage in method.stages()
        ],
        method.baseline,
        method.augmentation,
        method.paper,
    )


def _stages(method: Method) -> list[Stage]:
    return method.stages() if isinstance(method.stage, Stage) else []


def _module(plugin: Plugin) -> ModuleType:
    if plugin.module:
        return import_module(plugin.module)
    # The source that was hashed is the source that runs, even if the file has changed since.
    name, file = f"harness_plugin_{plugin.path.stem}", str(plugin.path)
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = file
        lines = plugin.source.decode(errors="replace").splitlines(keepends=True)
        linecache.cache[file] = (len(plugin.source), None, lines, file)
        exec(compile(plugin.source, file, "exec"), vars(module))
    return sys.modules[name]
