"""A contributor's own recipe. The examples are read from docs/plugins.md."""

import re
import shutil
import subprocess
import sys

import keras
import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.nn import functional
from torchvision.transforms import v2

import harness
from harness.plugin import Input, Method, Part, Weights
from harness.plugin.contract import ContractError
from harness.plugin.declaration import check_declaration
from harness.torchnet import load_pretrained
from harness.torchnet.augment import augment_at_random, augment_offline
from tests.helpers import ROOT, Cli
from tests.networks import as_input, job_for, relative_error, sgd_of, stage_of
from tests.test_same_model import assembled, keras_stage

BLOCKS = re.findall(r"```python\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.DOTALL)


def example(words):
    (code,) = [block for block in BLOCKS if words in block]
    return code


def defined_by(words):
    imports, names = {"Weights": Weights}, {}
    exec(example("import functional"), imports)
    exec(example(words), imports, names)
    return names


class TwoOutputs(nn.Module):
    def __init__(self):
        super().__init__()
        self.main, self.side = assembled(["block"]), assembled([])

    def forward(self, x):
        return (self.main(x), self.side(x)) if self.training else self.main(x)


def focal(network, images, labels):
    right = network(images).softmax(1)[range(len(labels)), labels]
    return -((1 - right) ** 2 * right.log()).mean()


def mixup(network, images, labels):
    images, mixed = v2.MixUp(alpha=0.2, num_classes=3)(images, labels)
    return functional.cross_entropy(network(images), mixed)


def distilled(network, images, labels):
    logits, taught = network(images), (teacher(images) / 2).softmax(1)
    return (
        usual(lambda _: logits, images, labels)
        - 4 * (taught * (logits / 2).log_softmax(1)).sum(1).mean()
    )


def auxiliary(network, images, labels):
    return sum(
        w * functional.cross_entropy(out, labels)
        for w, out in zip((1, 0.4), network(images), strict=True)
    )


def usual(network, images, labels, **options):
    return functional.cross_entropy(network(images), labels, **options)


def teacher(images):
    return images.mean((2, 3)) * torch.tensor([1, 5, -5])


RECIPES = {
    "label_smoothing": lambda *batch: usual(*batch, label_smoothing=0.1),
    "Focal": focal,
    "Mixup": mixup,
    "Distillation": distilled,
    "auxiliary": auxiliary,
    "WarmRestarts": usual,
}


@pytest.mark.parametrize("words", RECIPES)
def test_each_documented_recipe_trains_as_it_would_by_hand(words):
    make = TwoOutputs if words == "auxiliary" else lambda: assembled(["block"])
    stage = stage_of(make, teacher=staticmethod(teacher), **defined_by(words))
    check_declaration(Method(Input(16), stage))
    job = job_for(stage, size=16, steps=9)
    model = stage.fit(job)

    def by_hand(loss, restarts):
        again = job_for(stage, size=16, steps=9)
        torch.manual_seed(0)
        optimizer = sgd_of(network := make())
        for step, rows in enumerate(again.batches(6)):
            optimizer.zero_grad()
            optimizer.param_groups[0]["lr"] = 0.01 * ((1, 0.75, 0.25)[step % 3] if restarts else 1)
            loss(
                network, as_input(job.train.inputs[rows], job), torch.tensor(job.train.labels[rows])
            ).backward()
            optimizer.step()
        return nn.utils.parameters_to_vector(network.parameters())

    ours = nn.utils.parameters_to_vector(model.network.parameters())
    assert relative_error(ours, by_hand(RECIPES[words], words == "WarmRestarts")) < 1e-5
    if words != "auxiliary":
        assert relative_error(ours, by_hand(usual, restarts=False)) > 1e-4


def test_a_plateau_scheduler_gets_each_epochs_validation_loss():
    made = []

    def scheduler(self, optimizer, steps):
        made.append(torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=0))
        return made[0]

    stage = stage_of(lambda: assembled([]), scheduler=scheduler)
    stage.fit(job_for(stage, size=8, steps=4, epochs=3))
    assert made[0].get_last_lr() == pytest.approx([1e-4])


def test_a_loss_with_class_weights_gets_unbalanced_batches():
    for loss, is_balanced in (
        (nn.CrossEntropyLoss(), True),
        (nn.CrossEntropyLoss(torch.ones(3)), False),
    ):
        stage = stage_of(lambda: assembled([]), loss=loss)
        job = job_for(stage, size=8)
        job.train = Part(job.train.inputs, np.array([0, 1] + [2] * 10))
        stage.fit(job)
        assert (np.bincount(job.train.labels[job.draw(120)])[2] == 40) == is_balanced


