"""A paper's claim, our figure and the reasons for the gap, in words that need no other page."""

from collections.abc import Iterator
from dataclasses import dataclass

from harness.auditor.evidence import other_accuracy
from harness.auditor.printing import Audit
from harness.auditor.runs import Runs
from harness.auditor.wording import listed
from harness.reported.claims import Claim
from harness.results.rows import Row
from harness.scoring.paired import unpaired_difference
from harness.views.controls import controls_sentence
from harness.views.text import percent


@dataclass(frozen=True)
class Account:
    title: str
    claim: str
    ours: list[str]
    reasons: list[str]
    audit: Audit


def account(title: str, runs: Runs, audit: Audit) -> Account:
    arithmetic = (
        "We also checked whether the figures in each row of the paper's tables can come from one "
        f"set of right and wrong answers. {audit.opening[0]}"
    )
    if any(verdict.verdict == "impossible" for verdict in audit.verdicts):
        arithmetic += " A slip in typing or averaging can cause that."
    reasons = [*_gap(runs), *_leak(runs), *_shortcut(runs), arithmetic]
    return Account(title, _claim(runs.claim), list(_ours(runs)), reasons, audit)


def _claim(claim: Claim | None) -> str:
    if claim is None or not claim.accuracy_text:
        return "The paper gives no accuracy for this method."
    classes = f" in telling apart {listed(list(claim.supports))}" if claim.supports else ""
    return f"The paper reports an accuracy of {claim.accuracy_text}{classes} ({claim.model})."


def _ours(runs: Runs) -> Iterator[str]:
    ways = {
        "Following the paper's own steps": runs.paper,
        "With those steps, but no picture or known patient in training and testing": runs.grouped,
        "On the split that all methods share, which keeps known patients apart": runs.strict,
    }
    for words, row in ways.items():
        if row:
            overall = row.scores.overall
            low, high = map(percent, overall.intervals["accuracy"])
            yield (
                f"{words}, our accuracy on {runs.data_name} is {percent(overall['accuracy'])}% "
                f"(95% interval {low} to {high})."
            )
    if row := runs.with_external:
        assert row.pooled_external
        chance = row.pooled_external.chance_recall
        trained = f", after training on {other}" if (other := runs.other_data(row)) else ""
        yield (
            f"On images from other sources ({listed(list(row.external_scores))}){trained}, "
            "it recognises "
            f"{percent(row.pooled_external.overall['balanced_accuracy'])}% of each class on "
            f"average, where always giving one answer scores {percent(chance)}%."
        )
    if not runs.rows:
        yield "We have not run it."


def _gap(runs: Runs) -> Iterator[str]:
    row, reported = runs.paper or runs.strict, runs.claim.accuracy if runs.claim else None
    if row is None or reported is None:
        return
    low, high = row.scores.overall.intervals["accuracy"]
    gap = 100 * (reported - row.scores.overall["accuracy"])
    if low <= reported <= high:
        yield "The reported figure lies within our interval, so the gap could be luck."
    else:
        side = "above" if gap > 0 else "below"
        yield f"The reported figure is {abs(gap):.1f} points {side} ours."
        yield from other_accuracy(row, reported)
    if differences := _differences(runs, row):
        fair = ", so a shortfall is no evidence against the paper" if reported > high else ""
        yield f"Our run differs from the paper's in {listed(differences)}{fair}."
    if runs.paper is None:
        yield "We have not followed the paper's own split, so what that adds is unknown."


def _differences(runs: Runs, row: Row) -> list[str]:
    plainly = {
        "other data": "its images",
        "other classes": "its classes",
        f"{row.experiment.budget} budget": (
            f"the amount of training (our {row.experiment.budget} budget, at "
            f"{row.result.resolution} px)"
        ),
    }
    return list(dict.fromkeys(plainly.get(each, "its settings") for each in runs.departures(row)))


def _leak(runs: Runs) -> Iterator[str]:
    if (paper := runs.paper) is None:
        return
    leaked, tested = sum(paper.leak_counts().values()), paper.scores.overall.support
    sentence = (
        f"Under the paper's steps, {leaked:,} of {tested:,} test images had a copy, or another "
        "image of the same patient, in training."
        if leaked
        else "Under the paper's steps, we found no test image or patient in training."
    )
    if leaked and runs.grouped:
        found = unpaired_difference(paper.predictions, runs.grouped.predictions, "accuracy")
        low, high = (100 * each for each in found.interval)
        sentence += (
            f" Accuracy is {abs(100 * found.value):.1f} points "
            f"{'higher' if found.value > 0 else 'lower'} with that leak than without it"
            f"{', which could be luck' if low <= 0 <= high else ''} (95% interval {low:+.1f} to "
            f"{high:+.1f})."
        )
    yield " ".join([sentence, *(note for note in paper.result.data.notes if "patient" in note)])


def _shortcut(runs: Runs) -> Iterator[str]:
    if row := runs.beside_controls:
        sentence = controls_sentence(runs.results.table_of(row).standings, row.chance, True)
        where = f" on {other}" if (other := runs.other_data(row)) else ""
        yield f"A control shows how far one gets{where} without looking at the disease. {sentence}"
