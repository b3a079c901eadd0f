"""Reading results of format 1, which kept their options only as the text of a command."""

import shlex
from pathlib import Path
from typing import Any

from harness.data.cards import card_names
from harness.experiment.overrides import parse_settings

_TRAINERS = {"search": 1, "torch": 1, "keras": 1, "scikit-learn": 1, "decoder": 1}


def migrate(old: dict[str, Any], out: Path) -> dict[str, Any]:
    """The fields of format 2."""
    table, words = old["table"], shlex.split(old["command"])

    def values(option: str) -> list[str]:
        return [words[place + 1] for place, word in enumerate(words[:-1]) if word == option]

    stages = [stage for fold in old.get("folds", []) for stage in fold["stages"]]
    backends = [stage["backend"] for stage in stages if stage.get("backend")]
    experiment = {
        "method": old["method"],
        "dataset": old["dataset"],
        "budget": table["budget"]["name"],
        **{name: table[name] for name in ("protocol", "folds", "seed")},
        **{
            name: int(n)
            for name in ("classes", "trial_batch")
            for n in values(f"--{name.replace('_', '-')}")
        },
        "precision": next(iter(values("--precision")), "auto"),
        "published": "published" in old["variant"].split(", "),
        "skip_unreadable": "--skip-unreadable" in words,
        "settings": parse_settings(values("--set")),
        "external": [name for names in values("--external") for name in names.split(",")],
        "backend": words[0].partition("KERAS_BACKEND=")[2] or next(iter(backends), ""),
    }
    shared = {name: table[name] for name in ("data", "budget", "split")}
    external = [
        each | {"origin": _origin(_typed_as(each["name"], experiment["external"]), out)}
        for each in old.get("external", [])
    ]
    added = {"origins": [_origin(old["dataset"], out)], "plugin": {"text": old["plugin"]}}
    return (
        old
        | shared
        | added
        | {"experiment": experiment, "trainers": _TRAINERS, "external": external}
    )


def _typed_as(name: str, typed: list[str]) -> str:
    """The command names only the external sets of the last run."""

    def names(path: Path) -> tuple[str, ...]:
        return (path.parent.name,) if path.stem.lower() == "manifest" else (path.name, path.stem)

    return next((each for each in typed if name in names(Path(each))), name)


def _origin(typed: str, out: Path) -> dict[str, str]:
    """A path was kept as typed, in a folder that was not recorded: most often --out itself."""
    if typed in card_names():
        return {"card": typed}
    path = Path(typed).expanduser()
    path = path.parent if path.name.lower() == "manifest.csv" else path
    return {"path": str(path.resolve() if path.exists() and not (out / path).exists() else path)}
