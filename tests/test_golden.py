"""What each version of a trainer computes. Cache keys trust the version, so this guards it.

If a test here fails, the change alters models: raise that trainer's version in
harness/storage/versions.py. The next run writes its new file, to commit in place of the old.
"""

import json
from contextlib import closing

import numpy as np
import pytest

import harness
from harness.data.images import decode
from harness.data.split import Fold, Split, label_dataset
from harness.execution.pool import LocalPool
from harness.execution.progress import Progress
from harness.execution.task_runner import TaskRunner
from harness.experiment.fold_fitter import FoldFitter
from harness.experiment.fold_progress import FoldProgress
from harness.experiment.planner import describe
from harness.experiment.training_plan import TrainingPlan
from harness.plugin.discovery import select
from harness.storage.versions import TRAINERS
from tests.helpers import ROOT, write_classes
from tests.test_images import WAYS, deep, saved

GOLDEN = ROOT / "tests" / "golden"
TORCH = """
from torch import nn
from harness.plugin import *
from harness.torchnet import TorchNetwork, sgd

class Network(TorchNetwork):
    batch_size, optimizer = 8, staticmethod(sgd)
    space = {"learning_rate": Choice([0.03, 0.01]), "momentum": Fixed(0.9), "l2": Fixed(0.01)}
    def build(self, setup):
        return nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2),
            nn.Conv2d(8, 8, 3, groups=8, bias=False), nn.ReLU6(inplace=True), nn.Dropout(0.2),
            nn.AdaptiveAvgPool2d(3), nn.Flatten(), nn.Linear(72, setup.classes),
        )
    def rate(self, step, steps):
        return 1 - step / steps

levels = Augmentation(zoom=(1, 1.1), shear=(0, 0.1), noise=(0, 4), contrast=(1, 0.8))
method = Method(Input(32, channels=3), Network(), augmentation=levels)
"""
KERAS = """
import keras
from keras import layers
from harness.kerasnet import KerasNetwork
from harness.plugin import *

class Network(KerasNetwork):
    batch_size, refresh_batch_norm = 8, True
    def build(self, setup):
        return keras.Sequential([
            keras.Input((32, 32, 1)), layers.Conv2D(4, 3, padding="same"),
            layers.BatchNormalization(), layers.ReLU(), layers.MaxPooling2D(2),
            layers.AveragePooling2D(4), layers.Flatten(), layers.Dense(setup.classes),
        ])
    def optimizer(self, settings):
        return keras.optimizers.SGD(0.01, 0.9)

method = Method(Input(32), Network(), augmentation=Augmentation(brightness=(0, 10)))
"""
SCIKIT_LEARN = """
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from harness.heads import Discriminant, Estimator, KernelSVM, Neighbours
from harness.plugin import *

HEADS = [
    KernelSVM("gaussian", 3), Neighbours(5, "cosine"), Discriminant(),
    LogisticRegression(tol=1e-8), KNeighborsClassifier(9),
]

class Head(Estimator):
    space = {"head": Choice([0, 1, 2, 3, 4])}
    def build(self, setup):
        return HEADS[setup.settings["head"]]

def roughen(image):  # Or every head would be certain.
    return image * 7

method = Method(Input(4, min_size=4, enhance=roughen), Head())
"""


def fitted(cli, **counts):
    """Every figure of one fold. Its images go in the order of their names, whatever their bytes."""
    data = label_dataset(harness.get_data(write_classes(cli.folder / "set", 12)))
    rows = np.argsort([sample.path for sample in data.dataset.samples])
    split = Split(data, [Fold(rows[1:][np.arange(35) % 3 > 0], rows[::6], rows[3::6])])
    settings = {"images_per_epoch": 24, "epochs": 3, "trial_epochs": 2, **counts}
    experiment = harness.Experiment.of(
        "mine", "set", precision="float32", seed=3, settings=settings
    )
    (plugin,) = select("mine")
    with closing(LocalPool(["cpu"])) as pool:
        tasks = TaskRunner(pool, "golden", "torch")
        plan = TrainingPlan(experiment, plugin, describe(plugin, tasks), split, pool.hardware())
        fold = FoldFitter(plan, 0, tasks, FoldProgress(plan, 0, Progress())).run()
    (stage,) = fold.record.stages
    return {
        "settings": [value for trial in stage.trials for value in trial.settings.values()],
        "losses": [loss for each in (*stage.trials, stage.fit) for loss in each.losses],
        "probabilities": fold.test.ravel().round(6).tolist(),
    }


def decoded():
    files = {name: WAYS[name] for name in ("PNG RGBA", "12 bits in 16", "DICOM MONOCHROME1")}
    files["just past 11 bits"] = saved(deep(12) // 15 * 8)
    files["JPEG"] = (GOLDEN / "phantom.jpg").read_bytes()
    return {name: decode(content, 6).pixels.ravel().tolist() for name, content in files.items()}


@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_trainer_computes_what_its_version_always_has(cli, trainer):
    if trainer == "decoder":
        computed = decoded()
    elif trainer == "search":
        path = cli.plugin("mine")
        path.write_text(path.read_text().replace("Input(16, min_size=16)", "Input(80)"))
        computed = fitted(cli, trials=8, trial_scale=50)
    else:
        cli.write("methods/mine.py", {"torch": TORCH, "keras": KERAS}.get(trainer, SCIKIT_LEARN))
        computed = fitted(cli)
    path = GOLDEN / f"{trainer}-{TRAINERS[trainer]}.json"
    if not path.exists():
        path.write_text(json.dumps(computed) + "\n")
        pytest.fail(f"{path.name} was missing, and is now written. Commit it.")
    golden = json.loads(path.read_text())
    assert computed == {
        name: pytest.approx(each, rel=1e-3, abs=1e-4) for name, each in golden.items()
    }
