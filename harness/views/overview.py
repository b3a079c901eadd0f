"""What a reader wants to know first, in sentences that are computed from the results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from harness.common.errors import counted
from harness.results.ranking import Standing
from harness.results.series import Series, experiments_in
from harness.results.suites import SuiteResults, suites_in
from harness.results.tables import Results
from harness.views.controls import beats_chance, controls_sentence
from harness.views.differences import describe_lead
from harness.views.standings import suite_grids
from harness.views.tables import experiment_grids
from harness.views.text import Grid, in_words, percent

_MOST_EXPERIMENTS = 4
"""That one answer speaks of."""


class Answer(NamedTuple):
    question: str
    text: str


@dataclass(frozen=True)
class Overview:
    subject: str
    answers: list[Answer]
    grids: list[Grid]
    """The rankings that the answers rest on."""
    experiments: list[Series]
    """All of them, those of the subject first."""


def overview(results: Results) -> Overview:
    """Of the suite that ranks the folder's own rows, or else of its newest ranked experiment."""
    experiments, suites = experiments_in(results.own_tables), own_suites(results)
    grids = [grid for suite in suites for grid in suite_grids(suite)]
    ranked = [each for each in experiments if each.ranking]
    if suite := max((s for s in suites if s.standings), key=_finished, default=None):
        subject = f"the suite {suite.record.name}, at the {suite.record.budget} budget"
        standings, main = suite.standings, suite.experiments
        lead = _suite_lead(suite)
    elif newest := max(ranked, key=_precedence, default=None):
        subject, standings, main = newest.title, newest.ranking, [newest]
        lead = _lead(standings, f"with {_score(standings[0])}")
        grids.insert(0, experiment_grids(newest, [])[0])
    else:
        return Overview("", [], grids, experiments)
    shown = {table for each in main for table in each.tables}
    experiments.sort(key=lambda each: each.tables[0] not in shown)
    ranked.sort(key=experiments.index)
    answers = [
        Answer("Which method leads?", lead),
        Answer("Which cannot be told apart?", _told_apart(standings)),
        Answer("What survives another hospital?", _elsewhere(ranked)),
        Answer("How much do the controls explain?", _controls(main)),
    ]
    return Overview(subject, answers, grids, experiments)


def own_suites(results: Results) -> list[SuiteResults]:
    """A published suite is left out until the folder has a row in each of its tables."""
    own = set(results.own_tables)
    return [
        suite
        for suite in suites_in(results)
        if all(table in own for each in suite.experiments for table in each.tables)
    ]


def _finished(suite: SuiteResults) -> tuple[str, int]:
    return max(map(_precedence, suite.experiments))


def _precedence(experiment: Series) -> tuple[str, int]:
    """The newest; among results that did not record their time, the largest."""
    return max(table.shared.finished for table in experiment.tables), len(experiment.ranking)


def _lead(standings: Sequence[Standing], score: str) -> str:
    first, best = standings[0], _methods(standings)[:1]
    if first.is_method:
        return f"{first.row.label} scores highest, {score}."
    kind = "baseline" if first.row.result.baseline else "control"
    method = (
        f" The best method, {best[0].row.label}, scores {percent(best[0].score)}." if best else ""
    )
    return f"The {kind} {first.row.label} scores highest, {score}.{method}"


def _suite_lead(suite: SuiteResults) -> str:
    score = percent(suite.standings[0].score)
    lead = _lead(suite.standings, f"with {score} on a scale from chance, 0, to a perfect 100")
    winners = [
        f"{best.row.label} on {each.tables[0].data_name} ({_score(best)})"
        for each in suite.experiments[:_MOST_EXPERIMENTS]
        for best in _methods(each.ranking)[:1]
    ]
    return f"{lead} The best method is {in_words(winners)}." if winners else lead


def _told_apart(standings: Sequence[Standing]) -> str:
    if len(standings) == 1:
        return "There is only one row, so there is nothing to compare."
    behind = sum(not each.level_with_leader for each in standings)
    if 0 < behind < len(standings) - 1:
        rows = "row is" if behind == 1 else f"{behind} rows are"
        return describe_lead(
            standings, f"The other {rows} behind it by more than luck would explain."
        )
    return describe_lead(standings)


def _elsewhere(experiments: Sequence[Series]) -> str:
    sentences = [sentence for each in experiments for sentence in _transfers(each)]
    return " ".join(sentences[:_MOST_EXPERIMENTS]) or (
        "That has not been tested. A run with --protocol by-source or --external would test it."
    )


def _transfers(experiment: Series) -> Iterator[str]:
    table, standings = experiment.tables[0], _methods(experiment.ranking) or experiment.ranking
    if table.shared.experiment.rules.tests_sources:
        clear = sum(map(beats_chance, standings))
        yield (
            f"Tested at a hospital of {table.data_name} that training never saw, the mean AUC is "
            f"{_span([each.score for each in standings])}, where chance is 50%; {clear} of "
            f"{counted(len(standings), 'row')} {'is' if clear == 1 else 'are'} clearly above it."
        )
    rows = [each.row for each in standings if each.row.pooled_external]
    if scores := [row.pooled_external for row in rows if row.pooled_external]:
        names = list(dict.fromkeys(name for row in rows for name in row.external_scores))
        own = [row.scores.overall["balanced_accuracy"] for row in rows]
        yield (
            f"Balanced accuracy is {_span(own)} on {table.data_name}, and "
            f"{_span([each.overall['balanced_accuracy'] for each in scores])} for the same models "
            f"on {in_words(names)}, where always naming one of their classes scores "
            f"{percent(scores[0].chance_recall)}%."
        )


def _controls(experiments: Sequence[Series]) -> str:
    ranked = [each for each in experiments if each.ranking][:_MOST_EXPERIMENTS]
    return " ".join(
        (f"{each.tables[0].data_name}: " if len(experiments) > 1 else "")
        + controls_sentence(each.ranking, each.ranking[0].row.chance, len(experiments) > 1)
        for each in ranked
    )


def _methods(standings: Sequence[Standing]) -> list[Standing]:
    return [each for each in standings if each.is_method]


def _score(standing: Standing) -> str:
    is_auc = standing.row.experiment.rules.metric == "auc"
    return f"a {'mean AUC' if is_auc else 'balanced accuracy'} of {percent(standing.score)}%"


def _span(values: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys(map(percent, (min(values), max(values))))) + "%"