@pytest.mark.parametrize(
    "loss",
    [
        keras.losses.CategoricalCrossentropy(from_logits=True),
        lambda self, labels, outputs: 0 * outputs[:, 0],
    ],
)
def test_a_keras_network_takes_its_own_loss(loss):
    weights = []
    for attributes in ({}, {"loss": loss}):
        stage = keras_stage(**attributes)
        check_declaration(Method(Input(8), stage))
        weights.append(stage.fit(job_for(stage, size=8, channels=1)).network.get_weights()[-1])
    expected = weights[0] if isinstance(loss, keras.Loss) else np.zeros(3)
    assert weights[0].any()
    np.testing.assert_allclose(weights[1], expected, atol=1e-6)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda state: state,
        lambda state: {"epoch": 3, "state_dict": {f"module.{n}": v for n, v in state.items()}},
    ],
)
def test_the_documented_checkpoint_is_loaded_as_scripts_save_it(cli, wrap):
    weights = defined_by("Weights.file")["weights"]
    with pytest.raises(harness.MethodError, match=r"start\.pt does not exist"):
        weights.locate()
    trained, fresh = assembled(["block"]), assembled(["block"])
    (cli.folder / "checkpoints").mkdir()
    torch.save(wrap(trained.state_dict()), "checkpoints/start.pt")
    load_pretrained(fresh, weights.locate())
    assert torch.equal(fresh[0].weight, trained[0].weight)


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (v2.RandomHorizontalFlip(1), lambda images: images[..., ::-1]),
        (
            v2.Compose([v2.ToDtype(torch.float32, scale=True), v2.RandomInvert(1)]),
            lambda images: 255 - images,
        ),
        (v2.Compose([v2.ToPILImage(), v2.RandomVerticalFlip(1)]), lambda images: images[:, ::-1]),
        (lambda image: image[0].numpy() // 2, lambda images: images // 2),
    ],
)
def test_any_transform_augments_batches_and_a_papers_copies(transform, expected):
    job = job_for(stage_of(None), size=16, augmentation=transform)
    images = job.train.inputs.copy()
    np.testing.assert_allclose(
        augment_at_random(job.train.inputs, job, "cpu"), expected(images), atol=1e-3
    )
    copies = augment_offline(job.train.inputs[:2], transform, np.array([0, 7]), seed=0)
    np.testing.assert_equal(copies, [images[0], expected(images)[1]])
    np.testing.assert_equal(job.train.inputs, images)


def test_the_documented_transform_follows_the_budgets_size_and_normalising_is_refused():
    job = job_for(
        stage_of(None), size=16, augmentation=defined_by("RandomResizedCrop")["augmentation"]
    )
    assert augment_at_random(job.train.inputs, job, "cpu").shape == (12, 16, 16)
    job.augmentation = v2.Compose(
        [v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5], [0.2])]
    )
    with pytest.raises(ContractError, match="Leave out Normalize"):
        augment_at_random(job.train.inputs, job, "cpu")


def test_the_whole_recipe_is_short_and_learns_covidx(real_data, real_weights, cli):
    recipe = (ROOT / "docs/examples/modern_recipe.py").read_text()
    assert len(recipe.splitlines()) < 50
    cli.write("methods/recipe.py", recipe)
    counts = {"epochs": 3, "images_per_epoch": 640}
    (row,) = harness.run("recipe", "covidx", budget="smoke", published=True, settings=counts).rows
    assert row["balanced_accuracy"] > 0.65


@pytest.mark.parametrize(
    ("attributes", "advice"),
    [
        ({"criterion": nn.CrossEntropyLoss()}, "The harness reads `loss`"),
        ({"lr_scheduler": lambda self, optimizer: None}, "The harness reads `scheduler`"),
        ({"batchsize": 8}, "The harness reads `batch_size`"),
        ({"train_step": lambda self, batch: None}, "The harness reads `training_step`"),
        ({"learning_rate": 0.1}, "The harness reads `space`"),
        ({"transform": v2.RandAugment()}, "augmentation="),
        ({"calibrate": False}, "a TorchNetwork has no `calibrate`"),
        ({"scheduler": lambda self, optimizer: None}, r"takes \(optimizer, steps\)"),
        ({"loss": "focal"}, r"takes \(logits, labels\)"),
        ({"scheduler": lambda *_: None, "rate": lambda *_: 1}, "Keep one"),
        ({"loss": nn.L1Loss(), "training_step": lambda *_: 1}, "never calls its `loss`"),
    ],
)
def test_what_would_go_unused_is_an_error_that_names_it(attributes, advice):
    with pytest.raises(ContractError, match=advice):
        check_declaration(Method(Input(16), stage_of(None, **attributes)))


def test_an_attribute_that_the_plugin_reads_itself_is_its_own_affair():
    stage = stage_of(
        None, criterion=nn.L1Loss(), loss=lambda self, a, b: self.criterion(a, b), depth=3
    )
    assert check_declaration(Method(Input(16), stage)) is None


