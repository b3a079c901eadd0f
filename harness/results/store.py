"""Results on disk: a JSON record, and CSV files of predictions beside it."""

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
from filelock import BaseFileLock, FileLock
from msgspec.structs import replace

from harness.common.errors import InputError
from harness.experiment.budgets import BUDGETS
from harness.protocols import PROTOCOLS
from harness.results import format_1, format_2, format_3
from harness.results.records import FORMAT, Result
from harness.scoring.predictions import Predictions
from harness.storage.digests import bytes_digest, digest
from harness.storage.files import COMMITTED, finish_writing, write_together
from harness.storage.folders import cache_dir

TEST, VALIDATION = "test", "validation/"
"""No external set can have either name."""
_RECORD_START = re.compile(rb'\{\s*"format": *\d+,\s*"(experiment|method)"')
_PREDICTIONS_START = re.compile(rb"path,label,predicted,group,fold,source,leak,")
_TABLE_FOLDER = re.compile(r".+-\d+class.*-[0-9a-f]{8}")
_KEPT = re.compile(r"\.earlier-[0-9a-f]{8}(?=\.json$)")


class DamagedError(Exception):
    """A stored result cannot be trusted; the message says why."""


class LaterReleaseError(DamagedError):
    """A later release wrote it, so it must stay as it is."""


@dataclass(frozen=True, eq=False)
class Stored:
    result: Result
    path: Path
    contents: dict[str, bytes]
    """Each predictions file, by `TEST`, `VALIDATION` or the name of an external set."""
    shipped: bool = False

    @cached_property
    def predictions(self) -> Predictions:
        by_source = self.result.experiment.rules.tests_sources
        return dataclasses.replace(self.read(TEST), by_source=by_source)

    def read(self, name: str) -> Predictions:
        return Predictions.from_csv(self.contents[name].decode())

    @property
    def out(self) -> Path:
        return self.path.parents[3]

    @cached_property
    def places(self) -> frozenset[Path]:
        """Where its data lies."""
        return frozenset(origin.resolved(self.out) for origin in self.result.origins)

    @cached_property
    def recency(self) -> tuple[str, int]:
        """Higher for a later run. Among results of format 1, only their files' times tell."""
        return self.result.finished, 0 if self.result.finished else self.path.stat().st_mtime_ns

    @property
    def usual_path(self) -> Path:
        return result_path(self.out, self.result)

    @property
    def is_misplaced(self) -> bool:
        return self.path.with_name(_KEPT.sub("", self.path.name)) != self.usual_path


def slug(text: str) -> str:
    """Text as a safe file name. Where characters are lost, a digest keeps names apart."""
    safe = re.sub(r"[^a-z0-9_-]+", "_", text.lower())[:80]
    return text if safe == text and text else f"{safe.strip('_')}-{digest(text)[:6]}"


def table_key(result: Result) -> str:
    """Equal for results on the same images, classes, split and budget."""
    data, experiment = result.data, result.experiment
    budget = msgspec.structs.asdict(result.budget)
    if budget["trial_scale"] == 100:  # Folders that were named before this count keep their names.
        del budget["trial_scale"]
    in_order = msgspec.Raw(msgspec.json.encode(budget))
    shared = (experiment.protocol, experiment.folds, experiment.seed, in_order, result.split)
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
    own = {TEST: ".csv", VALIDATION: ".validation.csv"}
    return record.with_suffix(own.get(name) or f".on-{slug(name)}.csv")


def lock(out: Path) -> BaseFileLock:
    """Held while writing to `out` or reading from it, so that runs can share it."""
    (cache_dir() / "locks").mkdir(parents=True, exist_ok=True)
    return FileLock(cache_dir() / "locks" / digest(ascii(out.resolve())), is_singleton=True)


