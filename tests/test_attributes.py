"""What a sample carries besides its class: attributes, and a lung mask."""

from collections import Counter

import pytest

import harness
from tests.helpers import write_image
from tests.test_images import PICTURE, dicom


def samples_of(dataset):
    return {sample.path: sample for sample in harness.get_data(dataset).samples}


@pytest.mark.parametrize(
    "header", ["age,sex,view", "Patient Age,Patient Gender,View Position", "AGE (years),Sex,AP/PA"]
)
def test_every_other_column_is_an_attribute(cli, header):
    write_image(cli.folder / "a.png"), write_image(cli.folder / "b.png")
    lines = ['a.png,x,61,F,PA,"two\nlines",1,2', "b.png,y,NA,,AP,,,"]
    samples = samples_of(
        cli.write("list.csv", "\n".join([f"path,label,{header},Notes,Notes,", *lines]))
    )
    assert samples["a.png"].attributes == {
        **{"age": "61", "sex": "F", "view": "PA"},
        **{"Notes": "two\nlines", "Notes (column 7)": "1", "(column 8)": "2"},
    }
    assert samples["b.png"].attributes == {"view": "AP"}


def test_dicom_tags_fill_in_what_the_table_lacks(cli):
    tags = {"PatientAge": "018M", "PatientSex": "M", "ViewPosition": "AP"}
    (cli.folder / "a.dcm").write_bytes(dicom(PICTURE, 8, **tags))
    (sample,) = samples_of(cli.write("list.csv", "path,label,view\na.dcm,x,PA")).values()
    assert sample.attributes == {"age": "1.5", "sex": "M", "view": "PA"}


@pytest.mark.parametrize(
    "masks",
    [
        ("a/masks/1.png", "b/masks/1.png"),
        ("a/Lung Masks/1_mask.jpg", "b/Lung Masks/1_mask.jpg"),
        ("masks/a/1.png", "masks/b/1.png"),
    ],
)
def test_each_image_gets_its_own_mask(cli, masks):
    for path in (
        "a/images/1.png",
        "a/images/2.png",
        "b/images/1.png",
        "a/infection masks/2.png",
        *masks,
    ):
        write_image(cli.folder / "set" / path)
    assert {path: sample.mask for path, sample in samples_of("set").items()} == {
        "a/images/1.png": masks[0],
        "a/images/2.png": "",
        "b/images/1.png": masks[1],
    }


def test_a_mask_that_fits_two_images_goes_to_neither(cli):
    for path in ("a/1.png", "b/1.png", "masks/1.png"):
        write_image(cli.folder / "set" / path)
    dataset = harness.get_data("set")
    assert not any(sample.mask for sample in dataset.samples)
    assert "No lung mask for 2 images: several names match." in dataset.notes


def test_a_column_names_the_masks(cli):
    for name in ("a", "b", "lungs"):
        write_image(cli.folder / f"{name}.png")
    dataset = harness.get_data(
        cli.write("list.csv", "path,label,Mask\na.png,x,LUNGS.png\nb.png,y,gone")
    )
    assert {s.path: s.mask for s in dataset.samples} == {"a.png": "lungs.png", "b.png": ""}
    assert "The column of masks names no file for 1 image." in dataset.notes
    assert not any("unlisted" in note for note in dataset.notes)


def test_real_sets_carry_their_masks_and_attributes(real_data):
    cohen = samples_of("cohen").values()
    assert Counter(sample.label for sample in cohen if sample.mask)["COVID-19"] == 415
    assert all("view" in sample.attributes for sample in cohen)
    assert {sample.attributes.get("sex") for sample in cohen} == {"F", "M", None}
    nlm = samples_of(real_data / "nlm-tb").values()
    assert sum(s.mask == s.path.replace("CXR_png", "masks") for s in nlm) == 704


def test_no_result_stores_an_attribute(cli, patches):
    lines = [
        f"{path},{path.parent.name},secret-{n}" for n, path in enumerate(patches.rglob("*.png"))
    ]
    harness.run("majority", cli.write("list.csv", "\n".join(["path,label,ward", *lines])))
    assert not any("secret" in path.read_text() for path in cli.folder.glob("results/*/*/*"))
