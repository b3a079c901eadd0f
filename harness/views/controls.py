"""How much of the leader's score the controls also reach, in one sentence."""

from collections.abc import Iterable, Sequence

from harness.data.check import SHORTCUT_SHARE
from harness.data.regions import LUNGS, NO_LUNGS, Region
from harness.results.ranking import Standing
from harness.views.text import percent

_REGIONS = {
    Region(LUNGS, by_masks=True): "In rows marked lungs, all outside each lung mask is black.",
    Region(NO_LUNGS, by_masks=True): "In rows marked no-lungs, each lung mask is blacked out; the "
    "lungs' outline still shows.",
    Region(NO_LUNGS): "In rows marked no-lungs, one box is blacked out of every image, since not "
    "all have a lung mask.",
}


def region_notes(regions: Iterable[Region]) -> list[str]:
    present = set(regions)
    return [note for region, note in _REGIONS.items() if region in present]


def controls_sentence(standings: Sequence[Standing], chance: float, briefly: bool = False) -> str:
    """Only a control that cannot see the lungs shows a shortcut: a thumbnail may see disease.

    `briefly` speaks of that control alone.
    """
    controls = [each for each in standings if each.row.result.control]
    if not controls:
        return "No control was run, so how much of the leader's score needs the lungs is unknown."
    leader = next((each for each in standings if each.is_method), None)
    if leader and leader.score <= chance:
        return (
            f"{leader.row.label} is no better than chance, so the controls have nothing to explain."
        )
    best, margin = controls[0], (leader.score if leader else 1) - chance
    blind = next((each for each in controls if each.row.result.control == "blind"), None)

    def reach(control: Standing) -> str:
        share = max(control.score - chance, 0) / margin
        return "all" if share >= 1 else f"{share:.0%}"

    goal = "the leading method's margin over chance" if leader else "the way from chance to 100"
    against = f" against {percent(leader.score)} for {leader.row.label}" if leader else ""
    sentence = (
        f"The best control, {best.row.label}, reaches {reach(best)} of {goal} "
        f"({percent(best.score)}{against}; chance is {percent(chance)})"
    )
    if blind is None:
        return f"{sentence}, but it sees the lungs coarsely, and no control without them was run."
    if briefly:
        sentence = f"Without seeing the lungs, {blind.row.label} reaches {reach(blind)} of {goal}"
    elif blind is best:
        sentence += " without seeing the lungs"
    else:
        sentence += f", and {blind.row.label} reaches {reach(blind)} of it without seeing the lungs"
    if not beats_chance(blind):
        return f"{sentence}, which could be luck."
    is_large = blind.score - chance >= SHORTCUT_SHARE * margin
    return f"{sentence}, so this data has a shortcut." if is_large else f"{sentence}."


def beats_chance(standing: Standing) -> bool:
    """In any one experiment."""
    return any(
        standing.interval(number)[0] > next(iter(runs.values())).chance
        for number, runs in enumerate(standing.runs)
    )
