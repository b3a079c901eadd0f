"""From names and options to plans."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from harness.data.download import get_data
from harness.data.split import Labelled, Split, label_dataset, make_split
from harness.engine.describing import describe
from harness.engine.external import external_set
from harness.engine.options import DataOptions, RunOptions
from harness.engine.papers import paper_split
from harness.engine.pins import require_known
from harness.engine.plan import Conditions, Plan, blank_result
from harness.engine.pool import Hardware, LocalPool
from harness.errors import InputError, MethodError
from harness.machine import cpu_count
from harness.plugin import Weights
from harness.registry import Plugin
from harness.results.records import Data, Result, Table
from harness.worker.requests import MethodSpec

Say = Callable[[str], None]


@dataclass
class Plans:
    ready: list[Plan] = field(default_factory=list)
    failed: list[tuple[Result, MethodError]] = field(default_factory=list)


def split_for(data: Labelled, options: DataOptions, seed: int, spec: MethodSpec | None) -> Split:
    if not options.is_papers_own:
        return make_split(data, options.protocol, options.folds, seed)
    if spec is None or spec.paper is None:
        raise InputError(
            f"--protocol {options.protocol} needs a method that declares a paper's protocol."
        )
    variants = spec.augmentation.variants if spec.augmentation else 1
    return paper_split(data, spec.paper, variants, options.protocol == "paper-grouped", seed)


def describe_all(
    plugins: Sequence[Plugin], timeout: float | None = None
) -> dict[str, MethodSpec | MethodError]:
    """Each plugin file is imported in a process of its own, several at once."""
    specs: dict[str, MethodSpec | MethodError] = {}

    def describe_file(path: Path) -> None:
        with closing(LocalPool(["cpu"])) as pool:
            for plugin in (plugin for plugin in plugins if plugin.path == path):
                try:
                    specs[plugin.name] = describe(plugin, pool, timeout)
                except MethodError as error:
                    specs[plugin.name] = error

    with ThreadPoolExecutor(min(cpu_count(), 8)) as threads:
        list(threads.map(describe_file, dict.fromkeys(plugin.path for plugin in plugins)))
    return specs


def make_plans(
    plugins: Sequence[Plugin], options: RunOptions, hardware: Hardware, say: Say
) -> Plans:
    precision = options.precision
    if precision == "auto":
        precision = "bfloat16" if hardware.bfloat16 else "float32"
    conditions = Conditions(
        options, options.counts(), precision, tuple(sorted(set(hardware.names)))
    )
    names = (options.dataset, *options.external)
    dataset, *others = (
        get_data(name, options.data_dir, options.skip_unreadable, say) for name in names
    )
    data = label_dataset(dataset, options.classes)
    if len({"test", *(other.name for other in others)}) <= len(others):
        raise InputError("--external sets need names that differ from each other and from 'test'.")
    shared = (
        {}
        if options.is_papers_own
        else {s: split_for(data, options, s, None) for s in options.seeds}
    )
    externals = {
        seed: [external_set(other, split) for other in others] for seed, split in shared.items()
    }

    specs = describe_all(plugins, options.timeout)
    described = [spec for spec in specs.values() if isinstance(spec, MethodSpec)]
    if len(described) == len(specs):
        require_known(described, options.settings)
    if options.is_papers_own:
        plugins = _with_papers(plugins, specs, options.protocol, say)

    plans, locate = Plans(), cache(_try_to_locate)
    for seed in options.seeds:
        table = _table(data, conditions, seed, shared[seed].fingerprint if shared else "")
        for plugin in plugins:
            spec = specs[plugin.name]
            if isinstance(spec, MethodError):
                plans.failed.append((blank_result(plugin, table, conditions), spec))
                continue
            split = shared.get(seed) or split_for(data, options, seed, spec)
            external = externals.get(seed) or [external_set(other, split) for other in others]
            wanted = [s for s in spec.stages if data.dataset.card.pretrained]
            located = {stage.name: locate(stage.weights) for stage in wanted if stage.weights}
            weights = {name: path for name, path in located.items() if isinstance(path, Path)}
            plan = Plan(plugin, spec, split, table, conditions, external, weights)
            for stage in spec.stages:
                plan.space(stage)  # A bad `--set` value is refused before any training.
            if errors := [str(e) for e in located.values() if isinstance(e, MethodError)]:
                plans.failed.append((plan.result, MethodError(" ".join(errors))))
            else:
                plans.ready.append(plan)
    return plans


def _try_to_locate(weights: Weights) -> Path | MethodError:
    try:
        return weights.locate()
    except MethodError as error:
        return error


def _with_papers(
    plugins: Sequence[Plugin], specs: dict[str, MethodSpec | MethodError], protocol: str, say: Say
) -> list[Plugin]:
    without = [n for n, spec in specs.items() if isinstance(spec, MethodSpec) and not spec.paper]
    message = f"No paper, so no '{protocol}' protocol: {', '.join(sorted(without))}."
    if len(without) == len(plugins):
        raise InputError(message)
    if without:
        say(message)
    return [plugin for plugin in plugins if plugin.name not in without]


def _table(data: Labelled, conditions: Conditions, seed: int, split: str) -> Table:
    dataset, options = data.dataset, conditions.options
    record = Data(
        name=dataset.name,
        title=dataset.card.title,
        fingerprint=dataset.fingerprint,
        images=len(data.rows),
        classes=data.classes,
        notes=data.notes(),
        skipped=dataset.skipped,
        synthetic=dataset.card.synthetic,
        pretrained=dataset.card.pretrained,
    )
    return Table(
        data=record,
        protocol=options.protocol,
        folds=options.folds,
        seed=seed,
        budget=conditions.budget,
        split=split,
    )
