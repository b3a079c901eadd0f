"""Training, prediction and whole runs on one device. They need only what the bundle holds."""

import random
from contextlib import closing

import numpy as np
import pytest
import torch
import torchvision
from torch import nn
from torchvision.transforms import v2

import harness
from harness.execution.devices import describe_device, find_devices, has_bfloat16
from harness.execution.pool import LocalPool
from harness.execution.task_runner import TaskRunner
from harness.experiment.conformance import ConformanceCheck
from harness.plugin import Augmentation
from harness.plugin.discovery import select
from harness.plugin.loader import load_method
from harness.torchnet.augment import augment
from tests.networks import assert_trains_as_a_plain_loop, job_for, stage_of


class Whimsical(nn.Module):
    """A recorded graph would freeze its counter and its draws."""

    def __init__(self):
        super().__init__()
        self.steps, self.random = 0, random.Random(0)

    def forward(self, x):
        self.steps += self.training
        return x * (self.steps + self.random.random()) if self.training else x.view(x.shape)


def small(*middle):
    block = [nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*block, *middle, nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(32, 3))


NETWORKS = {
    "stock": small,
    "whimsical": lambda: small(Whimsical()),
    "SqueezeNet": lambda: torchvision.models.squeezenet1_1(num_classes=3),
}


def test_the_device_is_found_and_works(device):
    assert find_devices(device)[0].startswith(device)
    assert device == "cpu" or find_devices("auto")[0].startswith(device)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_trains_as_in_a_plain_loop(device, name):
    network = assert_trains_as_a_plain_loop(NETWORKS[name], size=48, device=device).network
    assert next(network.parameters()).device.type == device


def test_a_recipe_trains_in_each_precision_and_its_model_is_the_same_on_a_cpu(device, tmp_path):
    def training_step(self, network, images, labels):
        images, mixed = v2.MixUp(num_classes=3)(images, labels)
        return self.loss(network(images), mixed)

    loss = nn.CrossEntropyLoss(torch.ones(3))
    stage = stage_of(small, loss=loss, training_step=training_step, refresh_batch_norm=True)
    for precision in (
        ["float32", "bfloat16"] if has_bfloat16(find_devices(device)[0]) else ["float32"]
    ):
        job = job_for(
            stage, size=32, device=device, precision=precision, augmentation=v2.RandAugment()
        )
        (model := stage.fit(job)).save(tmp_path)
        there, job.device = model.predict(job.val.inputs), "cpu"
        np.testing.assert_allclose(
            stage.load(tmp_path, job).predict(job.val.inputs), there, atol=1e-3
        )


def test_inference_fits_the_memory_that_is_left(device):
    if device != "cuda":
        pytest.skip("needs CUDA's limit on memory")
    stage = stage_of(
        lambda: nn.Sequential(
            nn.Conv2d(3, 256, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(256, 3)
        )
    )
    model = stage.fit(job := job_for(stage, images=64, size=256, steps=1, device=device))
    roomy = model.predict(job.val.inputs)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(
        2**30 / torch.cuda.mem_get_info()[1]
    )  # A batch takes 4 GiB.
    try:
        np.testing.assert_allclose(model.predict(job.val.inputs), roomy, atol=1e-4)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_augmentation_gives_each_combination_and_leaves_the_first_alone(device):
    image = torch.tensor(np.random.default_rng(0).integers(40, 200, (32, 32))).float().to(device)
    declared = load_method(select("bayes-squeezenet")[0]).augmentation
    copies = augment(image.expand(24, -1, -1), declared, np.arange(24))
    assert declared.combinations == len(copies.flatten(1).cpu().unique(dim=0)) == 24
    assert torch.equal(copies[0], image)

    def changed(**levels):
        return augment(image[None], Augmentation(**levels), np.array([1]))[0]

    assert torch.equal(changed(mirror=(False, True)), image.flip(1))
    assert torch.equal(changed(quarter_turns=(0, 1)), image.rot90())
    assert torch.equal(changed(brightness=(0, -30)), image - 30)
    assert torch.allclose(changed(shift_x=(0, 0.125))[:, 4:], image[:, :-4], atol=0.01)
    shear = torch.tensor([[[1, 0.2, 0], [0, 1, 0]]], device=device)
    grid = nn.functional.affine_grid(shear, (1, 1, 32, 32), False)
    sheared = nn.functional.grid_sample(image[None, None], grid, "bilinear", "border", False)
    assert torch.allclose(changed(shear=(0, 0.2)), sheared[0, 0], atol=0.01)


def test_a_worker_on_the_device_keeps_the_plugin_contract(cli, device):
    harness.new_method("mine")
    (plugin,) = select("mine")
    with closing(LocalPool(find_devices(device)[:1])) as pool:
        tasks = TaskRunner(pool, "mine", "torch", cache=cli.folder / "scratch")
        problems = dict(ConformanceCheck(plugin, tasks).findings())
    assert set(problems.values()) == {""}, problems


@pytest.mark.parametrize("template", ["torch", "keras"])
def test_a_run_learns_and_records_its_device_and_memory(cli, textures, device, template):
    for library in (
        "cv2",
        "faiss",
        template,
        "scipy",
    ):  # SciPy, for the intervals, is too large for the bundle.
        pytest.importorskip(library, exc_type=ImportError)
    harness.new_method("mine", template)
    options = {"budget": "smoke", "published": True, "settings": {"epochs": 6}, "device": device}
    (row,) = harness.run("mine", textures, **options).rows
    assert row.get("error") is None
    assert row["accuracy"] > 0.8
    assert row["device"] == describe_device(find_devices(device)[0])
    assert (row["peak_gpu_memory_bytes"] > 0) == (device == "cuda")
    (answer,) = harness.predict("mine", [textures / "normal" / "1-0.png"], device=device)
    assert answer["predicted"] == "normal"
