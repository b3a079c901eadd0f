"""Who is one patient, within a data set and between two."""

import re
import unicodedata
from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

import harness
from harness.common.ids import patient_key
from harness.data.split import label_dataset
from tests.helpers import noise, read_csv
from tests.test_images import dicom
from tests.test_layouts import put

PAIRS = [{2 * n, 2 * n + 1} for n in range(12)]


def grouped(dataset, paths, **options):
    """The sets of places in `paths` that form a group."""
    data, members = label_dataset(harness.get_data(dataset, **options)), defaultdict(set)
    for sample, group in zip(data.dataset.samples, data.groups, strict=True):
        members[group].add(paths.index(sample.path))
    return sorted(members.values(), key=min)


def manifest(cli, heading, ids, name="set"):
    paths = [f"{n}.png" for n in range(len(ids))]
    put(cli.folder / name, paths)
    rows = (f"{n}.png,{'ab'[n // 2 % 2]},{each}\n" for n, each in enumerate(ids))
    cli.write(f"{name}/manifest.csv", f"path,label,{heading}\n{''.join(rows)}")
    return paths


@pytest.mark.parametrize(
    "spellings",
    [
        ("7", "7.0", "007", " 7 ", "7,0"),
        ("José", unicodedata.normalize("NFD", "José"), "JOSÉ"),
        ("P-012", "p 12", "P_12", "p12"),
    ],
)
def test_spellings_of_an_id_are_one_patient(spellings):
    assert len(set(map(patient_key, spellings))) == 1


@given(st.lists(st.lists(st.integers(1, 999), min_size=1, max_size=3).map(tuple), unique=True))
def test_different_ids_stay_different(ids):
    assert len({patient_key("-".join(map(str, each))) for each in ids}) == len(ids)


@pytest.mark.parametrize(
    "heading", ["case_id", "MRN", "patient_code", "Subject No.", "PatientID", "Hospital No", "Pt #"]
)
def test_an_ordinary_heading_gives_the_patients(cli, heading):
    paths = manifest(cli, heading, [f"{n // 2}{'.0' * (n % 2)}" for n in range(24)])
    assert grouped("set", paths) == PAIRS


@pytest.mark.parametrize("heading", ["study_id", "ID", "Accession Number", "Pasient"])
def test_a_column_that_looks_like_an_id_stops_the_run_with_its_option(cli, heading):
    paths = manifest(cli, heading, [f"K{n // 2}" for n in range(24)])
    error = cli("run --method majority --dataset set", code=2).stderr
    assert re.findall(r"--patient-from '?([^'\n]+)", error) == [heading, "none"]
    assert grouped("set", paths, patient_from=heading) == PAIRS
    assert len(grouped("set", paths, patient_from="none")) == 24


@pytest.mark.parametrize(
    ("heading", "cell"),
    [("image_id", "{n}"), ("scanner_id", "S{few}"), ("date", "2020030{few}"), ("weight", "7{few}")],
)
def test_a_column_that_hides_no_patient_stops_nothing(cli, heading, cell):
    paths = manifest(cli, heading, [cell.format(n=n, few=n % 6) for n in range(24)])
    assert len(grouped("set", paths)) == 24


def test_a_patient_that_is_only_inferred_does_not_excuse_an_unused_id(cli):
    paths = [f"case{n}.png" for n in range(24)]
    put(cli.folder, paths)
    rows = (f"{path},a,{n // 2}" for n, path in enumerate(paths))
    with pytest.raises(harness.InputError, match="--patient-from study_id"):
        harness.get_data(cli.write("x.csv", "\n".join(["path,label,study_id", *rows])))


def test_other_tables_in_a_folder_change_nothing_and_are_not_quoted(cli):
    paths = [f"{'ab'[n % 2]}/{n}.png" for n in range(24)]
    put(cli.folder / "set", paths)
    cli.write("set/ward.csv", "secret,42\nhidden,43")
    cli.write("set/mine.csv", "\n".join(["path,predicted,group", *(f"{p},a,g" for p in paths)]))
    assert len(grouped("set", paths)) == 24
    (note,) = (note for note in harness.get_data("set").notes if "ward.csv" in note)
    assert "secret" not in note


def test_of_two_columns_of_patients_the_wider_is_taken_or_a_choice_is_asked_for(cli):
    paths = manifest(cli, "subject_id,MRN", [f"{n},{n // 2}" for n in range(24)])
    assert grouped("set", paths) == PAIRS
    manifest(cli, "subject_id,MRN", [f"{n // 3},{n // 2}" for n in range(24)])
    with pytest.raises(harness.InputError, match="--patient-from MRN"):
        harness.get_data("set")


