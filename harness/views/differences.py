"""What a difference or a ranking shows, and what would settle it, in words."""

from collections.abc import Sequence

from harness.common.errors import counted
from harness.results.ranking import Standing
from harness.scoring.paired import USUAL_FOLDS, Difference
from harness.scoring.retraining import FEWEST_FITS, MOST_SEEDS
from harness.views.text import in_words, p_value, points


def describe_difference(found: Difference) -> str:
    assert found.p_value is not None
    return f"{points(found.value, found.interval)}, {p_value(found.p_value)}: {found.verdict}"


def what_would_settle(found: Difference) -> str:
    if found.is_settled:
        return ""
    remedy = _remedy(found.folds_to_settle, found.seeds_to_settle, found.seeds)
    if found.allows_for_training:
        return remedy
    return f"{_needs(found.folds_to_settle)} {remedy}"


def only_these_hospitals(names: Sequence[str]) -> str:
    return f"Between hospitals, this holds for {in_words(names)} only." if names else ""


def describe_lead(standings: Sequence[Standing], of_the_rest: str = "") -> str:
    """Who leads, and who cannot be told from it."""
    if len(standings) < 2:
        return ""
    (leader, *others), row = standings, standings[0].row
    gaps = [each.gap for each in others if each.gap]
    experiment, is_alone = row.experiment, len(leader.runs) == 1
    folds = (
        USUAL_FOLDS if is_alone and experiment.rules.takes_folds and experiment.folds == 1 else None
    )
    remedy = ""
    if (gap := others[0].gap) and others[0].level_with_leader:
        seeds = gap.seeds_to_settle(folds or 1)
        remedy = _remedy(folds, seeds, gap.seeds, "the gap between the first two")
    if not any(each.is_about_methods for each in gaps):
        once = all(each.fits == 1 for each in gaps)
        return (
            f"With {'one fit' if once else 'two fits'} each, this is the order of these fitted "
            f"models, and no method is shown to be better. {_needs(folds)} {remedy}"
        ).strip()
    level = [each.row.label for each in others if each.level_with_leader]
    if level:
        sentence = f"{row.label} scores highest, but cannot be told from {in_words(level)}."
    else:
        sentence = f"{row.label} leads every other row by more than luck would explain."
    hospitals = [
        name for runs in leader.runs for name in next(iter(runs.values())).scores.per_source
    ]
    return " ".join(filter(None, [sentence, of_the_rest, only_these_hospitals(hospitals), remedy]))


def _needs(folds: int | None) -> str:
    options = f"--folds {folds} or --seed 0,1,2" if folds else "--seed 0,1,2"
    return f"A claim about methods needs {FEWEST_FITS} or more fits of each, as from {options}."


def _remedy(
    folds: int | None, seeds: int | None, have: int, gap: str = "a gap of this size"
) -> str:
    if seeds is None:
        most = f"{folds} folds with {MOST_SEEDS} seeds" if folds else f"{MOST_SEEDS} seeds"
        return f"Even {most} might not settle {gap}: that needs more patients."
    if folds:
        return f"{folds} folds with {counted(seeds, 'seed')} would probably settle {gap}."
    return f"{counted(seeds - have, 'more seed')} would probably settle {gap}."
