"""The sentences that open an audit, written so that they can be pasted into a review."""

from collections import Counter
from collections.abc import Sequence

from scipy.special import bdtr

from harness.auditor.verdicts import WORST_FIRST, Mend, Verdict
from harness.auditor.wording import ADD_COUNTS, listed
from harness.reported.claims import Claim
from harness.scoring.retraining import ALPHA
from harness.views.text import percent


def opening(
    claims: Sequence[Claim], verdicts: Sequence[Verdict], main: int, compare: bool
) -> list[str]:
    """The verdict; what lies behind that of row `main`; and what the test size allows."""
    claim, verdict = claims[main], verdicts[main]
    if verdict.verdict == "impossible":
        account = f"{_conflict(claim, verdict)} {_request(claim, verdict.mend)}"
    else:
        account = _fit(claim, verdict) if verdict.verdict == "possible" else verdict.reason
    if len(claims) > 1:
        account = f"For {claim.model}, {account[0].lower()}{account[1:]}"
    sized = " ".join(filter(None, [_interval(claim, verdict), _lead(claims) if compare else ""]))
    return list(filter(None, [_headline(verdicts), account, sized]))


def _headline(verdicts: Sequence[Verdict]) -> str:
    unchecked = list(dict.fromkeys(what for verdict in verdicts for what in verdict.unchecked))
    caveat = f" (left unchecked: {listed(unchecked, 12)})" if unchecked else ""
    tally, rows = Counter[str](verdict.verdict for verdict in verdicts), len(verdicts)
    if len(tally) > 1:
        each = [
            f"{tally[v]} {'is' if tally[v] == 1 else 'are'} {v}" for v in WORST_FIRST if tally[v]
        ]
        return f"Of the {rows} rows as printed, {listed(each)}{caveat}."
    (word,) = tally
    if rows > 1:
        return f"As printed, {'both' if rows == 2 else f'all {rows}'} rows are {word}{caveat}."
    if word == "undecided":
        return f"Whether these figures agree is undecided{caveat}."
    return f"As printed, these figures are {word} together{caveat}."


def _conflict(claim: Claim, verdict: Verdict) -> str:
    first, sizes = verdict.conflicts[0], ""
    if claim.sizes and not claim.is_mean:
        sizes = f" with classes of {listed([f'{size:,}' for size in claim.sizes])} test images"
    elif claim.total and not claim.is_mean:
        sizes = f" with {claim.total:,} test images"
    sizes += " in two classes" if claim.assumes_two_classes else ""
    working = f", since {first.working}" if first.working else ""
    verb = "do not agree" if len(first.named) > 1 else "does not agree"
    return f"The {listed(first.named)} {verb}{sizes}: {first.rule}{working}."


def _request(claim: Claim, mend: Mend | None) -> str:
    request = "could the authors kindly check whether this is a slip?"
    if claim.assumes_two_classes:
        request += " (If the study has more classes, add --classes.)"
    if mend is None:
        return request[0].upper() + request[1:]
    change, matrix = mend.changes[0], None if claim.matrix else mend.matrix
    if len(mend.changes) > 1:
        reach = f", by up to {_points(change.points)}" if change.points else ""
        nearest = f"the nearest matrix that we found, {matrix}," if matrix else "the nearest fit"
        moved = f"{nearest} moves {len(mend.changes)} figures{reach}"
        return f"We found no one change that mends this, and {moved}; {request}"
    notes = [change.working] if mend.matrix and change.working else []
    if change.points:
        notes.append(f"{_points(change.points)} {'higher' if change.points > 0 else 'lower'}")
    how = f" ({', '.join(notes)})" if notes else ""
    fitting = f", which fits the matrix {matrix}" if matrix else ""
    return (
        f"The smallest change that we found to mend this is {change.fitting} for the "
        f"{change.figure}{how}{fitting}; {request}"
    )


def _fit(claim: Claim, verdict: Verdict) -> str:
    condition = f", if {verdict.condition}" if verdict.condition else ""
    if verdict.matrix is None:
        return f"They fit a mean of runs or folds{condition}, so whole images were not counted."
    if not claim.images:
        return f"They agree with each other{condition}. To check them in full, {ADD_COUNTS}."
    right = sum(row[n] for n, row in enumerate(verdict.matrix))
    fits = "The printed matrix is" if claim.matrix else "One matrix that fits is"
    runs = f" over {claim.runs} runs" if claim.runs > 1 else ""
    return (
        f"{fits} {verdict.matrix} (rows are true {listed(verdict.classes)}), with {right:,} of "
        f"{sum(map(sum, verdict.matrix)):,} right{runs}{condition}. Consistent is not validated."
    )


def _points(change: float) -> str:
    return f"{abs(change):g} point{'' if abs(change) == 1 else 's'}"


def _interval(claim: Claim, verdict: Verdict) -> str:
    if not verdict.accuracy_interval:
        return ""
    low, high = map(percent, verdict.accuracy_interval)
    return (
        f"On {claim.images:,} independent test images, an accuracy of {percent(claim.accuracy)}% "
        f"has a 95% interval of {low} to {high}%."
    )


def _lead(claims: Sequence[Claim]) -> str:
    """By McNemar's exact test, at the most and the least that two models' mistakes can overlap."""
    scored = [(c.accuracy, c) for c in claims if c.accuracy is not None and c.is_rival]
    if len(scored) < 2:
        return ""
    (high, best), (low, second) = sorted(scored, key=lambda each: -each[0])[:2]
    if high == low:
        return f"{best.model} and {second.model} share the highest accuracy."
    lead = f"The lead of {best.model} over {second.model}, {_points(round(100 * (high - low), 2))},"
    if not best.images or not second.images:
        return f"{lead} cannot be judged without the size of the test set."
    if (best.images, best.dataset) != (second.images, second.dataset):
        return f"{lead} is not judged, since their test sets differ."
    fewer, more = (round((1 - accuracy) * best.images) for accuracy in (high, low))
    overlaps = (fewer, max(0, fewer + more - best.images))
    least_p, most_p = (2 * bdtr(fewer - n, fewer + more - 2 * n, 0.5) for n in overlaps)
    if fewer == more or least_p > ALPHA:
        return f"{lead} could be noise, whichever images they got wrong."
    if most_p > ALPHA:
        return f"{lead} could be noise; a paired test of their predictions would tell."
    return f"{lead} is more than the noise of one test set, though retraining may move it."
