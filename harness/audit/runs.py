"""What our own runs say about a method: its procedure, shortcuts and transfer."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from harness.reported import OVERALL, Claim
from harness.results.boards import Board, Results
from harness.results.finding import Which, rows_of
from harness.results.rows import Row
from harness.scoring.paired import ALPHA, paired_difference, unpaired_difference
from harness.scoring.scores import score
from harness.views.leaderboard import closest_claim, describe_data
from harness.views.text import p_value, percent, points, with_interval


@dataclass
class Step:
    title: str
    findings: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    """The runs that the step lacks."""
    questions: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Advice:
    """What the commands for missing runs name; the cards and plugins declare all of it."""

    dataset: str
    baselines: Sequence[str]
    external: Sequence[str]


class Runs:
    """A method's results on one data set, at one budget where that can be had."""

    def __init__(
        self, results: Results, method: str, claims: Sequence[Claim], which: Which, advice: Advice
    ) -> None:
        self.results, self.method, self.advice = results, method, advice
        rows = rows_of(results, method, which)
        papers_own = {claim.dataset for claim in claims if claim.method == method}
        rows.sort(
            key=lambda row: (row.stored.published, row.result.table.data.name not in papers_own)
        )
        self.dataset = rows[0].result.dataset if rows else str(which.dataset or advice.dataset)
        self.rows = [row for row in rows if _data(row) == _data(rows[0])]
        classes = len(rows[0].result.table.data.classes) if rows else which.classes or 0
        name = rows[0].result.table.data.name if rows else self.dataset
        self.claim = closest_claim(claims, method, name, classes)
        self.paper = self._under("paper", None)
        self.grouped = self._under("paper-grouped", self.paper)
        self.strict = self._under("strict", self.paper)

    def procedure(self) -> Step:
        step, claim = Step("Procedure"), self.claim
        if claim:
            step.findings.append(
                f"Reported: accuracy {claim.accuracy_text} on {describe_data(claim)}."
            )
        for protocol, row in (
            ("paper", self.paper),
            ("paper-grouped", self.grouped),
            ("strict", self.strict),
        ):
            if row:
                step.findings.append(self._describe(protocol, row))
            elif claim or protocol == "strict":
                step.commands.append(
                    self._command(self.method, protocol, self.paper or self.strict)
                )
        if claim and self.paper and (figure := claim.figure(OVERALL, "accuracy")):
            reported, ours = (
                float(figure.value) / (100 if figure.is_percent else 1),
                self.paper.scores.overall,
            )
            bounds = [reported - bound for bound in reversed(ours.intervals["accuracy"])]
            caveat = (
                ""
                if self._is_rerun(self.paper)
                else " The run is adapted, so a shortfall is no evidence against the paper."
            )
            step.findings.append(
                f"Reported less paper: {points(reported - ours['accuracy'], bounds)}.{caveat}"
            )
        pairs = (
            (
                "Paper less paper-grouped, which is what the leak adds",
                self.paper,
                self.grouped,
                "accuracy",
            ),
            (
                "Paper-grouped less strict, in balanced accuracy",
                self.grouped,
                self.strict,
                "balanced_accuracy",
            ),
        )
        for words, first, second, metric in pairs:
            if first and second:
                found = unpaired_difference(first.predictions, second.predictions, metric)
                alike = first.result.table.budget == second.result.table.budget
                step.findings.append(
                    f"{words}: {points(found.value, found.interval)}{'' if alike else ', at unequal budgets'}."
                )
        if self.paper and any(self.paper.leak_counts().values()):
            step.questions.append(
                "What is the accuracy when patients are split before any augmentation or balancing?"
            )
        return step

    def shortcuts(self) -> Step:
        step, strict = Step("Shortcuts"), self.strict
        found = {row.result.label: row for row in self._board(strict).scored} if strict else {}
        for name in self.advice.baselines:
            if strict and (baseline := found.get(name)):
                margin = paired_difference(strict.predictions, baseline.predictions)
                assert margin.p_value is not None
                verdict = "told apart" if margin.p_value <= ALPHA else "not told apart"
                step.findings.append(
                    f"{name} alone has a balanced accuracy of {percent(baseline.scores.overall['balanced_accuracy'])}%. "
                    f"The margin over it is {points(margin.value, margin.interval)}, {p_value(margin.p_value)}: {verdict}."
                )
        if lacking := [name for name in self.advice.baselines if name not in found]:
            step.commands.append(
                self._command(",".join([self.method] * (not strict) + lacking), "strict", strict)
            )
        step.questions.append(
            "What does a model score that sees only the border of each image, or an 8x8 thumbnail?"
        )
        return step

    def transfer(self) -> Step:
        step = Step("Transfer", questions=["How does the model do on images from other hospitals?"])
        candidates = (self.strict, *self.rows)
        row = next((row for row in candidates if row and row.external), None)
        if row is None or row.pooled_external is None:
            if self.advice.external:
                step.commands.append(
                    f"{self._command(self.method, 'strict', self.strict)} --external {','.join(self.advice.external)}"
                )
            else:
                step.findings.append(
                    "No external set of this kind of image has a card. Pass your own to `harness run --external`."
                )
            return step
        for record in row.result.external:
            predictions, recalls = row.external[record.name], []
            for label, source in sorted(
                set(zip(predictions.labels.tolist(), predictions.sources.tolist(), strict=True))
            ):
                name = predictions.classes[label]
                part = predictions.where(
                    (predictions.labels == label) & (predictions.sources == source)
                )
                own, commonest = score(part).per_class[name], np.bincount(part.predicted).argmax()
                called = f", mostly called {part.classes[commonest]}" * bool(commonest != label)
                recalls.append(
                    f"{with_interval(own['recall'], own.intervals['recall'])} of {own.support:,} {f'{name} {source}'.strip()}{called}"
                )
            step.findings.append(
                f"Recall on {record.name}, after dropping {record.duplicates_dropped:,} duplicates: {'; '.join(recalls)}."
            )
        pooled = row.pooled_external
        present = sum(bool(each.support) for each in pooled.per_class.values())
        balanced = with_interval(
            pooled.overall["balanced_accuracy"], pooled.overall.intervals["balanced_accuracy"]
        )
        step.findings.append(
            f"Mean recall over their classes: {balanced}; always giving one answer scores {percent(1 / present)}."
        )
        return step

    def _under(self, protocol: str, like: Row | None) -> Row | None:
        rows = [row for row in self.rows if row.result.table.protocol == protocol]

        def likeness(row: Row) -> tuple[bool, ...]:
            if like is None:
                return (self._is_rerun(row),)
            return (
                row.result.table.budget == like.result.table.budget,
                row.result.variant == like.result.variant,
            )

        return max(rows, key=likeness, default=None)

    def _departures(self, row: Row) -> list[str]:
        table, claim = row.result.table, self.claim
        checks = {
            "other data": claim is not None and claim.dataset != table.data.name,
            "other classes": claim is not None and len(claim.supports) != len(table.data.classes),
            f"{table.budget.name} budget{' changed' * bool(table.budget.changes())}": table.budget.name
            != "paper"
            or bool(table.budget.changes()),
            "changed settings": "=" in row.result.variant,
        }
        return [words for words, departs in checks.items() if departs]

    def _is_rerun(self, row: Row) -> bool:
        return self.claim is not None and not self._departures(row)

    def _describe(self, protocol: str, row: Row) -> str:
        overall, leaks = row.scores.overall, row.leak_counts()
        kind = "re-run" if self._is_rerun(row) else f"adapted: {', '.join(self._departures(row))}"
        kind = kind if self.claim else f"{row.result.table.budget.name} budget"
        text = (
            f"{protocol} ({'; '.join(filter(None, [kind, row.result.variant]))}): accuracy "
            f"{with_interval(overall['accuracy'], overall.intervals['accuracy'])}, balanced {percent(overall['balanced_accuracy'])}."
        )
        if not any(leaks.values()):
            return f"{text} None of {overall.support:,} test images leaked."
        covid = row.covid_leaks()
        return (
            f"{text} Of {overall.support:,} test images, {leaks['copy']:,} had a copy in training and {leaks['patient']:,} more their patient"
            + (f"; for COVID-19, {covid[0]:,} of {covid[1]:,}." if covid else ".")
        )

    def _board(self, row: Row) -> Board:
        return next(
            board for board in self.results.boards if any(row is each for each in board.members)
        )

    def _command(self, methods: str, protocol: str, like: Row | None) -> str:
        words = ["harness", "run", "--method", methods, "--dataset", self.dataset]
        words += ["--protocol", protocol] * (protocol != "strict")
        shared = shlex.split(like.result.command) if like else []
        for option in ("--budget", "--classes", "--seed"):
            words += shared[shared.index(option) :][:2] if option in shared else []
        changes = like.result.table.budget.changes() if like else {}
        words += [word for name, count in changes.items() for word in ("--set", f"{name}={count}")]
        words += ["--published"] * ("--published" in shared and protocol != "strict")
        words += ["--out", str(self.results.out)] * (str(self.results.out) != ".")
        return shlex.join(words)


def _data(row: Row) -> tuple[object, ...]:
    table = row.result.table
    return (table.data.fingerprint, table.data.classes, table.seed)
