"""Saved models, and the pictures of what they look at."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import harness
from harness.api.heat_maps import border_mask, heat_share
from harness.torchnet import explain
from tests.helpers import PATCH_SIDE, PATCHES, Cli, noise, read_csv, write_image
from tests.networks import stage_and_job


@pytest.mark.parametrize(
    ("method", "suffix"),
    [
        ("sqnet", ".safetensors"),
        ("bayesian-cnn", ".keras"),
        ("covidnet-rf", ".skops"),
        ("fusion", ".skops"),
    ],
)
def test_a_saved_model_gives_the_same_probabilities_in_a_new_process(demo_run, cli, method, suffix):
    stored = read_csv((demo_run.folder / demo_run.rows()[method]["predictions"]).read_text())[::7]
    files = [str(harness.get_data("demo").root / line["path"]) for line in stored]
    cli(f"save {method} kept --out {demo_run.folder}")
    assert suffix in {path.suffix for path in (cli.folder / "kept").rglob("*")}
    printed = cli(f"predict kept {' '.join(files)}", env={"HARNESS_CACHE": cli.folder / "empty"})
    assert "not a diagnosis" in printed.stderr
    for new, old in zip(read_csv(printed.stdout), stored, strict=True):
        names = [name for name in old if name.startswith("p_")]
        assert [float(new[n]) for n in names] == pytest.approx(
            [float(old[n]) for n in names], abs=1e-3
        )


def test_predict_refuses_a_bad_image_and_a_damaged_model(demo_run, cli):
    harness.save_model("thumbnail", "kept", out=demo_run.folder)
    cli.write("notes.png", "text")
    assert "notes.png: not an image" in cli("predict kept notes.png", code=2).stderr
    next((cli.folder / "kept").rglob("*.skops")).write_bytes(b"")
    assert "damaged" in cli("predict kept notes.png", code=2).stderr
    assert "exists already" in cli(f"save thumbnail kept --out {demo_run.folder}", code=2).stderr


@pytest.fixture(scope="module")
def on_patches(tmp_path_factory):
    """Methods that have learned a set whose class is a bright patch in a known place."""
    cli, (top, left) = Cli(tmp_path_factory.mktemp("explain")), PATCHES["normal"]
    for index in range(120):
        pixels = noise(index)
        pixels[top : top + PATCH_SIDE, left : left + PATCH_SIDE] += 50 * (index % 2)
        write_image(cli.folder / "set" / ("clear", "patch")[index % 2] / f"{index}.png", pixels)
    cli("new in-torch")
    cli("new in-keras --template keras")
    cli(
        "run --method in-torch,in-keras,thumbnail --dataset set --budget smoke --published --set "
        "epochs=6"
    )
    assert all(row["accuracy"] == 1 for row in cli.rows().values())
    return cli


@pytest.mark.parametrize(
    ("method", "kind"),
    [
        *((m, k) for m in ("in-torch", "in-keras") for k in ("cam", "gradcam", "occlusion")),
        ("thumbnail", "auto"),
    ],
)
def test_each_heat_map_peaks_on_the_patch(on_patches, monkeypatch, method, kind):
    monkeypatch.chdir(on_patches.folder)
    (found,) = harness.explain(method, kind=kind)
    maps = [
        heat
        for heat, path in zip(found.maps, found.images, strict=True)
        if path.startswith("patch")
    ]
    assert len(maps) == 12
    for heat in maps:
        peak = (
            np.array(np.unravel_index(heat.argmax(), heat.shape)) * 64 / len(heat)
            - PATCHES["normal"]
        )
        assert ((peak >= -1) & (peak <= PATCH_SIDE + 1)).all()
    assert "of the heat lies in the border" in found.finding
    assert Image.open(found.path).width > 1000


@pytest.mark.parametrize(
    ("name", "index"), [("bayes-squeezenet", 0), ("covidnet", 0), ("fusion", 0)]
)
def test_grad_cam_agrees_with_the_grad_cam_package(name, index):
    from pytorch_grad_cam import GradCAM
    from pytorch_grad_cam.utils.image import scale_cam_image
    from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget

    stage, job = stage_and_job(name, index, images=6, batch_size=6)
    model, targets = stage.fit(job), job.val.labels
    if name == "bayes-squeezenet":  # One step from its zero start leaves too faint a map.
        torch.nn.init.normal_(model.network.classifier[1].weight, std=0.1)
    inputs = model.to_input(job.val.inputs)
    ours = model.heat_maps(job.val.inputs, targets, "gradcam")
    layer = model.network.get_submodule(explain.map_layer(model.network, inputs, 4))
    with GradCAM(model.network, [layer]) as package, torch.enable_grad():
        theirs = package(inputs, [ClassifierOutputTarget(int(target)) for target in targets])
    assert theirs.max() > 0.9
    np.testing.assert_allclose(
        scale_cam_image(scale_cam_image(ours, (128, 128))), theirs, atol=1e-3
    )


def test_the_border_is_the_outer_eighth():
    heat = np.zeros((2, 64, 64))
    heat[0, 7, 30] = heat[1, 8, 30] = 1
    assert heat_share(heat, border_mask(64)) == 0.5
    assert heat_share(np.ones((1, 64, 64)), border_mask(64)) == 1 - 0.75**2


def test_layers_clusters_and_searches_are_drawn(demo_run, cli):
    shutil.copytree(demo_run.folder / "results", "results")
    assert "layers" in cli("explain covidnet --kind layers").stdout
    assert "Rand index" in cli("explain sqnet --kind clusters").stdout
    assert "occlusion works for every method" in cli("explain covidnet --kind cam", code=2).stderr
    table = cli("trials fusion").stdout
    assert all(
        words in table for words in ("efficientnet", "learning_rate", "wide-network", "Time")
    )
    assert {path.name for path in cli.folder.rglob("*.png")} == {
        *("covidnet-layers.png", "sqnet-clusters.png", "fusion-convergence.png"),
        *(f"fusion-{stage}-settings.png" for stage in ("efficientnet", "mobilenet", "heads")),
    }
