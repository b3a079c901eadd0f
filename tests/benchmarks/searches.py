"""A whole search of SqueezeNet's learning rate, momentum and L2, and the fit of its winner.

Each side starts with no pixel decoded and no library imported, and gives the settings that won.
"""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import harness
from harness.execution.devices import has_bfloat16
from harness.plugin import Part
from harness.scoring.metrics import balanced_log_loss
from tests.benchmarks.networks import eager_trainer, prepared

PLUGIN = """
from harness.plugin import Method
from harness.plugin.discovery import select
from harness.plugin.loader import load_method

paper = load_method(select("bayes-squeezenet")[0])
method = Method(paper.input, paper.stage)
"""


def fitted(folder, seed, settings):
    """The stage's record. Like the peer, it does not augment."""
    Path("methods").mkdir(exist_ok=True)
    Path("methods/plain.py").write_text(PLUGIN)
    options = {"protocol": "official", "budget": "standard", "device": "cpu"}
    outcome = harness.run("plain", folder, settings=settings, seed=seed, **options)
    return outcome.tables[0].scored[0].stages[0]


def ours(folder, seed, counts):
    def run():
        os.environ["HARNESS_CACHE"] = tempfile.mkdtemp(dir=".")
        return fitted(folder, seed, counts).settings

    return run


def with_optuna(folder, seed, counts, compiled=False):
    """Optuna's TPE and Hyperband, on the tuned loop."""
    split = harness.split(folder, protocol="official", seed=seed)
    part_of = {row["path"]: row["split"] for row in split}
    parts = np.array([part_of[sample.path] for sample in harness.get_data(folder).samples])

    def run():
        import optuna
        import torch

        os.environ["HARNESS_CACHE"] = tempfile.mkdtemp(dir=".")
        stage, whole = prepared("SqueezeNet", folder, "cpu", counts["resolution"])
        train, val = (
            Part(whole.train.inputs[parts == name], whole.train.labels[parts == name])
            for name in ("train", "val")
        )

        def losses(settings, epochs):
            torch.manual_seed(seed)
            job = replace(
                whole, train=train, val=val, seed=seed, images_per_epoch=counts["images_per_epoch"]
            )
            job.settings = {"batch_size": 32, **settings}
            epoch, predict = eager_trainer(stage, job, has_bfloat16("cpu"), compiled)
            for _ in range(epochs):
                epoch()
                yield min(balanced_log_loss(val.labels, predict(val.inputs)), 1e6)

        def objective(trial):
            settings = {
                name: trial.suggest_float(name, each.low, each.high, log=name != "momentum")
                for name, each in stage.space.items()
            }
            best = np.inf
            for epoch, loss in enumerate(losses(settings, counts["trial_epochs"]), start=1):
                trial.report(best := min(best, loss), epoch)
                if trial.should_prune():
                    raise optuna.TrialPruned
            return best

        pruner = optuna.pruners.HyperbandPruner(1, counts["trial_epochs"])
        sampler = optuna.samplers.TPESampler(seed=seed)
        study = optuna.create_study(study_name="peer", sampler=sampler, pruner=pruner)
        study.optimize(objective, counts["trials"])
        list(losses(study.best_params, counts["epochs"]))
        return study.best_params

    return run
