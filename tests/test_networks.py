"""The papers' architectures, and that each fast path computes the same model as the plain one."""

import copy
from functools import partial

import keras
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.utils.checkpoint import checkpoint

from harness.kerasnet.model import KerasModel
from harness.plugin import Augmentation, Job, Part, Setup
from harness.plugin.discovery import select
from harness.plugin.loader import load_method
from harness.plugin.space import defaults
from harness.torchnet import load_pretrained
from harness.torchnet.augment import augment
from harness.torchnet.speedups import kernels
from harness.torchnet.speedups.fusing import find_blocks, fused
from harness.torchnet.speedups.inference import for_inference

NETWORKS = [("bayes-squeezenet", 0), ("sqnet", 0), ("covidnet", 0), ("fusion", 0), ("fusion", 1)]
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=needs_cuda),
    pytest.param(
        "mps", marks=pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs MPS")
    ),
]


def stage_and_job(
    name, index=0, images=12, size=128, device="cpu", precision="float32", **settings
):
    method = load_method(select(name)[0])
    stage = method.stages()[index]
    part = Part(
        np.random.default_rng(0).integers(256, size=(images, size, size), dtype=np.uint8),
        np.arange(images) % 3,
    )
    return stage, Job(
        classes=3,
        size=size,
        channels=method.input.channels,
        settings=defaults(stage.full_space()) | settings,
        device=device,
        precision=precision,
        train=part,
        val=part,
        epochs=1,
        images_per_epoch=images,
        report=lambda probabilities: 1.0,
    )


def plain_copy(stage, job):
    """The plugin's own network, untouched by the trainer, and its input made the textbook way."""
    torch.manual_seed(job.seed)
    mean, std = (
        torch.tensor(v if job.channels == 3 else [np.mean(v)]).view(1, -1, 1, 1)
        for v in (stage.mean, stage.std)
    )
    return stage.build(job).double(), (
        torch.tensor(job.train.inputs)[:, None].double() / 255 - mean
    ) / std


def without_dropout(network):
    for module in network.modules():
        if isinstance(module, nn.Dropout):
            module.p = 0.0


def relative_error(ours, plain):
    return float((ours.double().cpu() - plain).norm() / plain.norm())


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


