"""What two lists, tables or folders share."""

import numpy as np
import pytest
from PIL import Image

import harness
from tests.helpers import noise, write_classes, write_image


def findings(a, b, **options):
    return [(f.kind, f.a, f.b) for f in harness.overlap(a, b, **options).findings]


@pytest.mark.parametrize(
    ("suffix", "header", "row"),
    [(".txt", "", "{2} {0} {1} site"), (".csv", "File;Class;Patient ID\n", "{0};{1};{2}")],
)
def test_every_shared_file_and_patient_is_a_finding_without_the_images(cli, suffix, header, row):
    lists = {
        "train": [
            ("a.png", "x", "1"),
            ("b.png", "x", "2"),
            ("c.png", "y", "3"),
            ("d.png", "y", "4"),
        ],
        "test": [
            ("A.png", "x", "1"),
            ("b.png", "y", "2.0"),
            ("e.png", "y", "003"),
            ("f.png", "y", "5"),
        ],
    }
    for name, rows in lists.items():
        cli.write(name + suffix, header + "\n".join(row.format(*each) for each in rows))
    files = [("file", ["a.png"], ["A.png"]), ("file", ["b.png"], ["b.png"])]
    patients = [("patient", *each[1:]) for each in files] + [("patient", ["c.png"], ["e.png"])]
    assert findings(f"train{suffix}", f"test{suffix}") == files + patients
    printed = " ".join(cli(f"data overlap train{suffix} test{suffix}").stdout.split())
    assert printed.startswith("train and test share 2 files, 0 copied pictures and 3 patients.")
    assert "could not be looked for" in printed


def test_bare_names_show_their_patients_and_exports(cli):
    cli.write("a.txt", "00000001_000.png\nx_png.rf.0a.jpg\ntrain/1.png\n")
    cli.write("b.txt", "00000001_003.png\nx_png.rf.1b.jpg\ntest/1.png\n")
    assert findings("a.txt", "b.txt") == [
        ("copy", ["x_png.rf.0a.jpg"], ["x_png.rf.1b.jpg"]),
        ("patient", ["00000001_000.png"], ["00000001_003.png"]),
    ]


def test_with_the_images_their_pixels_decide(cli):
    picture = np.asarray(Image.fromarray(noise(0, 40)).resize((160, 160), Image.Resampling.BICUBIC))
    images = {"one/1": picture, "one/2": noise(2), "one/3": noise(3)}
    images |= {"other/turned": picture[9:, ::-1], "other/same": noise(2), "other/3": noise(4)}
    for name, pixels in images.items():
        write_image(cli.folder / f"{name}.png", pixels)
    expected = [("file", ["2.png"], ["same.png"]), ("copy", ["1.png"], ["turned.png"])]
    assert findings("one", "other") == expected
    assert [each["kind"] for each in cli.json("data overlap one other")["findings"]] == [
        "file",
        "copy",
    ]


def test_the_real_lists_share_their_known_patients(real_data):
    def patients(version):
        lists = (real_data / "covidx-lists" / f"{part}_{version}.txt" for part in ("train", "test"))
        found = harness.overlap(*lists).findings
        assert {finding.kind for finding in found} <= {"patient"}
        return {finding.patient for finding in found}

    assert (patients("COVIDx6"), patients("COVIDx9A")) == ({"ANON191"}, set())
    assert len(patients("split")) == 264


def test_files_in_both_parts_are_all_listed_and_never_trained_on(cli):
    paths = sorted(write_classes(cli.folder / "set", 12, ["a", "b"]).rglob("*.png"))
    rows = [f"{p},{p.parent.name},train" for p in paths] + [
        f"{p},{p.parent.name},test" for p in paths[::8]
    ]
    cli.write("set/manifest.csv", "\n".join(["path,label,split", *rows]))
    twice = [f"{p.parent.name}/{p.name}" for p in paths[::8]]
    assert cli.json("data check set")["in_several_parts"] == twice
    rows = harness.split("set", protocol="official")
    assert [(r["path"], r["split"]) for r in rows if r["path"] in twice] == [
        (p, "test") for p in twice
    ]
