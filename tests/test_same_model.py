"""A plugin's network computes what it would in a plain loop, with or without the speed-ups."""

import copy

import keras
import numpy as np
import pytest
import timm
import torch
import torchvision
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import layers
from torch import nn

from harness.kerasnet import KerasNetwork
from harness.plugin import Weights
from harness.torchnet.speedups import inference, training
from harness.torchnet.speedups.eligibility import is_stock
from tests.networks import (
    as_input,
    assert_trains_as_a_plain_loop,
    job_for,
    relative_error,
    stage_and_job,
    stage_of,
)

WIDTH = 8


def block():
    layers = [nn.Conv2d(WIDTH, WIDTH, 3, padding=1), nn.BatchNorm2d(WIDTH), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.MaxPool2d(2))


class Sliced(nn.Module):
    """A skip connection from the middle of a sequence."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(WIDTH, WIDTH, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)
        )

    def forward(self, x):
        middle = self.layers[:2](x)
        return self.layers[2:](middle) + middle[:, :, ::2, ::2]


class Viewed(nn.Module):
    def forward(self, x):
        return x.view(x.size(0), -1).roll(1, 1).view(x.shape)


class Speckled(nn.Module):
    def forward(self, x):
        return x * torch.empty_like(x).bernoulli_(0.5) if self.training else x


class InPlace(nn.Conv2d):
    def forward(self, x):
        out = super().forward(x)
        out += x
        return out.mul_(0.5)


class Frozen(nn.BatchNorm2d):
    def train(self, mode=True):
        super().train(False)


class Counting(nn.Module):
    """It depends on Python's state, and on the size of the batch."""

    steps = 0

    def forward(self, x):
        self.steps += self.training
        return x * (1 + self.steps / len(x)) if self.training else x


def hooked(place, kind="forward_hook"):
    layers = block()
    hooks = {
        "forward_hook": lambda module, inputs, output: output * 0.5 + 0.1,
        "forward_pre_hook": lambda module, inputs: inputs[0] * 0.5 + 0.1,
    }
    getattr(layers[place], f"register_{kind}")(hooks[kind])
    return layers


def replaced():
    layers = block()
    usual = layers[0].forward
    layers[0].forward = lambda x: usual(x.flip(3))
    return layers


def shared():
    layers = block()
    return nn.Sequential(*layers[:3], *layers)


def frozen_weights():
    layers = block()
    layers[0].requires_grad_(False)
    nn.init.normal_(layers[1].weight)
    return layers


def frozen_norm():
    norm = Frozen(WIDTH)
    norm.running_mean += 0.5
    return norm


STOCK = {
    "block": block,
    "shared": shared,
    "frozen weights": frozen_weights,
    "dropout": lambda: nn.Sequential(nn.Conv2d(WIDTH, WIDTH, 1), nn.Dropout(0.3, inplace=True)),
    "plain dropout": lambda: nn.Dropout(0.3),
    "depthwise": lambda: nn.Conv2d(WIDTH, WIDTH, 3, padding=1, groups=WIDTH, bias=False),
    "cumulative": lambda: nn.BatchNorm2d(WIDTH, momentum=None),
    "residual": lambda: torchvision.models.resnet.BasicBlock(WIDTH, WIDTH),
}
OWN = {
    "sliced": Sliced,
    "viewed": Viewed,
    "in place": lambda: InPlace(WIDTH, WIDTH, 1),
    "frozen norm": frozen_norm,
    "counting": Counting,
    "replaced": replaced,
    "random slopes": nn.RReLU,
    **{f"hook {place}": lambda place=place: hooked(place) for place in range(4)},
    "pre-hook": lambda: hooked(1, "forward_pre_hook"),
}


def assembled(names):
    head = [nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(4 * WIDTH, 3)]
    return nn.Sequential(
        nn.Conv2d(3, WIDTH, 3, padding=1), *((STOCK | OWN)[n]() for n in names), *head
    )


@settings(max_examples=80)
@given(
    st.one_of(
        *(st.lists(st.sampled_from(list(k)), min_size=1, max_size=3) for k in (STOCK, STOCK | OWN))
    )
)
def test_generated_networks_train_as_in_a_plain_loop(names):
    """Where no speed-up applies, the two agree to the last bit."""
    is_fast = all(name in STOCK for name in names)
    learner = assert_trains_as_a_plain_loop(
        lambda: assembled(names), 1e-3 if is_fast else 0, size=16
    )
    assert learner._is_fast() == is_fast


