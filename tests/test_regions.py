"""Regions and controls: whether a score comes from the lungs."""

import shutil

import numpy as np
import pytest
from PIL import Image

import harness
from harness.data.regions import choose_region, read_masks, region_file, region_key
from harness.data.split import label_dataset
from tests.helpers import read_csv, write_chests, write_image

QUICKLY = {"folds": 1, "published": True}


def shown(folder, name):
    data = label_dataset(harness.get_data(folder))
    region = choose_region(data, name)
    return np.load(region_file(data, region, region_key(data, region), 64)), data.dataset.pixels(64)


def conclusion(cli):
    return cli("leaderboard --format markdown").stdout.split("\n\n")[-1].strip()


@pytest.mark.parametrize("plant", ["marker", "lesion"])
def test_a_corner_marker_is_reported_as_a_shortcut_and_a_lesion_is_not(cli, plant):
    write_chests(cli.folder / "set", 60, plant)
    cli.plugin("mine")
    harness.run("mine,thumbnail,border,attributes", "set", **QUICKLY)
    (hidden,) = harness.run("mine", "set", region="no-lungs", **QUICKLY).rows
    (lungs,) = harness.run("mine", "set", region="lungs", **QUICKLY).rows
    assert (hidden["region"], hidden["control"], lungs["control"]) == ("no-lungs", True, False)
    seeing, blind = (hidden, lungs) if plant == "marker" else (lungs, hidden)
    assert seeing["auc"] > 0.95 > 0.75 > blind["auc"]
    assert (sentence := conclusion(cli)).startswith("The best control")
    assert ("has a shortcut" in sentence) == (plant == "marker")
    assert any(clue.warning for clue in harness.check_data("set").shortcuts) == (plant == "marker")

    (found,) = harness.explain("mine", images=8)
    assert found.lung_area == pytest.approx(2 * 38 * 16 / 64**2, abs=0.12)
    assert (found.lung_share > found.lung_area) == (plant == "lesion")
    assert "of the heat lies in the lungs" in found.finding


def test_one_image_without_a_mask_means_a_box_for_all_and_no_lungs_region(cli):
    folder = write_chests(cli.folder / "set", 5, "lesion")
    (lungs, whole), (rest, _) = shown(folder, "lungs"), shown(folder, "no-lungs")
    assert (lungs + rest == whole).all()
    assert (lungs[:, 12:50, 12:28] == whole[:, 12:50, 12:28]).all()
    assert not lungs[:, :, 28:36].any()

    (folder / "masks" / "0-0.png").unlink()
    boxed, _ = shown(folder, "no-lungs")
    assert not boxed[:, 6:54, 6:58].any()
    assert (boxed[:, 54:] == whole[:, 54:]).all()
    error = cli("run --method majority --dataset set --region lungs", code=2).stderr
    assert "COVID-19: 10 of 10\n  normal: 9 of 10" in error


def test_cohens_masks_are_never_used(real_data):
    data = label_dataset(harness.get_data("cohen"), only=["covid", "pneumonia"])
    assert not choose_region(data, "no-lungs").by_masks
    with pytest.raises(harness.InputError, match=r"COVID-19: 415 of 427\n  pneumonia: 0 of 91"):
        choose_region(data, "lungs")


@pytest.mark.parametrize("form", ["ones", "numbered", "bits", "colour", "deep", "jpeg", "larger"])
def test_a_mask_is_the_same_however_it_was_saved(tmp_path, form):
    dataset = harness.get_data(write_chests(tmp_path, 1, "lesion"))
    (expected,) = read_masks(tmp_path, dataset.samples[:1], 64)
    numbered = (expected * np.where(np.arange(64) < 32, 1, 2)).astype(np.uint8)
    pixels = {
        "ones": expected.astype(np.uint8),
        "numbered": numbered,
        "bits": expected,
        "colour": np.array([(0, 0, 0), (255, 0, 0), (0, 255, 0)], np.uint8)[numbered],
        "deep": expected.astype(np.uint16),
        "jpeg": 255 * expected.astype(np.uint8),
        "larger": expected.repeat(5, 0).repeat(5, 1),
    }[form]
    write_image(
        tmp_path / dataset.samples[0].mask, pixels, format="JPEG" if form == "jpeg" else "PNG"
    )
    assert (read_masks(tmp_path, dataset.samples[:1], 64)[0] == expected).all()


@pytest.mark.parametrize("change", [lambda mask: 255 - mask, np.zeros_like])
def test_an_inverted_or_empty_mask_is_named_before_any_training(cli, change):
    path = write_chests(cli.folder / "set", 5, "lesion") / "masks" / "0-3.png"
    write_image(path, change(np.asarray(Image.open(path))))
    error = cli("run --method majority --dataset set --region lungs", code=2).stderr
    assert "0-3.png is empty or inverted" in error


def test_a_model_of_a_region_sees_that_region_wherever_it_is_used(cli):
    folder = write_chests(cli.folder / "set", 15, "lesion")
    (row,) = harness.run("thumbnail", "set", region="lungs", **QUICKLY).rows
    tested = read_csv((cli.folder / row["predictions"]).read_text())
    harness.save_model("thumbnail", "model")
    answers = harness.predict("model", [folder / line["path"] for line in tested])
    expected = [float(line["p_normal"]) for line in tested]
    assert [each["p_normal"] for each in answers] == pytest.approx(expected, rel=1e-4)

    write_image(folder / "masks" / "0-0.png", np.pad(np.full((9, 9), 255, np.uint8), 20))
    (again,) = harness.run("thumbnail", "set", region="lungs", **QUICKLY).rows
    assert again["balanced_log_loss"] != row["balanced_log_loss"]

    shutil.rmtree(write_chests(cli.folder / "other", 3, "lesion", seed=1) / "masks")
    for line in (
        "predict model other/images",
        "evaluate model other",
        "run --method majority --dataset set --region lungs --external other",
    ):
        assert "lung mask" in cli(line, code=2).stderr


def test_the_attributes_control_sees_the_table_and_no_pixel(cli):
    manifest = write_chests(cli.folder / "set", 30, "marker") / "manifest.csv"
    assert harness.run("attributes", "set", folds=1).rows[0]["auc"] < 0.7
    header, *lines = manifest.read_text().splitlines()
    views = (f"{line},{'AP' if 'COVID' in line else 'PA'}" for line in lines)
    manifest.write_text("\n".join([f"{header},ViewPosition", *views]))
    (row,) = harness.run("attributes", "set", folds=1, region="no-lungs").rows
    assert (row["auc"], row["region"]) == (1, "whole")
    assert "harness evaluate" in cli("predict attributes set/images", code=2).stderr
    assert harness.evaluate("attributes", "set").overall["auc"] == 1

    cohort = harness.check_data("set").cohort
    assert cohort["view"] == {
        "AP": {"COVID-19": 60, "normal": 0},
        "PA": {"COVID-19": 0, "normal": 60},
    }
    assert cohort["sex"]["female"] == {"COVID-19": 30, "normal": 30}
    assert "Warning: view alone scores 100%." in cli("data check set").stdout
