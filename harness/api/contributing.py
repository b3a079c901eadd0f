"""Starting a plugin, and testing it against the contract."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from harness.engine.describing import describe
from harness.engine.pool import LocalPool
from harness.engine.process import Call
from harness.errors import InputError, MethodError, unknown
from harness.folders import PACKAGE
from harness.registry import NAME, find_plugins, select

TEMPLATES = {"torch": "torch_network", "keras": "keras_network", "sklearn": "sklearn_estimator"}


@dataclass(frozen=True)
class Finding:
    method: str
    rule: str
    problem: str
    """Empty where the rule holds."""


def new_method(name: str, template: str = "torch") -> Path:
    """Write methods/NAME.py in the current folder."""
    if template not in TEMPLATES:
        raise unknown("template", template, TEMPLATES)
    own = name.replace("_", "-")
    if not NAME.fullmatch(own) or own == "all":
        raise InputError(f"'{name}' cannot name a method. Use a-z, 0-9 and hyphens.")
    path = Path("methods") / f"{name}.py"
    for taken in (*(p.path for p in find_plugins() if p.name == own), *[path] * path.exists()):
        raise InputError(f"'{name}' exists already, in {taken}. Choose another name.")
    path.parent.mkdir(exist_ok=True)
    path.write_bytes((PACKAGE / "templates" / f"{TEMPLATES[template]}.py").read_bytes())
    return path


def check_method(method: str | Sequence[str]) -> list[Finding]:
    """Fit each method on a few generated images, on the CPU and without pretrained weights."""
    findings = []
    with closing(LocalPool(["cpu"])) as pool:
        for plugin in select(method):
            rule, owner = "imports, and declares a method", str(plugin.path)
            try:
                describe(plugin, pool)
                findings.append(Finding(plugin.name, rule, ""))
                rule = "runs without crashing"
                checked = pool.call(Call(owner, "checking.check", (plugin,)))
                findings += [Finding(plugin.name, *each) for each in checked]
            except MethodError as error:
                findings.append(Finding(plugin.name, rule, str(error)))
    return findings
