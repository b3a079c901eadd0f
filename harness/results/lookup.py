"""Picking the stored result that a name means."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from msgspec.structs import replace as replace_fields

from harness.common.class_names import meaning
from harness.common.errors import InputError, bullet_list, unknown
from harness.data.cards import card_names
from harness.data.listing import MANIFEST
from harness.data.regions import WHOLE
from harness.experiment.budgets import BUDGETS, COUNTS
from harness.experiment.experiment import as_option, listed
from harness.plugin.space import Value
from harness.protocols import PROTOCOLS
from harness.results.history import on_one_data_set
from harness.results.origins import as_typed
from harness.results.rows import Row
from harness.results.tables import Results, Table, read_results


@dataclass(frozen=True)
class Which:
    """Some fields of an `Experiment`, to pick among a method's results."""

    dataset: str | Path | None = None
    protocol: str | None = None
    budget: str | None = None
    classes: int | None = None
    seed: int | None = None
    folds: int | None = None
    published: bool = False
    settings: Mapping[str, Value] = field(default_factory=dict)
    region: str | None = None
    only: str | Sequence[str] | None = None

    def matches(self, row: Row) -> bool:
        experiment, named = row.experiment, ("protocol", "budget", "seed", "folds", "region")
        values = experiment.overrides | {name: getattr(row.result.budget, name) for name in COUNTS}
        return (
            all(getattr(self, name) in (None, getattr(experiment, name)) for name in named)
            and self.classes in (None, len(row.result.data.classes))
            and {*map(meaning, listed(self.only))}
            in (set(), {*map(meaning, row.result.data.classes)})
            and (experiment.published or not self.published)
            and all(values.get(name) == value for name, value in self.settings.items())
            and self._is_on_its_data(row)
        )

    @property
    def options(self) -> str:
        given = {n: v for n, v in asdict(self).items() if v is not None and v is not False}
        return shlex.join(word for name, value in given.items() for word in as_option(name, value))

    def _is_on_its_data(self, row: Row) -> bool:
        """A card's name or a path means that very set. Any other name means all that have it."""
        if self.dataset is None:
            return True
        is_named, places = str(self.dataset) == row.result.data.name, row.stored.places
        if isinstance(self.dataset, str) and self.dataset in card_names():
            return is_named
        path = Path(self.dataset).expanduser().resolve()
        if (path.parent if path.name.lower() == MANIFEST else path) in places:
            return True
        is_elsewhere = path.exists() and any(place.exists() for place in places)
        return not is_elsewhere and (is_named or str(self.dataset) == row.experiment.dataset)


def look_up(method: str, which: Which | None, out: str | Path) -> tuple[Row, Table]:
    results = read_results(Path(out))
    row = find_row(results, method, which or Which())
    return row, results.table_of(row)


def rows_of(results: Results, method: str, which: Which) -> list[Row]:
    """All that match, the one that answers first."""
    rows = [row for table in results.tables for row in table.members]
    rows = [r for r in rows if method in (r.experiment.method, r.label) and not r.result.error]
    rows = sorted(filter(which.matches, rows), key=lambda row: row.stored.recency, reverse=True)
    newest = next((row for row in rows if not row.stored.shipped), None)

    def is_on_earlier_data(row: Row) -> bool:
        return newest is not None and row.result.data.fingerprint != newest.result.data.fingerprint

    return sorted(
        rows, key=lambda r: (r.stored.shipped, is_on_earlier_data(r), _distance(r, method, which))
    )


def find_row(
    results: Results, method: str, which: Which, is_wanted: Callable[[Row], bool] = bool
) -> Row:
    """The newest result of the plainest experiment, by preference among those that are wanted."""
    if not (rows := rows_of(results, method, which)):
        raise _none_found(results, method, which)
    require_one_data_set(rows, method)
    best = rows[0]
    rows = [row for row in rows if row.stored.shipped == best.stored.shipped]
    rows = [row for row in rows if row.result.data.fingerprint == best.result.data.fingerprint]
    rows = list(filter(is_wanted, rows)) or rows
    nearest = _distance(rows[0], method, which)
    rivals = {r.experiment.identity: r for r in rows if _distance(r, method, which) == nearest}
    if len(rivals) > 1:
        choices = _choices(results, list(rivals.values()))
        raise InputError(f"'{method}' has several results. Choose one:{bullet_list(choices)}")
    return rows[0]


