"""A `Method` object from a notebook or a script, as a plugin that a worker can run."""

import copyreg
import inspect
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from harness.common.errors import InputError
from harness.plugin.discovery import LIVE, NAME, Plugin, live_plugins
from harness.plugin.method import Method
from harness.storage.digests import bytes_digest, digest

_BOOKKEEPING = {
    "__dict__",
    "__weakref__",
    "__doc__",
    "__firstlineno__",
    "_abc_impl",
    "__slotnames__",
}
_PLAIN = (type(None), bool, int, float, complex, str, type(...))


def register(method: Method) -> str:
    """Makes it known by its name, which this gives, for as long as this process lives."""
    if not isinstance(method, Method):
        raise InputError(f"A method is a name or a Method, not {type(method).__name__}.")
    name = method.name or str(getattr(method.stage, "name", "")).replace("_", "-")
    if not NAME.fullmatch(name) or name == "all":
        raise InputError(
            f"'{name}' cannot name a method. Give Method a name of a-z, 0-9 and hyphens."
        )
    contents = _Contents()
    try:
        cloudpickle.dumps(method)  # Its errors say best what cannot be sent.
        key = digest(contents.outline(method))
        pickled = cloudpickle.dumps((method, contents.of_main))
    except Exception as error:  # Pickling runs other people's code.
        raise InputError(f"'{name}' cannot be sent to a worker process: {error}.") from None
    # This stands for its code: the modules that it needs, and a digest of all the rest.
    code = "".join(f"import {module}\n" for module in sorted(contents.modules)) + f"KEY = '{key}'"
    plugin = Plugin(name, method.summary, LIVE, Path.cwd() / f"{name}.live", code.encode())
    live_plugins[name] = replace(plugin, pickled=pickled)
    return name


class _Contents:
    """What an object consists of. A pickle of it differs from one session to the next."""

    def __init__(self) -> None:
        self.modules: set[str] = set()
        self.of_main: dict[str, object] = {}
        """Its classes and functions from the notebook itself, which a saved model may name."""
        self._seen: dict[int, tuple[int, object]] = {}

    def outline(self, value: Any) -> object:
        if type(value) in _PLAIN:
            return ascii(value)
        if isinstance(value, bytes):
            return bytes_digest(value)
        if type(value) in (tuple, list):
            return [type(value).__name__, *map(self.outline, value)]
        if type(value) in (set, frozenset):
            return sorted(digest(self.outline(each)) for each in sorted(value, key=repr))
        if id(value) in self._seen:
            return self._seen[id(value)][0]
        self._seen[id(value)] = (len(self._seen), value)  # Holding it keeps its id its own.
        return self.outline(self._parts(value))

    def _parts(self, value: Any) -> list[Any]:
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return [value.__name__]
        if isinstance(value, CodeType):
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
        is_defined = isinstance(value, type) or inspect.isroutine(value)
        if is_defined and (name := self._importable_name(value)):
            return [name]
        if isinstance(value, type):
            own = [(name, each) for name, each in vars(value).items() if name not in _BOOKKEEPING]
            return [value.__qualname__, value.__bases__, sorted(own, key=lambda pair: pair[0])]
        if isinstance(value, FunctionType):
            names = sorted({*_names(value.__code__)} & value.__globals__.keys())
            used = [value.__globals__[name] for name in names]
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return [value.__code__, value.__defaults__, value.__kwdefaults__, cells, used]
        return self._parts_of_instance(value)

    def _parts_of_instance(self, value: Any) -> list[Any]:
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        if isinstance(value, property | cached_property):
            return [value.fget if isinstance(value, property) else value.func]
        if isinstance(value, Mapping):
            return [type(value).__name__, list(value.items())]
        if type(value).__module__.startswith("torch") and hasattr(value, "untyped_storage"):
            value = value.detach().cpu().double().numpy()  # A tensor's pickle holds its address.
        if isinstance(value, np.ndarray) and value.dtype != object:
            return [str(value.dtype), value.shape, value.tobytes()]
        try:
            reduce = copyreg.dispatch_table.get(type(value))
            reduced = reduce(value) if reduce else value.__reduce_ex__(4)
        except TypeError:
            return [cloudpickle.dumps(value)]
        if isinstance(reduced, str):
            return [reduced]
        return [list(each) if isinstance(each, Iterator) else each for each in reduced]

    def _importable_name(self, value: Any) -> str | None:
        module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", "")
        if module == "__main__":
            if name.isidentifier():
                self.of_main[name] = value
            return None
        found: object = sys.modules.get(str(module))
        for part in name.split("."):
            found = getattr(found, part, None)
        if found is not value:
            return None
        self.modules.add(str(module))
        return f"{module}.{name}"


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _names(each)
