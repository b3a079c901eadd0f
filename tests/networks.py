"""Jobs for networks, and the plain training loop that the harness's is held against."""

import numpy as np
import torch
from torch.nn import functional

from harness.plugin import Job, Part
from harness.plugin.discovery import select
from harness.plugin.loader import load_method
from harness.plugin.space import defaults
from harness.torchnet import TorchNetwork

MEAN, STD, RATE = 0.4, 0.25, 0.01


def job_for(stage, images=12, size=128, channels=3, steps=None, settings=None, **fields):
    rng = np.random.default_rng(0)
    brightness = rng.uniform(0.3, 1, (images, 1, 1))
    pixels = (rng.integers(256, size=(images, size, size)) * brightness).astype(np.uint8)
    part, settings = (
        Part(pixels, np.arange(images) % 3),
        defaults(stage.full_space()) | (settings or {}),
    )
    usual = {"epochs": 1, "report": lambda probabilities: 1.0, "train": part, "val": part}
    drawn = steps * settings["batch_size"] if steps else images
    return Job(
        classes=3,
        size=size,
        channels=channels,
        settings=settings,
        images_per_epoch=drawn,
        **usual | fields,
    )


def stage_and_job(
    name, index=0, images=12, size=128, device="cpu", precision="float32", **settings
):
    method = load_method(select(name)[0])
    stage, channels = method.stages()[index], method.input.channels
    return stage, job_for(
        stage, images, size, channels, None, settings, device=device, precision=precision
    )


def stage_of(make, **attributes):
    """A stage that builds `make()`, and trains it as `plain_loop` does."""
    usual = {
        "mean": (MEAN,),
        "std": (STD,),
        "batch_size": 6,
        "build": lambda self, setup: make(),
        "optimizer": lambda self, network, settings: sgd_of(network),
    }
    return type("Net", (TorchNetwork,), usual | attributes)()


def sgd_of(network):
    return torch.optim.SGD(network.parameters(), RATE, momentum=0.9)


def as_input(pixels, job):
    grey = (torch.tensor(pixels, device=job.device)[:, None] / 255 - MEAN) / STD
    return grey.repeat(1, job.channels, 1, 1)


def plain_loop(make, job):
    """What anybody would write. `job` gives it only the images, and the order of the batches."""
    torch.manual_seed(job.seed)
    network = make().to(job.device)
    optimizer = sgd_of(network)
    for _ in range(job.epochs):
        network.train()
        for rows in job.batches(job.settings["batch_size"]):
            optimizer.zero_grad()
            logits = network(as_input(job.train.inputs[rows], job))
            functional.cross_entropy(
                logits, torch.tensor(job.train.labels[rows], device=job.device)
            ).backward()
            optimizer.step()
    network.eval()
    return network


def relative_error(ours, plain):
    ours, plain = (torch.as_tensor(each).detach().double().cpu() for each in (ours, plain))
    return float((ours - plain).norm() / plain.norm().clamp_min(1e-12))


def assert_trains_as_a_plain_loop(make, tolerance=1e-3, steps=3, **options):
    """Its logits, last gradients, weights and buffers. Gives the harness's learner."""
    stage, learners = stage_of(make), []
    usual = stage.learner
    stage.learner = lambda job: learners.append(usual(job)) or learners[0]
    job, again = (job_for(stage, steps=steps, **options) for _ in range(2))
    model, plain = stage.fit(job), plain_loop(make, again)
    with torch.no_grad():
        logits = plain(as_input(job.val.inputs, job))
    assert relative_error(model.features(job.val.inputs), logits) <= max(tolerance, 1e-4)
    assert relative_error(model.predict(job.val.inputs), logits.softmax(1)) <= max(tolerance, 1e-4)

    def facts(network):
        parameters = list(network.parameters())
        gradients = [each.grad for each in parameters if each.grad is not None]
        statistics = [each for each in network.buffers() if each.is_floating_point()]
        return [
            torch.cat([torch.ones(1), *(t.flatten().cpu() for t in each)])[1:]
            for each in (gradients, parameters, statistics)
        ]

    def counts(network):
        return [each.tolist() for each in network.buffers() if not each.is_floating_point()]

    assert [name for name, _ in model.network.named_modules()] == [
        n for n, _ in plain.named_modules()
    ]
    for ours, theirs in zip(facts(model.network), facts(plain), strict=True):
        assert relative_error(ours, theirs) <= tolerance
    assert counts(model.network) == counts(plain)
    return learners[0]