@pytest.mark.parametrize("device", DEVICES[:2])
@pytest.mark.parametrize(("name", "index"), NETWORKS)
def test_the_trainers_gradients_are_the_plain_networks(name, index, device, monkeypatch):
    """In float64, since an untrained network blows float32's rounding up to several percent."""
    monkeypatch.setattr("harness.torchnet.learner.images_per_pass", lambda device, size: 2)
    stage, job = stage_and_job(name, index, images=6, device=device)
    plain, inputs = plain_copy(stage, job)
    learner = stage.learner(job)
    if name == "bayes-squeezenet":  # Its zero start would pass no gradient to the trunk.
        nn.init.normal_(learner.network.classifier[1].weight, std=0.01)
        plain.load_state_dict(learner.network.state_dict())
    normalise, images = learner.normalise, torch.tensor(job.train.inputs, device=device)
    assert relative_error(normalise(images), inputs) < 1e-6
    learner.network.double()
    learner.normalise = lambda images: normalise(images).double()
    without_dropout(plain), without_dropout(learner.network)
    logits = plain(normalise(images).double().cpu().contiguous())
    nn.functional.cross_entropy(logits, torch.tensor(job.train.labels)).backward()
    learner.step(np.arange(6) // 2, rate=0)  # On CUDA, the next step is a replay.
    learner.step(np.arange(6), rate=0)
    ours, theirs = (
        torch.cat([p.grad.flatten() for p in net.parameters()]) for net in (learner.network, plain)
    )
    assert relative_error(ours, theirs) < 1e-5


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("name", "index"), NETWORKS)
def test_merged_inference_gives_the_plain_networks_outputs(name, index, device, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    stage, job = stage_and_job(name, index, images=6, device=device, batch_size=6)
    model = stage.fit(job)
    plain, inputs = plain_copy(stage, job)
    plain.load_state_dict(model.network.state_dict())
    seen = []
    plain.get_submodule(stage.feature_layer).register_forward_hook(
        lambda _, __, output: seen.append(output.clone())
    )
    with torch.no_grad():
        expected = plain.eval()(inputs).softmax(1)
    for layer in {"", stage.feature_layer}:
        assert for_inference(model.network, model.to_input(job.val.inputs), layer) is not None
    np.testing.assert_allclose(model.predict(job.val.inputs), expected, atol=2e-4)
    assert relative_error(torch.tensor(model.features(job.val.inputs)), seen[0]) < 1e-3


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.02)])
@pytest.mark.parametrize(
    "layer",
    [
        *(
            nn.Conv2d(16, 16, k, stride, k // 2, groups=16, bias=False)
            for k in (3, 5)
            for stride in (1, 2)
        ),
        *(nn.BatchNorm2d(channels) for channels in (8, 11)),
    ],
    ids=repr,
)
@pytest.mark.parametrize("side", [63, 64])
def test_each_fast_kernel_matches_torchs(layer, side, dtype, tolerance):
    torch.manual_seed(0)
    layer = copy.deepcopy(layer)
    nn.init.normal_(layer.weight)
    plain = copy.deepcopy(layer).double()
    images = (
        (torch.randn(16, side, side, len(layer.weight)) + 1)
        .permute(0, 3, 1, 2)
        .to(dtype)
        .requires_grad_()
    )
    exact = images.detach().double().requires_grad_()
    with torch.autocast("cpu", enabled=dtype == torch.bfloat16), kernels.FastKernels():
        ours = layer(images)
    assert type(ours.grad_fn).__name__.startswith(("_Depthwise", "_Narrow"))
    theirs, gradient = plain(exact), torch.randn(ours.shape).to(dtype)
    ours.backward(gradient), theirs.backward(gradient.double())
    pairs = [(ours, theirs), (images.grad, exact.grad), (layer.weight.grad, plain.weight.grad)]
    pairs += zip(layer.buffers(), plain.buffers(), strict=True)
    assert max(relative_error(a.detach(), b.detach().double()) for a, b in pairs) < tolerance


def test_narrow_batch_norm_can_be_followed_by_a_relu_in_place():
    network = nn.Sequential(nn.BatchNorm2d(8), nn.ReLU(inplace=True))
    with kernels.FastKernels():
        network(torch.randn(8, 64, 64, 8).permute(0, 3, 1, 2)).mean().backward()
    assert network[0].bias.grad == pytest.approx([0.5 / 8] * 8, abs=0.01)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float64, 1e-9), (torch.float32, 1e-3), (torch.bfloat16, 0.15)]
)
@pytest.mark.parametrize(
    ("inputs", "outputs", "kernel", "side"), [(1, 11, 3, 32), (1, 8, 7, 31), (5, 128, 3, 3)]
)
def test_a_pooled_block_matches_its_three_layers(
    inputs, outputs, kernel, side, dtype, tolerance, training, monkeypatch
):
    """Half its scales are negative, and its last piece is short. bfloat16 moves some maxima."""
    monkeypatch.setattr("harness.torchnet.speedups.pooled_block._VALUES_PER_THREAD", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    torch.manual_seed(0)
    convolution, norm = nn.Conv2d(inputs, outputs, kernel, padding="same"), nn.BatchNorm2d(outputs)
    nn.init.normal_(norm.weight), nn.init.normal_(norm.bias), nn.init.normal_(norm.running_mean)
    fast = nn.Sequential(nn.Identity(), convolution, norm, nn.MaxPool2d(2), nn.ReLU(inplace=True))
    plain = copy.deepcopy(fast.train(training)).double()
    images = torch.randn(7, inputs, side, side).to(dtype).requires_grad_()
    exact = images.detach().double().requires_grad_()
    blocks = find_blocks(fast.double() if dtype == torch.float64 else fast)
    assert len(blocks[fast]) == 3
    with torch.autocast("cpu", enabled=dtype == torch.bfloat16), fused(blocks):
        ours = fast(images)
    theirs, gradient = plain(exact), torch.randn(ours.shape).to(dtype)
    ours.backward(gradient), theirs.backward(gradient.double())

    def facts(network, output, given):
        gradients = torch.cat([each.grad.flatten() for each in network.parameters()])
        return output.detach(), given.grad, gradients, *list(network.buffers())[:2]

    for a, b in zip(facts(fast, ours, images), facts(plain, theirs, exact), strict=True):
        assert relative_error(a, b) < tolerance


@pytest.mark.parametrize(
    ("convolution", "pool"),
    [
        ({"stride": 2}, {}),
        ({"padding": 0}, {}),
        ({"groups": 2}, {}),
        ({"padding_mode": "reflect"}, {}),
        ({}, {"kernel_size": 3, "stride": 2}),
        ({}, {"stride": 1}),
        ({}, {"ceil_mode": True}),
    ],
)
def test_layers_of_another_geometry_are_not_taken_for_a_block(convolution, pool):
    first = nn.Conv2d(4, 4, 3, **{"padding": 1} | convolution)
    last = nn.MaxPool2d(**{"kernel_size": 2} | pool)
    assert not find_blocks(nn.Sequential(first, nn.BatchNorm2d(4), last))


def test_a_checkpointed_block_trains(monkeypatch):
    stage, job = stage_and_job("covidnet", images=4)
    learner = stage.learner(job)
    forward = learner.network.forward
    monkeypatch.setattr(
        learner.network, "forward", partial(checkpoint, forward, use_reentrant=False)
    )
    learner.step(np.arange(4), rate=1)
    assert learner.network.blocks[0][0].weight.grad.any()


@pytest.mark.parametrize("rate", [0.2, 0.5])
def test_fast_dropout_drops_its_share_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropped = kernels.dropout(torch.ones(7, 33, 31, 31), rate)
    assert float((dropped == 0).float().mean()) == pytest.approx(rate, abs=0.005)
    assert float(dropped.mean()) == pytest.approx(1, abs=0.01)


def test_keras_on_torch_trains_as_plain_keras_does():
    stage, job = stage_and_job("bayesian-cnn", size=64, depth=2)
    inputs, gradients = np.random.default_rng(0).normal(size=(8, 64, 64, 1)).astype("float32"), []
    fast, plain = stage.untrained(job), stage.build(job)
    plain.set_weights(fast.get_weights())
    for network in (fast, plain):
        network.layers[-2].rate = 0
        network(inputs, training=True).square().sum().backward()
        gradients.append(
            torch.cat([weight.value.grad.flatten() for weight in network.trainable_weights])
        )
    assert relative_error(gradients[0], gradients[1].double()) < 0.01
    plain.set_weights(fast.get_weights())
    expected = keras.ops.softmax(plain(job.val.inputs[..., None] / 127.5 - 1)).detach()
    np.testing.assert_allclose(KerasModel(fast).predict(job.val.inputs), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["covidnet", "bayesian-cnn"])
def test_batch_norm_statistics_are_those_of_the_training_images(name):
    stage, job = stage_and_job(name, images=8)
    learner = stage.learner(job)
    learner.refresh_statistics(np.arange(8).reshape(2, 4))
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
@pytest.mark.parametrize(("images", "batch_size"), [(3, 1), (3, 16), (5, 4), (7, 3)])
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


@pytest.mark.parametrize("device", DEVICES)
def test_augmentation_gives_each_variant_and_leaves_variant_0_alone(device):
    image = torch.tensor(
        np.random.default_rng(0).integers(40, 200, (32, 32)), device=device
    ).float()
    declared = load_method(select("bayes-squeezenet")[0]).augmentation
    combinations = augment(image.expand(24, -1, -1), declared, np.arange(24))
    assert declared.combinations == len(combinations.flatten(1).cpu().unique(dim=0)) == 24
    assert torch.equal(combinations[0], image)

    def changed(**levels):
        return augment(image[None], Augmentation(**levels), np.array([1]))[0]

    assert torch.equal(changed(mirror=(False, True)), image.flip(1))
    assert torch.equal(changed(quarter_turns=(0, 1)), image.rot90())
    assert torch.equal(changed(brightness=(0, -30)), image - 30)
    assert torch.allclose(changed(shift_x=(0, 0.125))[:, 4:], image[:, :-4], atol=0.01)
    grid = nn.functional.affine_grid(
        torch.tensor([[[1, 0.2, 0], [0, 1, 0]]], device=device), (1, 1, 32, 32), False
    )
    sheared = nn.functional.grid_sample(image[None, None], grid, "bilinear", "border", False)
    assert torch.allclose(changed(shear=(0, 0.2)), sheared[0, 0], atol=0.01)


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
    "name", ["alexnet", "googlenet", "vgg16", "inception_v3", "mobilenet_v2", "resnet152"]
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


@needs_cuda
def test_a_run_on_cuda_records_its_device_and_memory(cli, patches):
    cli(f"run --method covidnet,bayesian-cnn --dataset {patches} --budget smoke --device cuda")
    for row in cli.rows().values():
        assert row["device"] == torch.cuda.get_device_name(0)
        assert row["peak_gpu_memory_bytes"] > 0
        assert row["latency_seconds"] > 0


@pytest.mark.filterwarnings("ignore::FutureWarning")
@torch.no_grad()
def test_a_network_that_merging_would_change_is_run_as_it_is():
    hooked = nn.Sequential(nn.utils.weight_norm(nn.Conv2d(1, 4, 3)), nn.Flatten()).eval()
    hooked[0].weight_g *= 2
    assert for_inference(hooked, torch.randn(2, 1, 8, 8)) is None
    in_place = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(inplace=True)).eval()
    images = torch.randn(2, 1, 8, 8)
    assert for_inference(in_place, images, "0")(images).min() < 0


@pytest.mark.parametrize("seed", range(5))
def test_no_class_of_squeezenet_starts_silenced_by_its_last_relu(seed):
    stage, job = stage_and_job("bayes-squeezenet", size=64)
    job.seed = seed
    assert (stage.learner(job).finish().features(job.val.inputs) > 0.5).all()
