"""Choosing and recording devices, as far as that shows without a GPU."""

import os

import numpy as np
import pytest
import torch
from torch import nn

import harness
from harness.data.split import label_dataset
from harness.execution.pool import Hardware
from harness.experiment.planner import describe_all, split_for
from harness.experiment.training_plan import TrainingPlan
from harness.plugin.discovery import select
from harness.storage.versions import versions
from tests.networks import job_for, stage_of

UNUSABLE = {
    "counted": "import torch; torch.cuda.device_count = lambda: 1",
    "crashing": "import os; os.abort()",
}


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine whose CUDA cannot start")
@pytest.mark.parametrize("fault", UNUSABLE)
def test_auto_passes_over_a_gpu_that_cannot_compute(cli, patches, fault):
    cli.write("bin/nvidia-smi", "#!/bin/sh").chmod(0o755)
    cli.write(
        "bin/sitecustomize.py",
        f"import sys\nif 'gpu_probe' in sys.orig_argv[-1]: {UNUSABLE[fault]}",
    )
    env = {"PATH": f"{cli.folder / 'bin'}:{os.environ['PATH']}", "PYTHONPATH": cli.folder / "bin"}
    line = f"run --method majority --dataset {patches}"
    assert "cuda:0 cannot compute" in cli(line, env=env).stderr
    assert "thread" in cli.rows()["majority"]["device"]
    assert "no working device 'cuda'" in cli(f"{line} --device cuda", code=2, env=env).stderr


def test_inference_shrinks_its_batches_until_they_fit():
    sizes = []

    class Hungry(nn.Flatten):
        def forward(self, x):
            sizes.append(len(x))
            if len(x) > 2 and not self.training:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            return super().forward(x)

    stage = stage_of(lambda: nn.Sequential(Hungry(), nn.Linear(48, 3)), batch_size=8)
    model = stage.fit(job := job_for(stage, size=4, images=9, steps=1))
    assert sizes == [8, 8, 4, 2, 2, 2, 2, 1]
    singly = [model.predict(image[None])[0] for image in job.val.inputs]
    np.testing.assert_allclose(model.predict(job.val.inputs), singly, atol=1e-6)


def test_only_a_method_that_can_use_the_gpu_gets_its_bfloat16():
    if not versions("tensorflow-cpu"):
        pytest.skip("needs the build of TensorFlow without CUDA")
    data, hardware = label_dataset(harness.get_data("demo")), Hardware(("GPU",), True, False)
    (plugin,), experiment = select("bayesian-cnn"), harness.Experiment.of("bayesian-cnn", "demo")
    for backend, uses_gpu in (("torch", True), ("tensorflow", False)):
        (method,) = describe_all([plugin], backend).values()
        plan = TrainingPlan(experiment, plugin, method, split_for(data, experiment, None), hardware)
        assert plan.precision == ("bfloat16" if uses_gpu else "float32")


def test_a_classifier_is_recorded_on_the_cpu_though_its_file_imports_torch(
    cli, patches, monkeypatch
):
    monkeypatch.setattr("harness.execution.process.describe_device", lambda device: "a GPU")
    cli("new mine --template sklearn")
    cli.write("methods/mine.py", f"import torch\n{(cli.folder / 'methods/mine.py').read_text()}")
    (row,) = harness.run("mine", patches, budget="smoke", published=True).rows
    assert "thread" in row["device"]
