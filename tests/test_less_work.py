"""A run does less work, and gives what it would have given: workers, small trials and caches."""

import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import harness
from harness.execution import devices
from harness.experiment.records import Trial
from harness.experiment.search import finals
from harness.results import durations
from harness.results import rows as rows_module
from harness.results.store import load_all
from harness.scoring.scores import score
from tests.helpers import write_classes

TWO_CORES = {"OMP_NUM_THREADS": 2}
NOTE_FIT = 'print(os.getpid(), job.seed, job.size, job.epochs, file=open("fits.log", "a"))'
HEADS = """
from sklearn.linear_model import LogisticRegression
from harness.heads import Estimator

class Head(Estimator):
    def build(self, setup):
        return LogisticRegression()

first = Method(method.input, Head(method.stage), name="first")
second = Method(method.input, Head(method.stage), name="second")
"""
FROZEN = """
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn
from harness.heads import Estimator
from harness.plugin import *
from harness.torchnet import FrozenNetwork

class Projection(nn.Module):
    def __init__(self, seed):
        super().__init__()
        self.unsaved = torch.randn(256, 8, generator=torch.Generator().manual_seed(seed))
    def forward(self, images):
        return images.flatten(1) @ self.unsaved

class Frozen(FrozenNetwork):
    def build(self, setup):
        return Projection({seed})

class Head(Estimator):
    def build(self, setup):
        return LogisticRegression()

method = Method(Input(16, min_size=16), Head(Frozen()))
"""


def fits(cli):
    """The process, seed, size and epochs of each fit and trial."""
    path = cli.folder / "fits.log"
    lines = [tuple(map(int, line.split())) for line in path.read_text().splitlines()]
    path.unlink()
    return lines


def stored(out):
    return {each.result.label: each for each in load_all(Path(out, "results"))[0]}


def test_workers_give_what_one_thread_gives_and_fit_a_shared_network_once(cli, patches):
    path = cli.plugin("mine", in_fit=NOTE_FIT)
    path.write_text(path.read_text() + HEADS)
    line = f"run --method first,second --dataset {patches} --folds 2 --set trials=2 --set epochs=2"
    printed = cli(f"{line} --workers 2 --out two", env=TWO_CORES | {"HARNESS_CACHE": "other"})
    assert "with 2 fits side by side" in printed.stderr
    assert "1 thread" in printed.stdout
    assert len(together := fits(cli)) == 2 * 3
    assert len({process for process, *_ in together}) == len({each[:2] for each in together})

    cli(f"{line} --out one", env={"OMP_NUM_THREADS": 1})
    assert sorted(each[1:] for each in fits(cli)) == sorted(each[1:] for each in together)
    assert [each.contents for each in stored("one").values()] == [
        each.contents for each in stored("two").values()
    ]
    assert "the result is stored" in cli(f"{line} --workers 1 --out two", env=TWO_CORES).stderr
    assert "--workers takes 1 to 2" in cli(f"{line} --workers 3", code=2, env=TWO_CORES).stderr


def test_a_network_that_fails_among_workers_costs_only_its_rows(cli, patches):
    path = cli.plugin("mine", in_fit=f"{NOTE_FIT}; raise ValueError('no')")
    path.write_text(path.read_text() + HEADS)
    line = f"run --method first,second,majority --dataset {patches} --published --workers 2"
    cli(line, code=1, env=TWO_CORES)
    errors = {name: row.get("error") for name, row in cli.rows().items()}
    assert errors == {"first": "ValueError: no", "second": "ValueError: no", "majority": None}
    assert len(fits(cli)) < 2 * 5


def test_a_network_whose_search_sets_its_depth_is_forecast_by_all_its_trials():
    def trial(depth):
        return Trial(
            settings={"depth": depth}, status="complete", losses=[1], seconds=depth, peak_memory=1
        )

    fit = SimpleNamespace(seconds=10, images=100)
    record = SimpleNamespace(settings={"depth": 1}, trials=[trial(1), trial(2), trial(3)], fit=fit)
    assert durations._seconds_per_image(record) == pytest.approx(0.2)


