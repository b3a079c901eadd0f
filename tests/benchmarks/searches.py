"""A whole search of SqueezeNet's learning rate, momentum and L2. Each side gives its best loss."""

import os
import tempfile
from pathlib import Path

import numpy as np

import harness
from harness.scoring.metrics import balanced_log_loss
from tests.benchmarks.networks import image_folder, prepared, torch_script

PLUGIN = """
from harness.plugin import Method
from harness.plugin.discovery import select
from harness.plugin.loader import load_method

paper = load_method(select("bayes-squeezenet")[0])
method = Method(paper.input, paper.stage)
"""


def ours(folder, trials, epochs, images, size, seed):
    """All of `harness run`, from a cold cache. Like the peers, it does not augment."""
    Path("methods").mkdir()
    Path("methods/plain.py").write_text(PLUGIN)
    counts = {
        "trials": trials,
        "trial_epochs": epochs,
        "epochs": epochs,
        "images_per_epoch": images,
        "resolution": size,
    }

    def run():
        os.environ["HARNESS_CACHE"] = tempfile.mkdtemp(dir=".")
        outcome = harness.run(
            "plain", folder, protocol="official", budget="standard", settings=counts, seed=seed
        )
        return min(trial.loss or np.inf for trial in outcome.tables[0].scored[0].stages[0].trials)

    return run


def scripted(folder, epochs, images, size, seed):
    """The stage's space, and a function that yields a trial's validation loss after each epoch."""
    import torch

    stage, job = prepared("SqueezeNet", folder, "cpu", size)
    parts = {
        row["path"]: (row["split"], row["label"])
        for row in harness.split(folder, protocol="official", seed=seed)
    }
    every, rng = image_folder(f"{folder}/train", stage, job), np.random.default_rng(seed)
    part = np.array([parts[os.path.relpath(path, folder)][0] for path, _ in every.samples])
    labels, (train, val) = (
        np.array(every.targets),
        (np.flatnonzero(part == name) for name in ("train", "val")),
    )
    balanced = 1 / np.bincount(labels[train])[labels[train]]

    def losses(settings):
        torch.manual_seed(seed)
        job.settings = {"batch_size": 32, **settings}
        drawn = torch.utils.data.Subset(every, train[:1].repeat(images))
        network, epoch = torch_script(stage, job, drawn)
        for _ in range(epochs):
            drawn.indices = rng.choice(train, images, p=balanced / balanced.sum())
            epoch()
            with torch.no_grad():
                loader = torch.utils.data.DataLoader(torch.utils.data.Subset(every, val), 32)
                probabilities = torch.cat(
                    [network.eval()(inputs).softmax(1) for inputs, _ in loader]
                )
            yield min(balanced_log_loss(labels[val], probabilities.numpy()), 1e6)

    return stage.space, losses


def with_hyperopt(trials, **sizes):
    import hyperopt

    from harness.experiment.search import _prior

    space, losses = scripted(**sizes)

    def run():
        done, priors = hyperopt.Trials(), {name: _prior(name, each) for name, each in space.items()}
        rng = np.random.default_rng(sizes["seed"])
        hyperopt.fmin(
            lambda s: min(losses(s)),
            priors,
            hyperopt.tpe.suggest,
            trials,
            trials=done,
            rstate=rng,
            verbose=False,
        )
        return min(done.losses())

    return run


def with_optuna(trials, **sizes):
    import optuna

    space, losses = scripted(**sizes)

    def objective(trial):
        settings = {
            n: trial.suggest_float(n, d.low, d.high, log=n != "momentum") for n, d in space.items()
        }
        best = np.inf
        for epoch, loss in enumerate(losses(settings), start=1):
            trial.report(best := min(best, loss), epoch)
            if trial.should_prune():
                raise optuna.TrialPruned
        return best

    def run():
        pruner = optuna.pruners.HyperbandPruner(1, sizes["epochs"])
        study = optuna.create_study(
            study_name="peer", sampler=optuna.samplers.TPESampler(seed=sizes["seed"]), pruner=pruner
        )
        study.optimize(objective, trials)
        return study.best_value

    return run
