"""A step that a GPU replays from a graph gives what the plugin's own step gives."""

import pytest
import torch
import torchvision
from torch import nn

from harness.torchnet.speedups.cuda_graph import Snapshot
from tests.gpu.test_on_device import Whimsical, small
from tests.networks import job_for, relative_error, stage_of

STEPS = 12


def dropping():
    return small(nn.Dropout(0.3), nn.Dropout(0.2, inplace=True))


def double_output(module, inputs, output):
    return 2 * output


def move_weight(network):
    network[0].weight.data = network[0].weight.data * 0.5


CHANGES = {
    "freeze a layer": lambda network: network[0].requires_grad_(False),
    "freeze statistics": lambda network: network[1].eval(),
    "raise dropout": lambda network: setattr(network[4], "p", 0.6),
    "replace a layer": lambda network: network.__setitem__(2, nn.Tanh()),
    "add a hook": lambda network: network[0].register_forward_hook(double_output),
    "move a weight": move_weight,
}


@pytest.fixture
def replays(device):
    """Fit a stage with and without the speed-ups, compare the two, and count the replays."""
    if device != "cuda":
        pytest.skip("needs CUDA")

    def replays(make, change=None, tolerance=1e-3, precision="float32", **attributes):
        states, replayers = [], []
        for plain in (False, True):
            stage = stage_of(make, **attributes)
            options = {"device": device, "plain": plain, "precision": precision}
            job = job_for(stage, size=48, steps=STEPS, **options)
            learner = stage.learner(job)
            replayers.append(learner.replayer)
            for step, rows in enumerate(job.batches(job.settings["batch_size"])):
                if step == STEPS // 2:
                    learner.validate()
                    learner.refresh_batch_norm(rows[None])
                    if change:
                        change(learner.network)
                learner.step(rows)
            state = learner.network.state_dict().values()
            drawn = torch.rand(1, device=device)
            states.append((torch.cat([each.flatten().double() for each in state]), drawn))
        (ours, our_draw), (plain, plain_draw) = states
        assert relative_error(ours, plain) <= tolerance
        assert our_draw == plain_draw
        assert replayers[1] is None
        return replayers[0].replays if replayers[0] else 0

    return replays


@pytest.mark.parametrize(
    "make",
    [
        dropping,
        lambda: torchvision.models.squeezenet1_1(num_classes=3),
        lambda: small(torchvision.ops.StochasticDepth(0.5, "row")),
    ],
)
def test_a_stock_network_is_replayed_after_its_first_step(replays, make):
    assert replays(make, tolerance=1e-4) == STEPS - 1


def test_it_is_replayed_in_bfloat16_and_with_a_stock_loss(replays):
    loss = nn.CrossEntropyLoss(torch.tensor([1.0, 2, 3]), label_smoothing=0.1)
    assert replays(dropping, tolerance=0.02, precision="bfloat16", loss=loss) == STEPS - 1


@pytest.mark.parametrize("change", CHANGES)
def test_a_network_that_changes_midway_is_recorded_again(replays, change):
    expected = STEPS // 2 - 1 if change == "add a hook" else STEPS - 2
    assert replays(dropping, CHANGES[change]) == expected


def test_what_a_graph_would_freeze_runs_as_it_is(replays):
    def growing_loss(self, logits, labels):
        self.calls = getattr(self, "calls", 0) + 1
        return nn.functional.cross_entropy(logits, labels) * self.calls / STEPS

    def accumulating(self, network, settings):
        optimizer = torch.optim.SGD(network.parameters(), 0.001)
        optimizer.zero_grad = lambda: None
        return optimizer

    assert replays(lambda: small(Whimsical())) == 0
    assert replays(lambda: small(nn.BatchNorm2d(8, momentum=None))) == 0
    assert replays(small, loss=growing_loss) == 0
    assert replays(small, optimizer=accumulating) == 0


@pytest.mark.parametrize("change", CHANGES)
def test_a_snapshot_sees_each_change_and_not_a_step(change):
    snapshot = Snapshot(network := dropping())
    network(torch.ones(2, 3, 8, 8)).sum().backward()
    torch.optim.SGD(network.parameters(), 0.1).step()
    network.eval().train()
    assert snapshot.still_holds()
    CHANGES[change](network)
    assert not snapshot.still_holds()