@given(cores=st.integers(1, 128), most=st.integers(1, 60), memory=st.integers(1, 600))
def test_workers_fit_the_cores_and_the_memory(cores, most, memory):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("OMP_NUM_THREADS", raising=False)
        patch.setattr(devices, "cpu_count", lambda: cores)
        patch.setattr(devices, "_memory", lambda: memory * 10**9)
        workers = devices.cpu_workers(most)
    assert 1 <= workers <= min(most, cores, max(1, memory // 7))
    assert cores // workers * workers >= 0.9 * cores
    assert workers > 1 or cores % 2 or most < 2 or memory < 14


@pytest.mark.parametrize(
    ("declared", "options", "small", "full"),
    [
        ("Input(160)", "--set trial_scale=50", 64, 128),
        ("Input(160)", "--budget standard --set trial_scale=50", 80, 160),
        ("Input(160, min_size=100)", "--set trial_scale=50", 100, 128),
        ("Input(160)", "", None, 128),
        ("Input(160)", "--budget standard", None, 160),
        ("Input(160)", "--budget paper", None, 160),
        ("Input(48)", "--set trial_scale=50", None, 48),
    ],
)
def test_trials_are_screened_on_smaller_images_and_the_finalists_decide(
    cli, patches, declared, options, small, full
):
    path = cli.plugin("mine", in_fit=f"{NOTE_FIT}; assert job.val.inputs.shape[1] == job.size")
    path.write_text(path.read_text().replace("Input(16, min_size=16)", declared))
    counts = (
        "--folds 1 --set trials=4 --set trial_epochs=2 --set epochs=3 --set images_per_epoch=32"
    )
    cli(f"run --method mine --dataset {patches} {counts} {options}", env={"HARNESS_CACHE": "own"})
    trials = [(small, 1)] * 4 + [(full, 2)] * 2 if small else [(full, 2)] * 4
    assert [each[2:] for each in fits(cli)] == [*trials, (full, 3)]

    (stage,) = stored(".")["mine"].result.folds[0].stages
    (first, *others), finalists = stage.trials[:4], stage.trials[4:]
    assert stage.settings == min(finalists or stage.trials, key=lambda t: t.loss).settings
    expected = [first, min(others, key=lambda t: t.loss)] if small else []
    assert [t.settings for t in stage.trials if t.is_finalist] == [t.settings for t in expected]
    printed = " ".join(cli("trials mine").stdout.split())
    assert (f"The trials saw images of {small} px." in printed) == bool(small)
    assert len(re.findall(r"\* \d again", printed)) == bool(small)


@given(st.lists(st.tuples(st.integers(0, 5), st.floats(0, 1), st.booleans()), min_size=1))
def test_the_finalists_are_the_first_and_the_best_settings_until_one_gives_a_loss(trials):
    def trial(setting, losses):
        return Trial(
            settings={"x": setting}, status="complete", losses=losses, seconds=1, peak_memory=1
        )

    diverges = {setting: fails for setting, _, fails in trials}
    ranked = list(
        dict.fromkeys(s for s, *_ in [trials[0], *sorted(trials[1:], key=lambda t: t[1])])
    )
    screened = [trial(setting, [loss]) for setting, loss, _ in trials]
    found = finals(screened, 2, lambda _, s, __: trial(s["x"], [] if diverges[s["x"]] else [1]))
    first_sound = next((n for n, s in enumerate(ranked, 1) if not diverges[s]), len(ranked))
    assert [each.settings["x"] for each in found] == ranked[: max(2, first_sound)]


def test_a_network_written_for_one_size_is_searched_at_that_size(cli, patches):
    path = cli.plugin("mine", in_fit=f"{NOTE_FIT}; model = Linear(np.zeros((128**2, job.classes)))")
    path.write_text(path.read_text().replace("Input(16, min_size=16)", "Input(128)"))
    counts = "--folds 1 --set trials=4 --set trial_scale=50 --set epochs=1"
    printed = cli(f"run --method mine --dataset {patches} {counts}")
    assert "a trial failed at 64 px, so the search starts again at 128 px" in printed.stderr
    assert [size for _, _, size, _ in fits(cli)] == [64, *[128] * 5]
    assert cli.rows()["mine"]["failed_trials"] == 0


@pytest.mark.parametrize(("seed", "passes"), [("7", 1), ("setup.seed", 2)])
def test_a_frozen_networks_features_are_computed_once_if_it_is_the_same(
    cli, monkeypatch, seed, passes
):
    monkeypatch.setenv("HARNESS_CACHE", str(cli.folder / "cache"))
    cli.write("methods/mine.py", FROZEN.format(seed=seed))
    write_classes(cli.folder / "set", 12)
    harness.run("mine", "set", folds=2, out="shared")
    shapes = [np.load(path).shape for path in cli.folder.glob("cache/outputs/*/outputs.npy")]
    assert [shape for shape in shapes if shape[1] == 8] == [(36, 8)] * passes
    harness.run("mine", "set", folds=2, plain=True, out="plain")
    shared, plain = (stored(out)["mine"] for out in ("shared", "plain"))
    assert shared.predictions.probabilities == pytest.approx(
        plain.predictions.probabilities, abs=1e-3
    )


def test_the_leaderboard_scores_only_new_predictions_and_verify_scores_all(
    cli, patches, monkeypatch
):
    cli.plugin("mine")
    harness.run("mine,majority", patches, folds=3, published=True)
    first, scored = harness.leaderboard(), []
    real = rows_module.score
    monkeypatch.setattr(rows_module, "score", lambda each: scored.append(len(each)) or real(each))
    assert harness.leaderboard() == first
    assert not scored
    assert not harness.verify().problems
    assert scored.count(120) == 2

    cli.plugin("mine", in_predict="probabilities = probabilities[:, ::-1]")
    cli(f"run --method mine --dataset {patches} --folds 3 --published")
    shutil.copytree("results", "elsewhere/results")
    cached, afresh = harness.leaderboard(), harness.leaderboard("elsewhere")
    assert json.dumps(cached) == json.dumps(afresh) != json.dumps(first)


def test_a_run_on_other_data_scores_no_published_result(cli, patches, monkeypatch):
    scored = []
    monkeypatch.setattr("harness.results.rows.score", lambda p: scored.append(p) or score(p))
    harness.run("majority", patches, budget="smoke")
    assert [len(each.labels) for each in scored] == [24]