@pytest.mark.parametrize(
    "pattern",
    [
        "chest_xray/train/{label}/person{p}_bacteria_{n}.jpeg",
        "{label}/NORMAL2-IM-{p:04}-000{v}.jpeg",
        "{label}/VIRUS-61{p}-000{v}.jpeg",
        "{label}/{p:08}_00{v}.png",
        "{label}/scan{p}_png.rf.{n}a0f.jpg",
        "{label}/person{p}_virus_{n}_jpeg.rf.{n}a0f.jpg",
        "{label}/sub-S0{p}_ses-E{n}.png",
        "{label}/Patient {p} day {v}.png",
        "{label}/patient{p:05}/study{v}/view1.jpg",
        "{label}/p10/p1000{p}/s5{n}/IM-0001-0001.jpg",
        "{label}/K{p}/{v}.png",
        "{label}/S00{p}/{v}.png",
        "{label}/2012{p:04}/{v}.png",
        "{label}/upload{n}/patient{p}_{v}.png",
    ],
)
@pytest.mark.parametrize("listed", [False, True])
def test_patients_come_from_paths_and_names(cli, pattern, listed):
    labels = ["ab"[n // 2 % 2] for n in range(24)]
    paths = [pattern.format(label=labels[n], p=n // 2, v=n % 2, n=n) for n in range(24)]
    put(cli.folder / "set", paths)
    if listed:
        cli.write(
            "set/manifest.csv", "\n".join(["path,label", *map("{},{}".format, paths, labels)])
        )
    assert grouped("set", paths) == PAIRS


@pytest.mark.parametrize(("tag", "groups"), [("X{}", 12), ("ANONYMOUS", 24), ("4711", 24)])
def test_dicom_tags_give_patients_unless_they_are_all_alike(cli, tag, groups):
    paths = [f"{'ab'[n // 2 % 2]}/visit{n}/1.dcm" for n in range(24)]
    put(cli.folder / "set", paths)
    for n, path in enumerate(paths):
        (cli.folder / "set" / path).write_bytes(dicom(noise(n, 8), 8, PatientID=tag.format(n // 2)))
    assert len(grouped("set", paths)) == groups


def test_every_run_says_how_it_grouped_and_publishes_no_id(cli):
    manifest(cli, "MRN", [f"secret{n // 2}" for n in range(24)] + ["", "NA"])
    for _ in range(2):
        printed = cli("run --method majority --dataset set")
        for text in (" ".join(each.split()) for each in (printed.stderr, printed.stdout)):
            assert "from the column 'MRN', and by copy: 12 patients, 14 groups." in text
            assert "Split by image, since no patient is known: 2 images." in text
    assert not any("secret" in path.read_text() for path in cli.folder.glob("results/*/*/*"))


def external_run(cli, ids, sources=("", ""), **options):
    """The external set has new images of every patient and new patients."""
    manifest(cli, "patient,source", [f"{ids.format(n // 2)},{sources[0]}" for n in range(40)])
    put(cli.folder / "later", [f"{n}.png" for n in range(100, 170)])
    rows = [f"{140 + n}.png,a,{ids.format(n)},{sources[1]}" for n in range(30)]
    cli.write("later/manifest.csv", "\n".join(["path,label,patient,source", *rows]))
    (row,) = harness.run("majority", "set", external=["later"], folds=1, **options).rows
    seen = {int(r["path"][:-4]) // 2 for r in harness.split("set") if r["split"] != "test"}
    (file,) = cli.folder.glob("results/*/*/*.on-later.csv")
    return row, seen, {int(line["path"][:-4]) - 140 for line in read_csv(file.read_text())}


@pytest.mark.parametrize(
    ("ids", "sources"), [("{}", ("", "")), ("P{}", ("x", "X")), ("4471{:03}", ("x", "y"))]
)
def test_external_images_of_training_patients_are_left_out_and_counted(cli, ids, sources):
    _, seen, scored = external_run(cli, ids, sources)
    assert scored == set(range(30)) - seen
    assert f"{len(seen)} other images of their patients" in cli.pages()


@pytest.mark.parametrize(("sources", "separate_ids"), [(("x", "y"), False), (("", ""), True)])
def test_two_hospitals_patients_with_one_number_are_two_people(cli, sources, separate_ids):
    assert len(external_run(cli, "{}", sources, separate_ids=separate_ids)[2]) == 30


def test_a_copy_gives_away_its_patient_under_another_id(cli):
    manifest(cli, "patient", [n // 2 for n in range(40)])
    first = min(int(r["path"][:-4]) for r in harness.split("set") if r["split"] == "train")
    put(cli.folder / "later", [f"{n}.png" for n in range(50)])
    rows = [f"{first}.png,a,39", "45.png,a,39", "46.png,a,1", "47.png,b,2"]
    cli.write("later/manifest.csv", "\n".join(["path,label,patient", *rows]))
    (row,) = harness.run("majority", "set", external=["later"]).rows
    assert row["external"]["later"]["n_test"] == 2
    assert "1 duplicate of training or validation images, and 1 other image" in cli.pages()
