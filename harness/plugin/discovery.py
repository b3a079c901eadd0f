"""Finding plugins. Their code is parsed, not imported, so a broken one harms no other."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.common.errors import InputError, unknown
from harness.plugin.imports import Module, find_module, follow_imports
from harness.storage.code import code_digest
from harness.storage.digests import digest
from harness.storage.folders import shipped

if TYPE_CHECKING:
    from harness.plugin.method import Method

ENTRY_POINTS = "cxr_harness.methods"
BUILT_IN, LIVE = "built-in", "this Python process"
_NO_METHOD = "it has no line like `method = Method(...)`. Start a helper's file name with _"
NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")


@dataclass(frozen=True)
class Plugin:
    """One method's declaration. It carries its code, so that any worker can run it."""

    name: str
    summary: str
    origin: str
    path: Path
    code: bytes
    module: str = ""
    """Set where the file belongs to an installed package."""
    variable: str = ""
    in_all: bool = False
    shortcut: bool = False
    is_family: bool = False
    argument: str = ""
    problem: str = ""
    """Why it cannot run, as far as reading it shows."""
    helpers: tuple[Module, ...] = ()
    """Its author's other modules that it imports. Only `select` fills this, and `libraries`."""
    libraries: tuple[str, ...] = ()
    pickled: bytes = b""
    """A `Method` object from a notebook or script. It goes to workers, and is never stored."""

    @property
    def own_module(self) -> Module:
        # Saved scikit-learn models name this module, so the rule must never change.
        name = self.module or f"harness_plugin_{self.path.stem.replace('.', '_')}"
        return Module(name, self.path, self.code)

    @property
    def code_digest(self) -> str:
        """Of its code and its helpers' code, without comments."""
        return digest({m.name: code_digest(m.code) for m in (self.own_module, *self.helpers)})


live_plugins: dict[str, Plugin] = {}
"""The `Method` objects that this process was given, by name."""
type Methods = "str | Method | Sequence[str | Method]"


def find_plugins() -> list[Plugin]:
    """Those that ship with the harness, those in ./methods, and those of other packages."""
    built_in = [plugin for path in _files(shipped("methods")) for plugin in _read(path, BUILT_IN)]
    shipped_files = {(plugin.path.name, plugin.code) for plugin in built_in}
    local = [
        plugin
        for path in _files(Path.cwd() / "methods")
        for plugin in _read(path, "local")
        if (path.name, plugin.code) not in shipped_files
    ]
    return [*built_in, *local, *_from_packages(), *live_plugins.values()]


def select(methods: Methods) -> list[Plugin]:
    """The plugins for names, with commas between or in a list, and for `Method` objects."""
    given = methods if isinstance(methods, Sequence) and not isinstance(methods, str) else [methods]
    wanted = [name.strip() for each in given for name in name_of(each).split(",")]
    plugins = find_plugins()
    chosen = []
    for name in filter(None, wanted):
        members = [plugin.name for plugin in plugins if plugin.in_all] if name == "all" else [name]
        chosen += [_one(member, plugins) for member in members]
    if not chosen:
        raise InputError("Name a method, or 'all'. `harness list methods` shows them.")
    return list({plugin.name: plugin for plugin in chosen}.values())


def name_of(method: "str | Method") -> str:
    if isinstance(method, str):
        return method
    from harness.plugin.live import register  # Listing methods needs none of this.

    return register(method)


def _one(name: str, plugins: list[Plugin]) -> Plugin:
    family, colon, argument = name.partition(":")
    matches = [p for p in plugins if p.name == family and p.is_family == bool(colon)]
    if len(matches) > 1:
        raise InputError(clash(matches))
    if not matches or (colon and not argument):
        raise unknown("method", name, ["all", *(listed_name(plugin) for plugin in plugins)])
    plugin = replace(matches[0], name=name, argument=argument)
    try:
        helpers, libraries = follow_imports(plugin.own_module, is_loose=not plugin.module)
    except OSError as error:
        return replace(plugin, problem=f"cannot read {error.filename}: {error.strerror}")
    return replace(plugin, helpers=tuple(helpers), libraries=tuple(sorted(libraries)))


def listed_name(plugin: Plugin) -> str:
    return f"{plugin.name}:NAME" if plugin.is_family else plugin.name


def clash(plugins: Sequence[Plugin]) -> str:
    places = " and ".join("a Method object" if p.pickled else str(p.path) for p in plugins)
    return f"Two plugins are named '{plugins[0].name}': {places}. Rename one."


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!_.]*.py") if path.is_file())


def _from_packages() -> Iterator[Plugin]:
    for point in metadata.entry_points(group=ENTRY_POINTS):
        origin = point.dist.name if point.dist else point.module
        if module := find_module(point.module):
            for plugin in _read(module.path, origin, point.name):
                yield replace(plugin, module=point.module)
        else:
            problem = f"the module {point.module} is not installed"
            yield Plugin(point.name, "", origin, Path(point.module), b"", problem=problem)


def _read(path: Path, origin: str, name: str = "") -> list[Plugin]:
    file = Plugin(name or path.stem.replace("_", "-").lower(), "", origin, path, b"")
    try:
        file = replace(file, code=path.read_bytes())
        tree = ast.parse(file.code, path.name)
        summary = (ast.get_docstring(tree) or "").partition("\n")[0]
        plugins = [
            replace(
                file,
                name=declared.get("name", file.name),
                summary=declared.get("summary", summary),
                variable=variable,
                shortcut=bool(declared.get("shortcut")),
                is_family=kind == "Family",
                in_all=origin == BUILT_IN and kind == "Method" and not declared.get("on_request"),
            )
            for variable, kind, declared in _declarations(tree)
        ]
    except (SyntaxError, ValueError, OSError, RecursionError) as error:
        return [replace(file, problem=f"{type(error).__name__}: {error}")]
    if bad := [p.name for p in plugins if not NAME.fullmatch(p.name) or p.name == "all"]:
        return [replace(file, problem=f"'{bad[0]}' is no name: use a-z, 0-9 and hyphens")]
    return plugins or [replace(file, problem=_NO_METHOD)]


def _declarations(tree: ast.Module) -> Iterator[tuple[str, str, dict[str, Any]]]:
    for statement in tree.body:
        match statement:
            case (
                ast.Assign(targets=[ast.Name(variable)], value=ast.Call() as call)
                | ast.AnnAssign(target=ast.Name(variable), value=ast.Call() as call)
            ):
                kind = ast.unparse(call.func).rpartition(".")[2]
                if kind in ("Method", "Family"):
                    yield variable, kind, _literals(call)


def _literals(call: ast.Call) -> dict[str, Any]:
    literals = {}
    for keyword in call.keywords:
        if keyword.arg in ("name", "summary", "on_request", "shortcut"):
            if not isinstance(keyword.value, ast.Constant):
                raise ValueError(f"line {keyword.lineno}: `{keyword.arg}` must be a literal")
            if keyword.arg in ("name", "summary") and not isinstance(keyword.value.value, str):
                raise ValueError(f"line {keyword.lineno}: `{keyword.arg}` must be text")
            literals[keyword.arg] = keyword.value.value
    return literals
