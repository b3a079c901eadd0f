"""What each stage of a fold reads: images, or the features that fitted stages give."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from harness.data.split import Indices
from harness.execution.task_runner import Done, TaskRunner
from harness.experiment.records import StageRecord
from harness.experiment.saved_model import SavedModel
from harness.experiment.tasks.describe import StageDescription
from harness.experiment.tasks.fit import OUTPUTS
from harness.experiment.tasks.inputs import Features, Images, Inputs
from harness.experiment.tasks.predict import Fingerprint, WriteOutputs
from harness.experiment.training_plan import TrainingPlan
from harness.experiment.view import View
from harness.storage.digests import digest


@dataclass(frozen=True)
class StageInputs:
    plan: TrainingPlan
    tasks: TaskRunner
    saved: SavedModel
    records: Mapping[str, StageRecord]
    """Of the stages that are fitted so far, as `saved` is."""

    def images(self, view: View, rows: Indices, drawn: Indices | None = None) -> Images:
        file, method = view.file, self.plan.method
        augmented = None if drawn is None else (drawn.tolist(), method.augmentation)
        key = digest(file.parent.name, method.input_id, rows.tolist(), augmented)
        return Images(key, file, rows, drawn)

    def of(self, stage: StageDescription, images: Images) -> tuple[Inputs, str, float]:
        """What a stage reads, its key, and the seconds that upstream stages took to give it."""
        found = [self._features(upstream, images) for upstream in stage.upstream]
        key = digest(images.key, [checksum for _, checksum, _ in found])
        seconds = round(sum(seconds for _, _, seconds in found), 4)
        return tuple(features for features, _, _ in found) or images, key, seconds

    def outputs(self, stage: StageDescription, images: Images) -> Done[float]:
        """A stage's features, or the last one's probabilities, in OUTPUTS; and their seconds."""
        inputs, inputs_key, _ = self.of(stage, images)
        kind = (stage is self.plan.method.stages[-1], self.saved.plain)
        key = digest(self.records[stage.name].checksum, inputs_key, kind)
        return self.tasks.run(WriteOutputs(self.plan.plugin, key, self.saved, stage.name, inputs))

    def _features(self, stage: StageDescription, images: Images) -> tuple[Features, str, float]:
        is_own = images.file == self.plan.views[0].file and images.combinations is None
        if not (is_own and self.plan.shares_features(stage)):
            done = self.outputs(stage, images)
            return Features(done.entry.folder / OUTPUTS), done.checksum, done.value
        rows = self.plan.shuffled_rows
        done, order = self._shared(stage, self.images(self.plan.views[0], rows)), np.argsort(rows)
        places = order[rows.searchsorted(images.rows, sorter=order)]
        seconds = done.value * len(places) / len(rows)
        return Features(done.entry.folder / OUTPUTS, places), done.checksum, seconds

    def _shared(self, stage: StageDescription, every: Images) -> Done[float]:
        """One pass serves every fold and seed whose frozen network is the very same."""
        plan, record = self.plan, self.records[stage.name]
        own = digest("fingerprint", record.checksum)
        fingerprint = self.tasks.run(Fingerprint(plan.plugin, own, self.saved, stage.name)).value
        key = digest(plan.code_keys[stage.name], record.settings, fingerprint, every.key)
        # It takes in test images, so it has a process that fits nothing.
        apart = replace(self.tasks, owner=f"{self.tasks.owner} features")
        return apart.run(WriteOutputs(plan.plugin, key, self.saved, stage.name, every))
