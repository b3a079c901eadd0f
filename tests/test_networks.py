"""The papers' architectures."""

import keras
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from harness.plugin import Part, Setup
from harness.plugin.discovery import select
from harness.plugin.loader import load_method
from harness.plugin.space import defaults
from harness.torchnet import load_pretrained
from tests.networks import stage_and_job


def test_covidnet_has_its_papers_parameter_count():
    stage, job = stage_and_job("covidnet")
    assert sum(parameter.numel() for parameter in stage.build(job).parameters()) == 6_824_947


def test_sqnet_keeps_its_14_by_14_map():
    stage, job = stage_and_job("sqnet")
    assert stage.build(job).features(torch.zeros(1, 3, 227, 227)).shape == (1, 256, 14, 14)


@pytest.mark.parametrize(("depth", "first"), [(1, 16), (2, 11), (3, 9)])
def test_the_bayesian_cnn_has_five_blocks_of_doubling_filters(depth, first):
    stage, job = stage_and_job("bayesian-cnn", depth=depth)
    filters = [
        layer.filters for layer in stage.build(job).layers if isinstance(layer, keras.layers.Conv2D)
    ]
    assert filters == [first * 2**block for block in range(5) for _ in range(depth)]


@pytest.mark.parametrize("name", ["covidnet", "bayesian-cnn"])
def test_batch_norm_statistics_are_those_of_the_training_images(name):
    stage, job = stage_and_job(name, images=8)
    learner = stage.learner(job)
    learner.refresh_batch_norm(np.arange(8).reshape(2, 4))
    if name == "covidnet":
        convolution, norm, *_ = learner.network.blocks[0]
        outputs, ours = (
            convolution(learner.normalise(torch.tensor(job.train.inputs))).mean((0, 2, 3)),
            norm.running_mean,
        )
    else:
        convolution, norm, *_ = learner.network.layers
        outputs, ours = (
            convolution(job.train.inputs[..., None] / 127.5 - 1).mean((0, 1, 2)),
            norm.moving_mean.value,
        )
    np.testing.assert_allclose(ours.detach(), outputs.detach(), atol=1e-5)


@pytest.mark.parametrize("name", ["covidnet", "bayesian-cnn"])
@pytest.mark.parametrize(("images", "batch_size"), [(3, 2), (3, 16), (5, 4), (7, 3)])
def test_any_number_of_images_works_with_any_batch_size(name, images, batch_size):
    stage, job = stage_and_job(
        name, images=images, size=128 if name == "covidnet" else 32, batch_size=batch_size
    )
    assert stage.fit(job).predict(job.val.inputs).sum() == pytest.approx(images)


def test_batches_are_class_balanced_except_under_a_papers_protocol():
    _, job = stage_and_job("covidnet", size=8)
    job.train = Part(job.train.inputs, np.array([0] + [1] * 3 + [2] * 8))
    assert np.bincount(job.train.labels[job.draw(300)]).tolist() == [100, 100, 100]
    job.balanced = False
    assert np.bincount(job.train.labels[job.draw(120)]).tolist() == [10, 30, 80]


def test_pretrained_weights_reach_the_network(real_weights):
    stage, job = stage_and_job("bayes-squeezenet")
    job.weights = stage.weights.locate()
    if job.weights.suffix == ".safetensors":
        state = stage.build(job).state_dict()
        assert all(
            torch.equal(state[name], tensor) for name, tensor in load_file(job.weights).items()
        )


def test_weights_that_lack_a_tensor_are_refused(tmp_path):
    network = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    save_file({"0.weight": torch.zeros(2, 2)}, tmp_path / "part.safetensors")
    with pytest.raises(ValueError, match=r"lacks 1 tensors, such as 0\.bias"):
        load_pretrained(network, tmp_path / "part.safetensors", new="1.")


@pytest.mark.parametrize(
    "name",
    ["alexnet", "googlenet", "vgg16", "inception_v3", "mobilenet_v2", "resnet152", "mnasnet0_5"],
)
def test_torchvisions_comparison_networks_load_its_own_files(name, tmp_path):
    from torchvision.models import get_model

    options = {"init_weights": False} if name in ("googlenet", "inception_v3") else {}
    with torch.device("meta"):
        state = get_model(name, **options).state_dict()
    torch.save(
        {
            key: torch.zeros((), dtype=value.dtype).expand(value.shape)
            for key, value in state.items()
        },
        tmp_path / "w.pth",
    )
    method = load_method(select(f"torchvision:{name}")[0])
    setup = Setup(
        classes=3, size=method.input.min_size, channels=3, settings={}, weights=tmp_path / "w.pth"
    )
    network = method.stage.build(setup).eval()
    assert not next(network.parameters()).any()
    assert network(torch.zeros(2, 3, setup.size, setup.size)).shape == (2, 3)


def test_fusion_enhances_joins_and_selects_as_described():
    method = load_method(select("fusion")[0])
    image = np.tile(np.linspace(100, 150, 224).astype(np.uint8), (224, 1))
    image[110:113, 110:113] += 20
    enhanced = method.input.enhance(image).astype(int)
    assert np.ptp(enhanced[0]) > 2.5 * np.ptp(image[0])
    assert enhanced[111, 111] - enhanced[90, 111] > 2 * 20

    first, second = np.random.default_rng(0).normal(size=(2, 60, 1280))
    second[0] = 50  # One outlier gives each of these columns the highest kurtosis.
    joined = method.stage.join([first, second])
    np.testing.assert_equal(
        joined, np.hstack([first[:, :640], second[:, :640], first[:, 640:], second[:, 640:]])
    )
    setup = Setup(classes=3, size=224, channels=3, settings=defaults(method.stage.space))
    kept = method.stage.build(setup)[0].fit(joined, np.arange(60) % 3).get_support()
    assert kept.sum() == 1422
    assert kept[joined[0] == 50].all()


@pytest.mark.parametrize("seed", range(5))
def test_no_class_of_squeezenet_starts_silenced_by_its_last_relu(seed):
    stage, job = stage_and_job("bayes-squeezenet", size=64)
    job.seed = seed
    assert (stage.learner(job).finish().features(job.val.inputs) > 0.5).all()
