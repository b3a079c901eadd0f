import json
import shutil

import pandas as pd
import pytest
from PIL import Image

import harness
from tests.helpers import ROOT, write_chests, write_classes


@pytest.fixture
def trained(cli):
    """A stored and a saved model, and a new set with some of what they have seen."""
    folder = write_chests(cli.folder / "first", 15, "lesion")
    harness.run("thumbnail", "first", folds=1, published=True)
    harness.save_model("thumbnail", "model")
    own = pd.read_csv(folder / "manifest.csv").merge(
        pd.DataFrame(harness.split("first"))[["path", "split"]]
    )
    seen = own[own.split != "test"].to_dict("records")
    new = write_chests(cli.folder / "new", 10, "lesion", seed=1)
    frame = pd.read_csv(new / "manifest.csv")
    shutil.copy(folder / seen[0]["path"], new / frame.path[0])
    Image.open(folder / seen[1]["path"]).save(new / frame.path[1], format="TIFF")
    frame.loc[2, "patient"] = frame.patient[0]  # A second image of a patient whom a copy shows.
    frame.loc[3, ["patient", "source"]] = seen[2]["patient"], seen[2]["source"]
    frame.loc[[0, 1, 2], "patient"] = [seen[n]["patient"] for n in (0, 1, 0)]
    frame.loc[4, "label"] = "tuberculosis"
    frame.to_csv(new / "manifest.csv", index=False)
    return own


def test_it_leaves_out_what_the_model_has_seen_as_a_run_does(cli, trained):
    found = cli.json("evaluate thumbnail new --by sex --specificity 0.9 --predictions new.csv")
    assert found["left_out"] == {"seen": 2, "of_seen_patients": 2, "of_other_classes": 1}
    assert found["checked_for"] == "copies and patients"
    assert sum(each["n_test"] for each in found["subgroups"].values()) == found["n_test"] == 35
    assert found["operating_point"]["sensitivity"] == 1
    assert harness.score("new.csv").confusion == found["confusion"]
    assert "exists already" in cli("evaluate thumbnail new --predictions new.csv", code=2).stderr
    (row,) = harness.run("thumbnail", "first", folds=1, published=True, external=["new"]).rows
    assert row["external"]["new"]["brier"] == pytest.approx(found["brier"], rel=1e-3)
    assert harness.evaluate("model", "first").confusion == row["confusion"]


def test_a_saved_model_keeps_digests_alone_and_says_what_they_cannot_find(cli, trained):
    kept = " ".join(path.read_text() for path in (cli.folder / "model").rglob("*.json"))
    assert not any(f'"{word}"' in kept for word in [*trained.patient, *trained.path, "first"])
    assert set(json.loads((cli.folder / "model/training/record.json").read_text())) == {
        *("seen", "card", "validation")
    }
    elsewhere = {"HARNESS_CACHE": cli.folder / "empty"}
    found = cli.json("evaluate model new --specificity 0.9", env=elsewhere)
    assert found["left_out"] == {"seen": 2, "of_seen_patients": 1, "of_other_classes": 1}
    assert "Only exact copies could be checked" in cli("evaluate model new").stdout
    whole = harness.evaluate("model", "new", trained_on="first")
    assert (whole.overall.support, whole.checked_for) == (35, "copies and patients")
    with pytest.raises(harness.InputError, match="none of the images"):
        harness.evaluate("model", "new", trained_on=write_classes(cli.folder / "wrong", 2))

    shutil.rmtree("first")
    gone = harness.evaluate("thumbnail", "new")
    assert (gone.left_out["seen"], gone.checked_for) == (2, "exact copies")


def test_a_model_of_an_earlier_format_says_that_it_has_no_record(cli, patches):
    model = ROOT / "tests" / "formats" / "models-1" / "thumbnail"
    printed = " ".join(cli(f"evaluate {model} {patches}").stdout.split())
    assert "no record of what it has seen" in printed
    assert (
        "nothing to score"
        in cli(f"evaluate {model} {patches} --trained-on {patches}", code=2).stderr
    )


def test_a_model_of_finer_classes_is_scored_on_the_sets_wider_one(cli, patches):
    harness.run("thumbnail", patches, budget="smoke")
    folder = write_classes(cli.folder / "two", 60, ["Covid", "non-covid"])
    found = harness.evaluate("thumbnail", folder)
    assert found.classes == ["COVID-19", "non-covid"]
    assert found.overall["accuracy"] == 1
    assert "The model's normal and pneumonia count as non-covid." in found.notes
