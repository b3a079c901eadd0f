"""Results on disk: a JSON record, and CSV files of predictions beside it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
from filelock import FileLock
from msgspec.structs import replace

from harness.results import format_1
from harness.results.records import FORMAT, Result
from harness.scoring.predictions import Predictions
from harness.storage.digests import bytes_digest, digest
from harness.storage.files import write_atomically
from harness.storage.folders import cache_dir

TEST = "test"


class DamagedError(Exception):
    """A stored result cannot be trusted; the message says why."""


@dataclass(frozen=True)
class Stored:
    result: Result
    path: Path
    contents: dict[str, bytes]
    """Each predictions file, by `TEST` or the name of an external set."""
    shipped: bool = False

    @cached_property
    def predictions(self) -> Predictions:
        return self.read(TEST)

    def read(self, name: str) -> Predictions:
        return Predictions.from_csv(self.contents[name].decode())


def slug(text: str) -> str:
    """Text as a safe file name. Where characters are lost, a digest keeps names apart."""
    safe = re.sub(r"[^a-z0-9_-]+", "_", text.lower())[:80]
    return text if safe == text and text else f"{safe.strip('_')}-{digest(text)[:6]}"


def table_key(result: Result) -> str:
    """Equal for results on the same images, classes, split and budget."""
    data, experiment = result.data, result.experiment
    shared = (experiment.protocol, experiment.folds, experiment.seed, result.budget, result.split)
    return digest(data.fingerprint, data.classes, data.pretrained, shared)


def result_path(out: Path, result: Result) -> Path:
    experiment = result.experiment
    words = [experiment.protocol, experiment.budget, f"{len(result.data.classes)}class"]
    if experiment.folds > 1:
        words.append(f"{experiment.folds}fold")
    if experiment.seed:
        words.append(f"seed{experiment.seed}")
    folder = out / "results" / slug(result.data.name) / "-".join([*words, table_key(result)[:8]])
    name = ".".join(slug(text) for text in (experiment.method, experiment.variant) if text)
    return folder / (f"{name}.failed.json" if result.error else f"{name}.json")


def predictions_path(record: Path, name: str) -> Path:
    return record.with_suffix(".csv" if name == TEST else f".on-{slug(name)}.csv")


def lock(out: Path) -> FileLock:
    """Held while writing to `out`, or reading all of it, so that runs can share it."""
    (cache_dir() / "locks").mkdir(parents=True, exist_ok=True)
    return FileLock(cache_dir() / "locks" / digest(str(out.resolve())))


def save(out: Path, result: Result, contents: Mapping[str, bytes]) -> Path:
    """A failure is kept beside any earlier success; a success replaces both."""
    path = result_path(out, result)
    files = {name: bytes_digest(content) for name, content in contents.items()}
    fields = msgspec.to_builtins(replace(result, files=files))
    fields["checksum"] = _checksum(fields)
    with lock(out):
        kept = {predictions_path(path, name): content for name, content in contents.items()}
        for file, content in kept.items():
            write_atomically(file, content)
        write_atomically(path, _format(fields))
        if not result.error:
            for file in set(path.parent.glob(f"{path.stem}.on-*.csv")) - set(kept):
                file.unlink()
            forget_failure(path)
    return path


def forget_failure(path: Path) -> None:
    path.with_suffix(".failed.json").unlink(missing_ok=True)


def load(path: Path, shipped: bool = False) -> Stored:
    try:
        fields = msgspec.json.decode(path.read_bytes(), type=dict)
        if fields.get("format") not in (1, FORMAT):
            raise DamagedError(
                f"its format, {fields.get('format')}, is not {FORMAT}: upgrade cxr-harness"
            )
        if fields.get("checksum") != _checksum(fields):
            raise DamagedError("the record was edited or damaged")
        result = msgspec.convert(
            format_1.migrate(fields) if fields["format"] == 1 else fields, Result
        )
        contents = {name: _read_lines(predictions_path(path, name)) for name in result.files}
    except msgspec.DecodeError:
        raise DamagedError("the record was edited or damaged") from None
    except OSError as error:
        raise DamagedError(f"{Path(error.filename).name}: {error.strerror}") from None
    for name, content in contents.items():
        if bytes_digest(content) != result.files[name]:
            raise DamagedError(f"{predictions_path(path, name).name} was edited or damaged")
    return Stored(result, path, contents, shipped)


def load_all(folder: Path, shipped: bool = False) -> tuple[list[Stored], dict[Path, str]]:
    """The results in `folder`, and why each damaged record cannot be used."""
    stored, damaged = [], {}
    for path in sorted(folder.glob("*/*/[!.]*.json")):
        try:
            stored.append(load(path, shipped))
        except DamagedError as reason:
            damaged[path] = str(reason)
    return stored, damaged


def _checksum(fields: Mapping[str, object]) -> str:
    return digest({name: value for name, value in fields.items() if name != "checksum"})


def _read_lines(path: Path) -> bytes:
    return path.read_bytes().replace(b"\r\n", b"\n")  # git may have changed the line ends.


def _format(fields: Mapping[str, object]) -> bytes:
    return msgspec.json.format(msgspec.json.encode(fields), indent=1) + b"\n"