def find_pair(results: Results, methods: tuple[str, str], which: Which) -> tuple[Row, Row]:
    """Two methods' results on one split. As in a run, an option holds for those that have it."""
    counts = {name: value for name, value in which.settings.items() if name in COUNTS}
    has_it = [bool(rows_of(results, method, which)) for method in methods]
    plain = replace(which, published=False, settings=counts, region=None) if any(has_it) else which
    (one, other), (for_one, for_other) = methods, (which if has else plain for has in has_it)
    others = rows_of(results, other, for_other)
    their_tables = {results.table_of(row) for row in others}
    first = find_row(results, one, for_one, lambda row: results.table_of(row) in their_tables)
    if not others:
        raise _none_found(results, other, for_other)

    def is_alike(row: Row) -> bool:
        ours, theirs = first.result, row.result
        return ours.split == theirs.split != "" and ours.budget.name == theirs.budget.name

    table = results.table_of(first)
    beside = [row for row in others if row in table.members] or list(filter(is_alike, others))
    if not beside:
        plainly = replace_fields(first.experiment, method=others[0].experiment.method)
        command = replace_fields(plainly, settings=plainly.changed_counts, external=()).command
        raise InputError(f"'{other}' has no result on {table.title}. To make one: {command}")
    narrowed = replace(results, tables=[replace(results.table_of(r), members=[r]) for r in beside])
    return first, find_row(narrowed, other, for_other)


def with_other_seeds(results: Results, pair: tuple[Row, Row]) -> list[tuple[Row, Row]]:
    """The pair, and the same two experiments under each other seed that both have."""

    def by_seed(row: Row) -> dict[int, Row]:
        return series.runs[row.label] if (series := results.table_of(row).series) else {}

    first, second = map(by_seed, pair)
    both = ((first[seed], second[seed]) for seed in sorted(first.keys() & second.keys()))
    return [(a, b) for a, b in both if a.result.split == b.result.split] or [pair]


def require_one_data_set(rows: Sequence[Row], method: str) -> None:
    distinct: list[Row] = []
    for row in (row for row in rows if row.stored.shipped == rows[0].stored.shipped):
        if not any(on_one_data_set(row.stored, each.stored) for each in distinct):
            distinct.append(row)
    if len(distinct) > 1:
        names, choices = [row.result.data.name for row in distinct], []
        for row, name in zip(distinct, names, strict=True):
            origin = row.result.origins[0]
            is_enough = names.count(name) == 1 and (origin.card or name not in card_names())
            picks = name if is_enough else as_typed(origin.resolved(row.stored.out))
            choices.append(f"--dataset {shlex.quote(picks)}  ({row.result.data.images:,} images)")
        listed = bullet_list(sorted(choices))
        raise InputError(f"'{method}' has results on several data sets. Choose one:{listed}")


def _distance(row: Row, method: str, which: Which) -> tuple[int, ...]:
    """How far a row is from the plain run, in the ways that were left open."""
    experiment = row.experiment
    has_more_settings = bool(experiment.overrides.keys() - which.settings.keys())
    is_variant = has_more_settings or experiment.published != which.published
    return (
        row.label != method and experiment.region != (which.region or WHOLE),
        row.label != method and (is_variant or experiment.backend not in ("", "torch")),
        list(PROTOCOLS).index(experiment.protocol),
        -list(BUDGETS).index(experiment.budget),
        bool(experiment.changed_counts.keys() - which.settings.keys()),
        which.classes is None and experiment.classes is not None,
        bool(experiment.only),
        experiment.folds != row.result.default_folds,
        experiment.folds > 1,
        experiment.seed > 0,
    )


def _choices(results: Results, rows: Sequence[Row]) -> list[str]:
    """For each row, the options that set it apart from the others."""

    def fields(row: Row) -> dict[str, Any]:
        names = ("seed", "folds", "published", "settings", "region")
        own = {name: getattr(row.experiment, name) for name in names}
        return own | {"classes": len(row.result.data.classes), "only": row.experiment.only or None}

    choices = []
    for row in rows:
        apart = {n: v for n, v in fields(row).items() if any(fields(r)[n] != v for r in rows)}
        picks = Which(**apart).options
        if row.experiment.backend not in ("", "torch"):
            picks = f"the name {shlex.quote(row.label)} {picks}".strip()
        choices.append(f"{picks}  ({row.label}: {results.table_of(row).title})")
    return sorted(choices)


def _none_found(results: Results, method: str, which: Which) -> InputError:
    known = {row.label for table in results.tables for row in table.members}
    if known and not any(label.partition(" (")[0] == method for label in known):
        return InputError(f"{unknown('result', method, known)} `harness run` makes one.")
    matching = f" matches {which.options}" if which.options else ""
    own = [row for row in rows_of(results, method, Which()) if not row.stored.shipped]
    others = [f"{row.label}: {results.table_of(row).title}" for row in own]
    return InputError(
        f"No result of '{method}' in {results.out / 'results'}{matching}. `harness run` makes one."
        + (f" It has these:{bullet_list(others)}" if others else "")
    )