@pytest.mark.parametrize("name", STOCK | OWN)
def test_each_habit_trains_as_in_a_plain_loop(name):
    assert_trains_as_a_plain_loop(lambda: assembled([name]), size=16)


ARCHITECTURES = [
    *(
        f"timm:{n}"
        for n in ("resnet10t", "efficientnet_lite0", "mobilenetv3_small_050", "regnetx_002")
    ),
    *(
        f"timm:{n}"
        for n in ("convnext_atto", "ghostnet_050", "dla46_c", "mobilevit_xxs", "lcnet_035")
    ),
    *(
        f"timm:{n}"
        for n in ("poolformer_s12", "test_vit", "test_nfnet", "edgenext_xx_small", "pvt_v2_b0")
    ),
    *(
        f"torchvision:{n}"
        for n in ("squeezenet1_1", "shufflenet_v2_x0_5", "mnasnet0_5", "densenet121")
    ),
    *(f"torchvision:{n}" for n in ("googlenet", "alexnet")),
]


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_library_networks_train_as_in_a_plain_loop(name, request):
    """Rounding moves a few values across a ReLU's corner, which can turn a deep network's gradient.

    So the plain path is held to the last bit in float32, and the speed-ups to 1e-6 in float64.
    """
    library, _, model = name.partition(":")
    size = 160 if model == "test_vit" else 64

    def make():
        if library == "timm":
            return timm.create_model(model, num_classes=3)
        options = {"aux_logits": False, "init_weights": False} if model == "googlenet" else {}
        return torchvision.models.get_model(model, num_classes=3, **options)

    assert_trains_as_a_plain_loop(make, 0, size=size, images=6, steps=2, plain=True)
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    torch.set_default_dtype(torch.float64)
    assert assert_trains_as_a_plain_loop(make, 1e-6, size=size, images=6, steps=2)._is_fast()


def test_the_speed_ups_apply_to_stock_networks_unless_plain_is_asked_for(monkeypatch):
    layouts = []

    def noting(input, *others):
        layouts.append(input.is_contiguous())
        return torch.conv2d(input, *others)

    monkeypatch.setitem(training.ROUTES, torch.conv2d, noting)
    for plain in (True, False):
        stage = stage_of(lambda: assembled(["depthwise"]))
        model = stage.fit(job_for(stage, size=16, steps=1, plain=plain))
        model.predict(stage.job.val.inputs)
        assert layouts == ([] if plain else [False] * 4)
        assert (model._merged[""] is None) == plain


@pytest.mark.parametrize("layer", [Viewed, Speckled])
def test_a_library_layer_that_depends_on_the_layout_trains_plainly(layer, monkeypatch):
    monkeypatch.setattr(layer, "__module__", "timm.layers")
    monkeypatch.setattr(layer.forward, "__module__", "timm.layers")

    def make():
        network = assembled(["block", "plain dropout"])
        return network.insert(2, layer())

    learner = assert_trains_as_a_plain_loop(make, size=16)
    assert is_stock(learner.network)
    assert not learner._is_fast()


def test_inference_does_without_the_private_calls_of_torch(monkeypatch):
    monkeypatch.setattr(inference, "_PRIVATE_CALLS", ("_renamed_in_a_later_torch",))
    monkeypatch.setattr(inference, "_PackedConvolution", None)
    stage = stage_of(lambda: assembled(["block"]))
    model = stage.fit(job := job_for(stage, size=16))
    expected = model.network(as_input(job.val.inputs, job))
    assert relative_error(model.features(job.val.inputs), expected) < 1e-4
    assert model._merged[""] is not None


def test_forward_sees_whole_batches_in_the_plain_layout():
    seen = []

    def make():
        network = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 3))
        network.register_forward_pre_hook(
            lambda _, x: seen.append((len(x[0]), x[0].is_contiguous()))
        )
        return network

    stage = stage_of(make, batch_size=32)
    stage.fit(job_for(stage, images=32, size=224, steps=2))
    assert seen == [(32, True)] * 3


