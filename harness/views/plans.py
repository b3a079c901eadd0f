"""What a run is about to do."""

from collections.abc import Sequence

from harness.common.errors import counted
from harness.experiment.external_sets import SEPARATE_IDS
from harness.experiment.tasks.describe import StageDescription
from harness.experiment.training_plan import TrainingPlan
from harness.results.records import Data
from harness.results.tables import title
from harness.views.text import Grid


def describe_plans(plans: Sequence[TrainingPlan], pending: Sequence[TrainingPlan]) -> str:
    blocks = []
    for seed, one in {plan.experiment.seed: plan for plan in plans}.items():
        rows = [
            [
                plan.experiment.label,
                _size(plan),
                _work(plan) if plan in pending else "none: the result is stored",
            ]
            for plan in plans
            if plan.experiment.seed == seed
        ]
        intro = f"On {' and '.join(sorted(set(one.hardware.names)))}, in {one.precision}."
        if not one.experiment.rules.follows_paper:
            parts = one.split.folds[0].parts().items()
            intro = f"Images: {', '.join(f'{len(r):,} {part}' for part, r in parts)}. {intro}"
        heading = f"Plan: {title(one.experiment, Data.of(one.split.data))}"
        notes = [one.split.data.grouping]
        if any(each.patients_dropped for each in one.external) and not one.experiment.separate_ids:
            notes.append(f"External images of training patients are left out. {SEPARATE_IDS}")
        blocks.append(
            Grid(heading, ["Method", "Input", "Work"], rows, intro, notes, [0, 1, 2]).as_text()
        )
    return "\n\n".join(blocks) + "\n"


def _size(plan: TrainingPlan) -> str:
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
        work = f"{given.trials} trials of {given.trial_epochs}, then {fit}" if given.trials else fit
    else:
        work = f"{given.trials} trials" if given.trials else "one fit"
    return f"{stage.name}: {work}" if len(plan.method.stages) > 1 else work