def test_a_setting_that_is_never_read_is_an_error(cli, patches):
    more = ")\nDescent.space |= {%s}\nint("
    cli.plugin("idle", declared=more % "'momentum': Uniform(0, 1, 0.5)")
    cli.plugin(
        "spread", declared=more % "'momentum': Uniform(0, 1, 0.5)", in_fit="dict(**job.settings)"
    )
    branch = "job.settings['head'] == 'knn' and job.settings['k']"
    cli.plugin(
        "forked", declared=more % "'head': Choice(['svm', 'knn']), 'k': Fixed(1)", in_fit=branch
    )
    assert any(
        "never reads the setting 'momentum'" in each.problem
        for each in harness.check_method("idle")
    )
    outcome = harness.run("idle,spread,forked", patches, budget="smoke")
    assert [row["method"] for row in outcome.failed] == ["idle"]
    (row,) = harness.run("forked", patches, budget="smoke", settings={"head": "svm", "k": 3}).rows
    assert "'k', so it would have no effect. Leave it out of --set" in row["error"]


def test_a_network_that_cannot_take_the_budgets_size_says_so(cli, patches):
    cli.plugin("fixed")
    free = cli.plugin("free").read_text()
    cli.write("methods/free.py", free.replace("16, min_size=16", "32, min_size=8"))
    line = f"run --dataset {patches} --budget smoke --published --set resolution=24 --method"
    assert "would not be used: fixed takes 16 px" in cli(f"{line} fixed", code=2).stderr
    printed = cli(f"{line} fixed,free")
    assert "16 px (it cannot take 24)" in printed.stderr
    assert "fixed (published) cannot take 24 px, and ran at 16 px" in " ".join(
        printed.stdout.split()
    )
    cli("new rigid")
    rigid = cli.folder / "methods/rigid.py"
    rigid.write_text(rigid.read_text().replace("nn.AdaptiveAvgPool2d(1)", "nn.AvgPool2d(14)"))
    assert (
        "give Input a min_size"
        in cli(f"run --dataset {patches} --budget smoke --published --method rigid", code=1).stdout
    )


@pytest.fixture
def frame(cli, patches):
    shutil.copytree(patches, "set")
    paths = sorted(path.relative_to(cli.folder) for path in cli.folder.glob("set/*/*.png"))
    patients = [None, *range(1, len(paths))]
    return pd.DataFrame(
        {"path": paths, "label": [p.parent.name for p in paths], "patient": patients}
    )


def test_the_documented_script_runs(cli, frame):
    frame.to_csv("images.csv", index=False)
    printed = subprocess.run(
        [sys.executable, cli.write("script.py", example("to_frame"))],
        capture_output=True,
        text=True,
    )
    assert re.search(r"mine +1\.0", printed.stdout), printed.stderr
    assert not any(b"cloudpickle" in p.read_bytes() for p in cli.folder.glob("results/*/*/*"))


SESSION = """
import sys, torch, harness
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from torchvision.transforms import v2
from harness.heads import Estimator
from harness.plugin import *
from harness.torchnet import TorchNetwork

SCALE = float(sys.argv[2])

def scaled(rows):
    return rows * SCALE

class Net(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x.flatten(1))

class Linear(TorchNetwork):
    loss = torch.nn.CrossEntropyLoss(torch.ones(3))
    def build(self, setup):
        return Net(256, setup.classes)
    def optimizer(self, network, settings):
        return torch.optim.Adam(network.parameters(), 0.01)

class Head(Estimator):
    def build(self, setup):
        return make_pipeline(FunctionTransformer(scaled), LogisticRegression())

method = Method(Input(16, min_size=16), Head(Linear()), augmentation=v2.RandomAutocontrast())
(row,) = harness.run(method, sys.argv[1], budget="smoke").rows
print(row["accuracy"], row["fit_seconds"], harness.predict("head", [sys.argv[1]])[0]["predicted"])
"""


def test_a_method_object_is_stored_across_sessions_until_it_changes(cli, patches):
    def session(scale):
        line = [sys.executable, "-c", SESSION, patches, scale]
        done = subprocess.run(line, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    first, again, changed = session("1"), session("1"), session("2")
    assert first == again != changed
    assert (float(first[0]) > 0.9, first[2]) == (True, "COVID-19")
    assert "pass that to" in Cli(cli.folder)(f"predict head {patches}", code=2).stderr


def test_a_frame_is_read_as_the_same_manifest_would_be(cli, frame):
    frame.convert_dtypes().to_csv("list.csv", index=False)
    assert (
        harness.split(frame) == harness.split(frame.set_index("path")) == harness.split("list.csv")
    )
    outcome = harness.run("thumbnail", frame, budget="smoke", seed=[0, 1])
    assert outcome.to_frame()[["seed", "accuracy"]].to_numpy().tolist() == [[0, 1], [1, 1]]
    merged = outcome.predictions().merge(frame.astype({"path": str}), on="path")
    assert len(merged) == 48
    assert (merged.label_x == merged.label_y).all()
    with pytest.raises(harness.InputError, match="which column holds the classes"):
        harness.run("thumbnail", frame[["path"]])


def test_a_named_frame_is_one_data_set_whose_newest_run_answers(frame):
    for rows in (frame, frame[::2]):
        rows.attrs["name"] = "ward"
        harness.run("majority", rows, folds=1)
    assert [(row["dataset"], row["n_test"]) for row in harness.leaderboard()] == [("ward", 12)]
