"""The runs that an audit of a method rests on, and the commands for those that are missing."""

import shlex
from collections.abc import Sequence

from msgspec.structs import replace

from harness.data.regions import WHOLE
from harness.experiment.experiment import Experiment
from harness.protocols import PAPER, PAPER_GROUPED, STRICT
from harness.protocols.protocol import Protocol
from harness.reported.claims import Claim
from harness.results.lookup import Which, require_one_data_set, rows_of
from harness.results.rows import Row
from harness.results.tables import Results
from harness.views.tables import closest_claim


class Runs:
    """A method's results on one data set, by preference its paper's, and at one budget."""

    def __init__(
        self, results: Results, method: str, claims: Sequence[Claim], which: Which, dataset: str
    ) -> None:
        """`dataset` is the one to suggest if there are no results."""
        self.results, self.method = results, method
        rows = rows_of(results, method, which)
        if which.dataset:
            require_one_data_set(rows, method)
        papers = {claim.dataset for claim in claims if claim.method == method}
        re_run = {_data(row) for row in rows if row.experiment.rules is PAPER}

        def distance(row: Row) -> tuple[bool, ...]:
            is_other_task = row.experiment.rules.tests_sources or bool(row.experiment.only)
            is_other_data = row.result.data.name not in papers
            return row.stored.shipped, _data(row) not in re_run, is_other_data, is_other_task

        rows.sort(key=distance)
        self.rows = [row for row in rows if _data(row) == _data(rows[0])]
        self.data = rows[0].result.data if rows else None
        self.data_name = results.table_of(rows[0]).data_name if rows else dataset
        self.dataset = rows[0].experiment.dataset if rows else dataset
        classes = len(self.data.classes) if self.data else which.classes or 0
        self.claim = closest_claim(claims, method, self.dataset, classes)
        self.paper = self._under(PAPER, None)
        self.grouped = self._under(PAPER_GROUPED, self.paper)
        self.strict = self._under(STRICT, self.paper)
        self._elsewhere = [
            row
            for row in rows
            if row not in self.rows
            and row.stored.shipped == rows[0].stored.shipped
            and row.experiment.rules is STRICT
            and row.experiment.region == WHOLE
        ]

    @property
    def with_external(self) -> Row | None:
        """On this data if there is one, and else on any other."""
        rows = (self.strict, *self.rows, *self._elsewhere)
        return next((row for row in rows if row and row.result.external), None)

    @property
    def beside_controls(self) -> Row | None:
        """The strict run on this data if there is one, and else on any other."""
        return self.strict or max(
            self._elsewhere, key=lambda row: row is self.with_external, default=None
        )

    def other_data(self, row: Row) -> str:
        """The name of a row's data, unless it is the data of the audit."""
        if row in self.rows:
            return ""
        name, classes = self.results.table_of(row).data_name, row.result.data.classes
        is_relabelled = self.data and name == self.data_name and classes != self.data.classes
        return f"{name} with {len(classes)} classes" if is_relabelled else name

    def departures(self, row: Row) -> list[str]:
        """What keeps a run from being a re-run of its paper."""
        experiment, data, claim = row.experiment, row.result.data, self.claim
        checks = {
            "other data": claim is None or claim.dataset != data.name,
            "other classes": claim is None or len(claim.supports) != len(data.classes),
            f"{experiment.budget} budget": experiment.budget != "paper",
            "changed counts": bool(experiment.changed_counts),
            f"region {experiment.region}": experiment.region != WHOLE,
            "changed settings": bool(experiment.overrides),
        }
        return [words for words, departs in checks.items() if departs]

    def command(
        self,
        methods: Sequence[str],
        protocol: Protocol,
        like: Row | None,
        external: Sequence[str] = (),
    ) -> str:
        """A run on the same data with the same budget as `like`."""
        data_dir = self.rows[0].experiment.data_dir if self.rows else None
        plain = Experiment(method="", dataset=self.dataset, data_dir=data_dir)
        model = like.experiment if like else plain
        command = replace(
            model,
            region=WHOLE,
            method=",".join(methods),
            protocol=protocol.name,
            folds=model.folds if protocol.takes_folds else 1,
            settings=model.changed_counts,
            external=tuple(external),
        ).as_command(
            states_folds=bool(like and model.may_default_to_folds and protocol.takes_folds)
        )
        out = str(self.results.out)
        return command if out == "." else f"{command} --out {shlex.quote(out)}"

    def _under(self, protocol: Protocol, like: Row | None) -> Row | None:
        def likeness(row: Row) -> tuple[bool, ...]:
            if like is None:
                return (not self.departures(row),)
            same_variant = row.experiment.variant == like.experiment.variant
            return (row.result.budget == like.result.budget, same_variant)

        rows = (row for row in self.rows if row.experiment.rules is protocol)
        return max(rows, key=likeness, default=None)


def _data(row: Row) -> tuple[object, ...]:
    return (row.result.data.fingerprint, *row.result.data.classes, row.experiment.seed)