def save(out: Path, result: Result, contents: Mapping[str, bytes], keep: bool = False) -> Path:
    """Replace the result at its path whole, or not at all. A failure goes beside a success.

    With `keep`, the result that is replaced stays in the folder, under another name.
    """
    path, digests = result_path(out, result), {n: bytes_digest(c) for n, c in contents.items()}
    fields = msgspec.to_builtins(replace(result, files=digests))
    record = msgspec.json.encode(fields | {"checksum": _checksum(fields)})
    files: dict[str, bytes | None] = {}
    with lock(out):
        if old := existing(path):
            files |= dict.fromkeys(_files(path, b"", old.contents))
        if old and keep:
            kept = path.with_suffix(f".earlier-{bytes_digest(path.read_bytes())[:8]}.json")
            files |= _files(kept, path.read_bytes(), old.contents)
        if not result.error and _is_record(failure := path.with_suffix(".failed.json")):
            files[failure.name] = None
        new = _files(path, msgspec.json.format(record, indent=1) + b"\n", contents)
        for file in (path.with_name(name) for name in new if name not in files):
            if file.exists() and not (_is_record(path) or _starts(file, _PREDICTIONS_START)):
                raise InputError(
                    f"{file} is in the way, and the harness did not write it. Move it."
                )
        write_together(path.parent, files | new)
    return path


def existing(path: Path) -> Stored | None:
    """The result at `path`, unless it is absent or damaged. Hold the lock."""
    finish_writing(path.parent)
    try:
        return load(path)
    except LaterReleaseError as error:
        raise InputError(f"{path} cannot be replaced: {error}.") from None
    except DamagedError:
        return None


def load(path: Path, shipped: bool = False) -> Stored:
    try:
        fields = msgspec.json.decode(path.read_bytes(), type=dict)
        if isinstance(version := fields.get("format"), int) and version > FORMAT:
            raise LaterReleaseError(f"its format is {version}, not {FORMAT}: upgrade cxr-harness")
        if fields.get("checksum") != _checksum(fields):
            raise DamagedError("the record was edited or damaged")
        fields = format_1.migrate(fields, path.parents[3]) if version == 1 else fields
        fields = format_2.migrate(fields) if version in (1, 2) else fields
        fields = format_3.migrate(fields) if version in (1, 2, 3) else fields
        result = msgspec.convert(fields, Result)
        contents = {name: _read_lines(predictions_path(path, name)) for name in result.files}
    except msgspec.DecodeError:
        raise DamagedError("the record was edited or damaged") from None
    except OSError as error:
        raise DamagedError(f"{Path(error.filename).name}: {error.strerror}") from None
    if result.experiment.protocol not in PROTOCOLS or result.experiment.budget not in BUDGETS:
        raise LaterReleaseError("its protocol or budget is of a later release: upgrade cxr-harness")
    for name, content in contents.items():
        if bytes_digest(content) != result.files[name]:
            raise DamagedError(f"{predictions_path(path, name).name} was edited or damaged")
    return Stored(result, path, contents, shipped)


def load_all(
    folder: Path, shipped: bool = False, dataset: str = "*"
) -> tuple[list[Stored], dict[Path, str]]:
    """The results in `folder`, and why each damaged record cannot be used. Hold the lock."""
    stored, damaged = [], {}
    for committed in folder.glob(f"{dataset}/*/{COMMITTED}"):
        if _TABLE_FOLDER.fullmatch(committed.parent.name):
            finish_writing(committed.parent)
    for path in sorted(filter(_is_record, folder.glob(f"{dataset}/*/[!.]*.json"))):
        try:
            stored.append(load(path, shipped))
        except DamagedError as reason:
            damaged[path] = str(reason)
    return stored, damaged


def _files(record: Path, content: bytes, contents: Mapping[str, bytes]) -> dict[str, bytes]:
    """A result's files, by name."""
    predictions = {predictions_path(record, name).name: each for name, each in contents.items()}
    return predictions | {record.name: content}


def _is_record(path: Path) -> bool:
    """Whether the harness wrote it, though it may be damaged. Other files are the user's."""
    in_table = _TABLE_FOLDER.fullmatch(path.parent.name) is not None
    if in_table and _starts(path.with_suffix(".csv"), _PREDICTIONS_START):
        return True
    return _starts(path, _RECORD_START)


def _starts(path: Path, start: re.Pattern[bytes]) -> bool:
    try:
        with path.open("rb") as file:
            return start.match(file.read(100)) is not None
    except OSError:
        return False


def _checksum(fields: Mapping[str, object]) -> str:
    return digest({name: value for name, value in fields.items() if name != "checksum"})


def _read_lines(path: Path) -> bytes:
    return path.read_bytes().replace(b"\r\n", b"\n")  # git may have changed the line ends.
