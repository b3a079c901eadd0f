"""Suites: TOML files that declare a list of experiments, and the controls to run in each."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from harness.common.errors import InputError, unknown
from harness.data.cards import card_names
from harness.experiment.experiment import Experiment, listed
from harness.plugin.discovery import Methods
from harness.storage.folders import shipped

MAX_EXPERIMENTS = 100
OF_THE_SPLIT = ("dataset", "protocol", "classes", "only", "external")
"""Options that only a suite's experiments give, since each has its own."""
_OF_A_CONTROL = {"method", "region", "published", "settings"}
Options = dict[str, Any]


class Suite(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: str = ""
    title: str = ""
    method: str | list[str] = "all"
    controls: list[Options] = []
    experiments: list[Options]

    def runs(self, method: "Methods | None", given: Mapping[str, Any]) -> Iterator[list[Options]]:
        """For each experiment, the options of its methods' run, then of each control's."""
        if own := [name for name in OF_THE_SPLIT if given.get(name)]:
            raise InputError(f"--{own[0]} cannot go with --suite: each experiment has its own.")
        for experiment in self.experiments:
            settings = experiment.get("settings", {}) | dict(given.get("settings", {}))
            options = experiment | dict(given) | {"settings": settings}
            counts = Experiment.of("", "", settings=settings).changed_counts
            plain = options | {"region": "whole", "published": False, "settings": counts}
            yield [
                options | {"method": method or self.method},
                *(
                    plain | each | {"settings": counts | each.get("settings", {})}
                    for each in self.controls
                ),
            ]


def suite_names() -> list[str]:
    return sorted(path.stem for path in shipped("suites").glob("*.toml"))


def load_suite(name: str | Path) -> Suite:
    """A built-in one, or a file. Paths in a file start from its own folder."""
    path = shipped("suites") / f"{name}.toml" if name in suite_names() else Path(name).expanduser()
    if not path.is_file():
        is_name = not path.suffix and len(path.parts) == 1
        raise (
            unknown("suite", str(name), suite_names())
            if is_name
            else InputError(f"There is no suite at {path}.")
        )
    try:
        suite = msgspec.toml.decode(path.read_text("utf-8-sig"), type=Suite)
        _check(suite)
    except (msgspec.DecodeError, UnicodeDecodeError, InputError) as error:
        raise InputError(f"{path}: {str(error).rstrip('.')}.") from None
    experiments = [_with_paths(each, path.parent) for each in suite.experiments]
    return msgspec.structs.replace(suite, name=suite.name or path.stem, experiments=experiments)


def _check(suite: Suite) -> None:
    if not 1 <= len(suite.experiments) <= MAX_EXPERIMENTS:
        raise InputError(f"a suite has from 1 to {MAX_EXPERIMENTS} [[experiments]]")
    options = set(Experiment.__struct_fields__) - {"method", "backend"}
    sections = {
        "experiment": (suite.experiments, options, "dataset"),
        "control": (suite.controls, _OF_A_CONTROL, "method"),
    }
    for kind, (entries, known, needed) in sections.items():
        for number, entry in enumerate(entries, 1):
            for key in sorted(entry.keys() - known):
                raise InputError(f"{kind} {number}: {unknown('key', key, known)}")
            if not isinstance(entry.get(needed), str):
                raise InputError(f'{kind} {number} needs a line {needed} = "..."')
            checked: Options = {"method": "", "dataset": ""} | entry | {"seed": 0}
            try:
                if not Experiment.of(**checked).rules.is_ranked:
                    raise InputError("a paper's own protocol is never ranked")
            except InputError as error:
                raise InputError(f"{kind} {number}: {error}") from None


def _with_paths(options: Options, folder: Path) -> Options:
    def path(name: str) -> str:
        return re.sub(r"^(?=[^/]+$)", "./", str(folder / Path(name).expanduser()))

    def located(name: str) -> str:
        return name if name in card_names() else path(name)

    found: Options = {"dataset": located(options["dataset"])}
    found["external"] = [located(name) for name in listed(options.get("external"))]
    return options | found | {n: path(options[n]) for n in ("data_dir",) if n in options}