def test_features_are_those_of_the_named_layer():
    layers = {"conv": nn.Conv2d(3, 4, 3, padding=1), "relu": nn.ReLU(), "pool": nn.MaxPool2d(2)}
    network = nn.Sequential()
    for name, layer in (layers | {"flat": nn.Flatten(), "out": nn.Linear(256, 3)}).items():
        network.add_module(name, layer)
    stage = stage_of(lambda: network, feature_layer="relu")
    features = stage.fit(job := job_for(stage, size=16)).features(job.val.inputs)
    assert features.shape == (12, 1024)
    assert relative_error(features, network[:2](as_input(job.val.inputs, job)).flatten(1)) < 1e-5


def test_a_declared_refresh_spares_frozen_statistics_and_leaves_the_momentum():
    stage = stage_of(lambda: assembled(["frozen norm", "block"]), refresh_batch_norm=True)
    network = stage.fit(job_for(stage, size=16)).network
    assert network[1].running_mean.tolist() == [0.5] * WIDTH
    assert (network[2][1].momentum, int(network[2][1].num_batches_tracked)) == (0.1, 3)


@pytest.mark.parametrize("plain", [False, True])
def test_a_torch_network_that_ends_in_softmax_gets_no_second_one(plain):
    probabilities = []
    for tail in ([], [nn.Softmax(1)], [nn.LogSoftmax(1)]):
        stage = stage_of(lambda tail=tail: nn.Sequential(*assembled(["block"]), *tail))
        job = job_for(stage, size=16, steps=3, plain=plain)
        probabilities.append(stage.fit(job).predict(job.val.inputs))
    np.testing.assert_allclose(probabilities[1:], [probabilities[0]] * 2, atol=1e-5)


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("kernel", [3, 5])
@pytest.mark.parametrize("side", [31, 32])
def test_depthwise_gradients_in_bfloat16_match_torchs(kernel, stride, side):
    torch.manual_seed(0)
    layer = nn.Conv2d(16, 16, kernel, stride, kernel // 2, groups=16, bias=False)
    plain, images = copy.deepcopy(layer), torch.randn(8, side, side, 16).permute(0, 3, 1, 2)
    images, exact = (images.clone().requires_grad_() for _ in range(2))
    with torch.autocast("cpu"):
        ours = training.fast_forward(layer, images)
    assert type(ours.grad_fn).__name__.startswith("_Depthwise")
    theirs, gradient = plain(exact), torch.randn(ours.shape)
    ours.backward(gradient), theirs.backward(gradient)
    for pair in ((ours, theirs), (images.grad, exact.grad), (layer.weight.grad, plain.weight.grad)):
        assert relative_error(*pair) < 0.02


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float64, 1e-9), (torch.float32, 1e-3), (torch.bfloat16, 0.15)]
)
@pytest.mark.parametrize(
    ("inputs", "outputs", "kernel", "side"), [(1, 11, 3, 32), (1, 8, 7, 31), (5, 128, 3, 3)]
)
def test_a_pooled_block_matches_its_four_layers(
    inputs, outputs, kernel, side, dtype, tolerance, monkeypatch
):
    """Half its scales are negative, and its last piece is short. bfloat16 moves some maxima."""
    monkeypatch.setattr("harness.torchnet.speedups.pooled_block._VALUES_PER_THREAD", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    torch.manual_seed(0)
    convolution, norm = nn.Conv2d(inputs, outputs, kernel, padding="same"), nn.BatchNorm2d(outputs)
    nn.init.normal_(norm.weight), nn.init.normal_(norm.bias), nn.init.normal_(norm.running_mean)
    network = nn.Sequential(
        nn.Identity(), convolution, norm, nn.ReLU(inplace=True), nn.MaxPool2d(2)
    )
    plain = copy.deepcopy(network).double()
    images = torch.randn(7, inputs, side, side).to(dtype).requires_grad_()
    exact = images.detach().double().requires_grad_()
    fast = training.with_pooled_blocks(network.double() if dtype == torch.float64 else network)
    assert fast is not network
    assert "forward" not in vars(network)
    with torch.autocast("cpu", enabled=dtype == torch.bfloat16):
        ours = fast(images)
    theirs, gradient = plain(exact), torch.randn(ours.shape).to(dtype)
    ours.backward(gradient), theirs.backward(gradient.double())

    def facts(network, output, given):
        gradients = torch.cat([each.grad.flatten() for each in network.parameters()])
        return output, given.grad, gradients, *network.buffers()

    for pair in zip(facts(network, ours, images), facts(plain, theirs, exact), strict=True):
        assert relative_error(*pair) < tolerance


@pytest.mark.parametrize(
    ("convolution", "pool"),
    [
        *(({name: value}, {}) for name, value in {"stride": 2, "padding": 0, "groups": 2}.items()),
        ({"padding_mode": "reflect"}, {}),
        ({}, {"kernel_size": 3, "stride": 2}),
        ({}, {"stride": 1}),
        ({}, {"ceil_mode": True}),
    ],
)
def test_layers_of_another_geometry_are_not_taken_for_a_block(convolution, pool):
    first = nn.Conv2d(4, 4, 3, **{"padding": 1} | convolution)
    network = nn.Sequential(
        first, nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(**{"kernel_size": 2} | pool)
    )
    assert training.with_pooled_blocks(network) is network


@pytest.mark.parametrize(
    ("name", "index"), [("sqnet", 0), ("covidnet", 0), ("fusion", 0), ("fusion", 1)]
)
def test_merged_inference_gives_the_plain_networks_outputs(name, index):
    stage, job = stage_and_job(name, index, images=6, batch_size=6)
    fast = stage.fit(job)
    job.plain = True
    plain = type(fast)(fast.network, fast.normalise, fast.feature_layer, job)
    np.testing.assert_allclose(
        fast.predict(job.val.inputs), plain.predict(job.val.inputs), atol=2e-4
    )
    assert relative_error(fast.features(job.val.inputs), plain.features(job.val.inputs)) < 1e-3
    assert all(fast._merged.values())
    assert not any(plain._merged.values())


def keras_stage(activation=None, **attributes):
    def build(self, setup):
        stack = [keras.Input((setup.size, setup.size, 1))]
        for filters, pools in ((11, False), (16, False), (8, True)):
            stack += [
                layers.Conv2D(filters, 3, padding="same"),
                layers.BatchNormalization(momentum=0.5),
            ]
            stack += [layers.ReLU(), layers.MaxPooling2D(2) if pools else layers.Identity()]
        head = [layers.GlobalAveragePooling2D(), layers.Dropout(0.2), layers.Dense(3, activation)]
        return keras.Sequential([*stack, *head])

    usual = {"batch_size": 6, "build": build, "optimizer": lambda *_: keras.optimizers.SGD(0.05)}
    return type("Net", (KerasNetwork,), usual | attributes)()


@pytest.mark.parametrize("size", [4, 64])
@pytest.mark.parametrize("activation", [None, "softmax"])
def test_a_keras_network_trains_as_in_plain_keras(activation, size, tmp_path):
    """At 4 px, an unbiased variance would show. At 64, batch norm takes its quicker route."""
    stage = keras_stage(activation)
    job, again = (job_for(stage, size=size, channels=1, steps=3) for _ in range(2))
    model = stage.fit(job)
    plain, inputs = stage.untrained(again), again.train.inputs[..., None] / np.float32(127.5) - 1
    plain.compile(
        keras.optimizers.SGD(0.05), keras.losses.SparseCategoricalCrossentropy(not activation)
    )
    for rows in again.batches(6):
        plain.train_on_batch(inputs[rows], again.train.labels[rows])
    assert model.runner is not model.network
    assert not any("call" in vars(each) for each in (model.network, *model.network.layers))
    for ours, theirs in zip(model.network.get_weights(), plain.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=2e-4)
    outputs = plain(inputs).detach()
    model.save(tmp_path)
    expected = outputs if activation else outputs.softmax(1)
    np.testing.assert_allclose(
        stage.load(tmp_path, job).predict(job.val.inputs), expected, atol=2e-4
    )


def test_normalisation_defaults_to_the_weights_own():
    def levels(name):
        stage, job = stage_and_job(name, size=96, images=3)
        normalise = stage._normaliser(nn.Identity(), job)
        return normalise(torch.tensor([[[0, 255]]]))[0, 0, 0].tolist()

    assert levels("torchvision:efficientnet_v2_l") == pytest.approx([-1, 1])
    assert levels("timm:legacy_xception") == pytest.approx([-1, 1])
    assert levels("torchvision:resnet18") == pytest.approx([-0.485 / 0.229, 0.515 / 0.229])
    assert Weights.timm("legacy_xception").url.endswith(".pth")
