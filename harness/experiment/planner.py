"""From experiments to plans. Bad input is refused here, before any training."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from harness.common.errors import InputError, MethodError
from harness.common.threads import cpu_count
from harness.data.download import get_all
from harness.data.regions import WHOLE, Region, choose_region, require_masks
from harness.data.split import LabelledDataset, Split, label_dataset
from harness.execution.pool import Hardware, LocalPool
from harness.execution.task_runner import Deadline, TaskRunner
from harness.experiment.cache_keys import plugin_key
from harness.experiment.experiment import Experiment
from harness.experiment.external_sets import ExternalSet, external_set
from harness.experiment.overrides import applicable, overridden_space, require_known
from harness.experiment.stage_budget import require_resolution
from harness.experiment.tasks.describe import Describe, MethodDescription
from harness.experiment.training_plan import TrainingPlan
from harness.plugin import Weights
from harness.plugin.discovery import Plugin
from harness.plugin.space import Fixed
from harness.protocols.protocol import SplitRequest
from harness.storage.digests import digest
from harness.storage.versions import source_digest


def describe(plugin: Plugin, tasks: TaskRunner) -> MethodDescription:
    if plugin.problem:
        raise MethodError(f"{plugin.path.name} cannot be used: {plugin.problem}")
    ours = source_digest("plugin/*.py", "*/stage.py", "heads/*.py", "experiment/tasks/describe.py")
    key = digest(plugin_key(plugin), str(plugin.path), plugin.variable, tasks.backend, ours)
    try:
        return tasks.run(Describe(plugin, key)).value
    except MethodError as error:
        if "No module named 'tensorflow" not in str(error):
            raise
        remedy = "Install cxr-harness with its 'tensorflow' extra"
        raise MethodError(f"{error}. {remedy}.", error.trace) from None


def describe_all(
    plugins: Sequence[Plugin], backend: str, timeout: float | None = None
) -> dict[str, MethodDescription | MethodError]:
    """Each plugin file is imported in a process of its own, several at once."""
    methods: dict[str, MethodDescription | MethodError] = {}

    def describe_file(path: Path) -> None:
        with closing(LocalPool(["cpu"])) as pool:
            for plugin in (plugin for plugin in plugins if plugin.path == path):
                try:
                    tasks = TaskRunner(pool, str(path), backend, Deadline(timeout))
                    methods[plugin.name] = describe(plugin, tasks)
                except MethodError as error:
                    methods[plugin.name] = error

    with ThreadPoolExecutor(min(cpu_count(), 8)) as threads:
        list(threads.map(describe_file, dict.fromkeys(plugin.path for plugin in plugins)))
    return methods


def split_for(
    data: LabelledDataset, experiment: Experiment, method: MethodDescription | None
) -> Split:
    paper, combinations = (method.paper, method.combinations) if method else (None, 1)
    if experiment.rules.follows_paper and paper is None:
        raise InputError(f"No paper, so no '{experiment.protocol}' protocol: {experiment.method}.")
    request = SplitRequest(
        experiment.seed, experiment.folds, experiment.rules.steps(paper), combinations
    )
    return experiment.rules.split(data, request)


class Planner:
    """Plans the experiments of one run, which differ only in their method and seed."""

    def __init__(
        self,
        asked: Sequence[Experiment],
        plugins: Sequence[Plugin],
        timeout: float | None,
        say: Callable[[str], None],
        chooses_folds: bool = False,
        in_suite: bool = False,
    ) -> None:
        """With `chooses_folds`, the data decides between one split and cross-validation."""
        run, self._plugins = asked[0], {plugin.name: plugin for plugin in plugins}
        names = (run.dataset, *run.external)
        dataset, *self._others = get_all(names, run.data_dir, run.skip_unreadable, run.choices, say)
        self._separate_ids, self._in_suite = run.separate_ids, in_suite
        self.data, self._locate = (
            label_dataset(dataset, run.classes, say, run.only),
            cache(_located),
        )
        self._region, self.default_folds = choose_region(self.data, run.region), self._folds(asked)
        only = tuple(self.data.classes) if len(self.data.rows) < len(dataset.samples) else ()
        folds = self.default_folds if chooses_folds else run.folds
        asked = [replace(each, only=each.only and only, folds=folds) for each in asked]
        if run.classes and self.data.has_default_classes():
            asked = [replace(each, classes=None) for each in asked]
        seeds = {each.seed: each for each in asked if not run.rules.follows_paper}
        self.shared_splits = {
            seed: split_for(self.data, each, None) for seed, each in seeds.items()
        }
        self._external = {seed: self._external_sets(s) for seed, s in self.shared_splits.items()}

        self._described = describe_all(plugins, run.backend, timeout)
        methods = {n: m for n, m in self._described.items() if isinstance(m, MethodDescription)}
        if len(methods) == len(plugins):
            require_known(list(methods.values()), run.settings)
            require_resolution(methods, run)
        left_out = sorted(n for n, m in methods.items() if run.rules.follows_paper and not m.paper)
        message = f"No paper, so no '{run.protocol}' protocol: {', '.join(left_out)}."
        if len(left_out) == len(plugins):
            raise InputError(message)
        if left_out:
            say(message)
        self.experiments = [
            _narrowed(e, methods.get(e.method)) for e in asked if e.method not in left_out
        ]

    def plan(self, experiment: Experiment, hardware: Hardware) -> TrainingPlan:
        """Raises MethodError if this method cannot start."""
        if isinstance(method := self._described[experiment.method], MethodError):
            raise method
        for stage in method.stages:
            overridden_space(stage, experiment.overrides)  # Refuses a bad `--set` value.
        stages = method.stages if self.data.dataset.card.pretrained else []
        found = {stage.name: self._locate(stage.weights) for stage in stages if stage.weights}
        weights = {name: path for name, path in found.items() if isinstance(path, Path)}
        if len(weights) < len(found):
            raise MethodError(" ".join(str(found[name]) for name in found if name not in weights))
        split = self.shared_splits.get(experiment.seed) or self._own_split(experiment, method)
        external = self._external.get(experiment.seed) or self._external_sets(split)
        plugin = self._plugins[experiment.method]
        region = Region() if method.reads_attributes else self._region
        subject = self.subject(experiment)
        return TrainingPlan(
            experiment, plugin, method, split, hardware, weights, external, region, subject
        )

    def subject(self, experiment: Experiment) -> str:
        """A row's name in the news of a run, whose data sets and seeds are fitted side by side."""
        data = f" on {self.data.dataset.name}" if self._in_suite else ""
        seed = f" seed {experiment.seed}" if experiment.seed else ""
        return f"{experiment.label}{data}{seed}"

    def _folds(self, asked: Sequence[Experiment]) -> int:
        """The protocol's default, unless too few groups fill those folds."""
        run = asked[0]
        if (folds := run.rules.default_folds(self.data) if run.may_default_to_folds else 1) > 1:
            try:
                for seed in {each.seed for each in asked}:
                    run.rules.split(self.data, SplitRequest(seed, folds))
            except InputError:
                return 1
        return folds

    def _own_split(self, experiment: Experiment, method: MethodDescription) -> Split:
        try:
            return split_for(self.data, experiment, method)
        except Exception as error:  # A paper's steps are the plugin's, and can fail in any way.
            if isinstance(error, InputError) and len(self._plugins) == 1:
                raise
            raise MethodError(f"its paper's steps cannot split this data: {error}") from None

    def _external_sets(self, split: Split) -> list[ExternalSet]:
        sets = [external_set(other, split, self._separate_ids) for other in self._others]
        for each in sets:
            require_masks(each.data, self._region)
        return sets


def _narrowed(experiment: Experiment, method: MethodDescription | None) -> Experiment:
    """Without the options that make no difference to this method, so that it has one identity."""
    stages = method.stages if method else []
    repeats = experiment.rules.steps(method.paper if method else None).repeats
    searches = any(not isinstance(d, Fixed) for stage in stages for d in stage.space.values())
    return replace(
        experiment,
        published=experiment.published and (searches or any(each.published for each in repeats)),
        settings=applicable(experiment, method),
        region=WHOLE if method and method.reads_attributes else experiment.region,
        backend=next((stage.backend for stage in stages if stage.backend), ""),
    )


def _located(weights: Weights) -> Path | MethodError:
    try:
        return weights.locate()
    except MethodError as error:
        return error
