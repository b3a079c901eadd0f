"""Starting a plugin, and testing it against the contract."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from harness.common.errors import InputError, unknown
from harness.execution.pool import LocalPool
from harness.execution.process import keras_backend
from harness.execution.task_runner import TaskRunner
from harness.experiment.conformance import ConformanceCheck
from harness.plugin.discovery import NAME, Methods, find_plugins, select
from harness.storage.cache import in_use, scratch_cache
from harness.storage.folders import PACKAGE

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
    taken = next((plugin.path for plugin in find_plugins() if plugin.name == own), path)
    if taken.exists():
        raise InputError(f"'{name}' exists already, in {taken}. Choose another name.")
    path.parent.mkdir(exist_ok=True)
    path.write_bytes((PACKAGE / "templates" / f"{TEMPLATES[template]}.py").read_bytes())
    return path


def check_method(method: Methods) -> list[Finding]:
    """Fit each method on a few generated images, on the CPU and without pretrained weights."""
    findings, plugins = [], select(method)
    with in_use(), closing(LocalPool(["cpu"])) as pool:
        for plugin in plugins:
            with scratch_cache() as scratch:
                tasks = TaskRunner(pool, str(plugin.path), keras_backend(), cache=scratch)
                checked = ConformanceCheck(plugin, tasks).findings()
                findings += [Finding(plugin.name, *each) for each in checked]
    return findings
