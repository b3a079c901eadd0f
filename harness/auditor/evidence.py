"""What our own runs say of a method: its procedure, shortcuts and transfer."""

from collections.abc import Iterator, Sequence

import numpy as np

from harness.auditor.runs import Runs
from harness.auditor.step import Step
from harness.common.errors import counted
from harness.protocols import PAPER, PAPER_GROUPED, STRICT
from harness.reported.claims import OVERALL
from harness.results.lookup import with_other_seeds
from harness.results.rows import Row
from harness.scoring.paired import paired_difference, unpaired_difference
from harness.scoring.predictions import Predictions
from harness.scoring.scores import score
from harness.views.differences import describe_difference
from harness.views.tables import describe_data
from harness.views.text import measured, percent, points


def procedure(runs: Runs, already_said: Sequence[str]) -> Step:
    step, claim = Step("Procedure"), runs.claim
    if data := runs.data:
        kinds = ["synthetic"] if data.synthetic else []
        if not data.pretrained:
            kinds.append("no pretrained weights")
        notes = [note for note in data.notes if not any(note in said for said in already_said)]
        opening = f"Our runs are on {', '.join([runs.data_name, *kinds])}; scores are in percent."
        step.findings.append(" ".join([opening, *notes]))
    if claim:
        step.findings.append(f"Reported: accuracy {claim.accuracy_text} on {describe_data(claim)}.")
    protocols = {PAPER: runs.paper, PAPER_GROUPED: runs.grouped, STRICT: runs.strict}
    is_wanted = {PAPER: bool(claim), PAPER_GROUPED: bool(claim), STRICT: not runs.beside_controls}
    for protocol, row in protocols.items():
        if row:
            step.findings.append(f"{protocol.name} ({_kind(runs, row)}): {_outcome(row)}")
        elif is_wanted[protocol]:
            step.commands.append(runs.command([runs.method], protocol, runs.paper or runs.strict))
    step.findings += _differences(runs)
    if accuracies := [
        f"{percent(row.scores.overall['accuracy'])} under {protocol.name}"
        for protocol, row in protocols.items()
        if row
    ]:
        said = [f"On {runs.data_name}, our accuracy is {', '.join(accuracies)}."]
        if claim:
            said.insert(0, f"The paper reports {claim.accuracy_text}.")
        if claim and runs.paper:
            said += other_accuracy(runs.paper, claim.accuracy)
        if claim and any(runs.departures(row) for row in protocols.values() if row):
            said.append("Runs are adapted, so a shortfall is no evidence against the paper.")
        step.gist.append(" ".join(said))
    if runs.paper and (leaked := sum(runs.paper.leak_counts().values())):
        step.gist[-1] += (
            f" Under its own protocol, {leaked:,} of {runs.paper.scores.overall.support:,} test "
            "images had a copy or their patient in training."
        )
    if runs.paper and any(runs.paper.leak_counts().values()):
        step.questions.append("What is the accuracy when patients are split before anything else?")
    return step


def shortcuts(runs: Runs, baselines: Sequence[str]) -> Step:
    question = "What does a model score that sees only each image's border, or an 8x8 thumbnail?"
    step, strict = Step("Shortcuts", questions=[question]), runs.beside_controls
    found = {row.label: row for row in runs.results.table_of(strict).scored} if strict else {}
    scores = []
    for name in baselines:
        if strict and (baseline := found.get(name)):
            pairs = with_other_seeds(runs.results, (strict, baseline))
            margin = paired_difference([(a.predictions, b.predictions) for a, b in pairs])
            scores.append(baseline.scores.overall["balanced_accuracy"])
            where = f" on {other}" if (other := runs.other_data(strict)) else ""
            step.findings.append(
                f"{name} alone has a balanced accuracy of {percent(scores[-1])}{where}. "
                f"The margin over it is {describe_difference(margin)}."
            )
    if scores:
        step.gist.append(step.findings[scores.index(max(scores))])
    lacking = [name for name in baselines if name not in found]
    if runs.strict and lacking:
        step.commands.append(runs.command(lacking, STRICT, runs.strict))
    elif lacking and not scores:
        step.commands.append(runs.command([runs.method, *lacking], STRICT, None))
    return step


