"""What a run is about to do."""

from collections import defaultdict
from collections.abc import Sequence

from harness.common.errors import counted
from harness.experiment.external_sets import SEPARATE_IDS
from harness.experiment.tasks.describe import StageDescription
from harness.experiment.training_plan import TrainingPlan
from harness.protocols.strict import FEWEST_TEST_GROUPS
from harness.results.records import Data
from harness.results.tables import title
from harness.scoring.paired import USUAL_FOLDS
from harness.views.controls import region_notes
from harness.views.text import Grid, duration


def describe_plans(
    plans: Sequence[TrainingPlan], pending: Sequence[TrainingPlan], seconds: float, workers: int
) -> str:
    """The time comes first. Seeds that have the same work to do share a table."""
    blocks = [_estimate(pending, seconds, workers)] if pending else []
    tables = defaultdict[object, dict[int, list[TrainingPlan]]](dict)
    for plan in plans:
        each = plan.experiment
        design = (each.dataset, each.classes, each.only, each.protocol, each.folds, each.counts())
        tables[design].setdefault(each.seed, []).append(plan)
    for by_seed in tables.values():
        alike = defaultdict[tuple[tuple[str, ...], ...], list[int]](list)
        for seed, own in by_seed.items():
            stored = "none: the result is stored"
            rows = (
                (p.experiment.label, _size(p), _work(p) if p in pending else stored) for p in own
            )
            alike[tuple(rows)].append(seed)
        for lines, seeds in alike.items():
            blocks.append(_grid(by_seed[seeds[0]], lines, seeds[1:]).as_text())
    return "\n\n".join(blocks) + "\n"


def _estimate(pending: Sequence[TrainingPlan], seconds: float, workers: int) -> str:
    sharing = f", with {workers} fits side by side" if workers > 1 else ""
    sentence = f"Estimated time: about {duration(float(f'{seconds:.2g}'))}{sharing}."
    if any(
        plan.experiment.folds == plan.experiment.rules.default_folds(plan.split.data) > 1
        for plan in pending
    ):
        sentence += (
            f" One split would test under {FEWEST_TEST_GROUPS} patients of the rarest class, so "
            f"{USUAL_FOLDS} folds test every image; --folds 1 gives one split."
        )
    return sentence


def _grid(
    plans: Sequence[TrainingPlan], rows: Sequence[Sequence[str]], other_seeds: Sequence[int]
) -> Grid:
    one = plans[0]
    intro = f"On {' and '.join(sorted(set(one.hardware.names)))}, in {one.precision}."
    if not one.experiment.rules.follows_paper:
        parts = ", ".join(f"{len(r):,} {part}" for part, r in one.split.folds[0].parts().items())
        intro = f"Images{' in the first fold' if one.split.folds[1:] else ''}: {parts}. {intro}"
    heading = f"Plan: {title(one.experiment, Data.of(one.split.data))}"
    if other_seeds:
        heading += f", and again with --seed {','.join(map(str, other_seeds))}"
    notes = [one.split.data.grouping, *one.split.notes, *region_notes(p.region for p in plans)]
    if any(each.patients_dropped for each in one.external) and not one.experiment.separate_ids:
        notes.append(f"External images of training patients are left out. {SEPARATE_IDS}")
    return Grid(heading, ["Method", "Input", "Work"], rows, intro, notes, [0, 1, 2])


def _size(plan: TrainingPlan) -> str:
    if plan.method.reads_attributes:
        return "attributes"
    budget = plan.experiment.counts()
    cannot = f" (it cannot take {budget.resolution})" if budget.is_missed_by(plan.size) else ""
    return f"{plan.size} px{cannot}"


def _work(plan: TrainingPlan) -> str:
    work, folds = "; ".join(_stage_work(plan, s) for s in plan.method.stages), len(plan.split.folds)
    return f"{work} (in each of {folds} folds)" if folds > 1 else work


def _stage_work(plan: TrainingPlan, stage: StageDescription) -> str:
    given = plan.budget(stage)
    if stage.in_epochs:
        fit = f"{counted(given.epochs, 'epoch')} of {given.images_per_epoch:,} images"
        in_full = counted(given.trial_epochs, "epoch")
        trials = f"{given.trials} trials of {in_full}"
        if given.finalists:
            small = f"{counted(given.screening_epochs, 'epoch')} at {plan.trial_size(stage)} px"
            trials = f"{given.trials} trials of {small}, {given.finalists} finalists of {in_full}"
        work = f"{trials}, then {fit}" if given.trials else fit
    else:
        work = f"{given.trials} trials" if given.trials else "one fit"
    return f"{stage.name}: {work}" if len(plan.method.stages) > 1 else work