def transfer(runs: Runs, suggested: Sequence[str]) -> Step:
    step = Step("Transfer", questions=["How does the model do on images from other hospitals?"])
    row = runs.with_external
    if row is None or (pooled := row.pooled_external) is None:
        external = suggested or ["YOUR_OTHER_SET"]
        step.commands.append(runs.command([runs.method], STRICT, runs.strict, external))
        return step
    trained = f", after training on {other}" if (other := runs.other_data(row)) else ""
    for record in row.result.external:
        dropped = {
            "that the model has seen": record.duplicates_dropped,
            "of known patients": record.patients_dropped,
        }
        left_out = " and ".join(f"{counted(n, 'image')} {kind}" for kind, n in dropped.items() if n)
        step.findings.append(
            f"Recall on {record.name}{trained}{f', without {left_out}' if left_out else ''}: "
            f"{'; '.join(_recalls(row.external[record.name]))}."
        )
    step.findings.append(
        f"Mean recall over their classes: {measured(pooled.overall, 'balanced_accuracy')}; "
        f"always giving one of those answers scores {percent(pooled.chance_recall)}."
    )
    names = ", ".join(each.name for each in row.result.external)
    step.gist.append(f"On {names}{trained}: m{step.findings[-1][1:]}")
    return step


def other_accuracy(row: Row, reported: float | None) -> Iterator[str]:
    """A shortfall may come only from what the paper calls accuracy."""
    overall = row.scores.overall
    if reported and reported > overall.intervals["accuracy"][1] and len(row.scores.classes) > 2:
        yield (
            "Some papers average each class's accuracy against the rest, which gives a higher "
            f"figure. Ours is then {percent(overall['mean_class_accuracy'])}%."
        )


def _kind(runs: Runs, row: Row) -> str:
    departures = runs.departures(row)
    kind = f"adapted: {', '.join(departures)}" if departures else "re-run"
    kind = kind if runs.claim else f"{row.experiment.budget} budget"
    return "; ".join(filter(None, [kind, row.experiment.variant]))


def _outcome(row: Row) -> str:
    overall, leaks, covid = row.scores.overall, row.leak_counts(), row.covid_leaks()
    balanced = percent(overall["balanced_accuracy"])
    scores = f"accuracy {measured(overall, 'accuracy')}, balanced {balanced}."
    if not any(leaks.values()):
        return f"{scores} None of {overall.support:,} test images leaked."
    of_covid = f"; for COVID-19, {covid[0]:,} of {covid[1]:,}" if covid else ""
    return (
        f"{scores} Of {overall.support:,} test images, {leaks['copy']:,} had a copy in training "
        f"and {leaks['patient']:,} more their patient{of_covid}."
    )


def _differences(runs: Runs) -> Iterator[str]:
    figure = runs.claim.figure(OVERALL, "accuracy") if runs.claim else None
    if figure and runs.paper:
        ours = runs.paper.scores.overall
        bounds = [figure.fraction - bound for bound in reversed(ours.intervals["accuracy"])]
        caveat = " The run is adapted, so a shortfall is no evidence against the paper."
        gap = points(figure.fraction - ours["accuracy"], bounds)
        yield f"Reported less paper: {gap}.{caveat if runs.departures(runs.paper) else ''}"
        yield from other_accuracy(runs.paper, figure.fraction)
    for words, first, second, metric in (
        (
            "Paper less paper-grouped, which is what the leak adds",
            runs.paper,
            runs.grouped,
            "accuracy",
        ),
        ("Paper-grouped less strict, balanced", runs.grouped, runs.strict, "balanced_accuracy"),
    ):
        if first and second:
            found = unpaired_difference(first.predictions, second.predictions, metric)
            caveat = "" if first.result.budget == second.result.budget else ", at unequal budgets"
            gap = points(found.value, found.interval)
            yield f"{words}: {gap}{caveat}, between these fitted models."


def _recalls(predictions: Predictions) -> Iterator[str]:
    """For each class, and each source within it."""
    pairs = zip(predictions.labels.tolist(), predictions.sources.tolist(), strict=True)
    for label, source in sorted(set(pairs)):
        part = predictions.where((predictions.labels == label) & (predictions.sources == source))
        name, commonest = part.classes[label], np.bincount(part.predicted).argmax()
        recall = measured(score(part).per_class[name], "recall")
        called = f", mostly called {part.classes[commonest]}" if commonest != label else ""
        yield f"{recall} of {len(part):,} {f'{name} {source}'.strip()}{called}"
