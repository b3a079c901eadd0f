"""Strangers' tables and trees of folders, as they are downloaded or saved."""

import csv
import io
import re
import shlex
from collections import Counter

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import harness
from tests.helpers import noise, write_image
from tests.test_cards import COHEN
from tests.test_images import dicom

NIH = """Image Index,Finding Labels,Follow-up #,Patient ID,Patient Age,Patient Gender,\
View Position,OriginalImage[Width,Height],
00000001_000.png,Cardiomegaly,0,1,58,M,PA,2682,2749
00000001_001.png,Cardiomegaly|Effusion,1,1,58,M,PA,2894,2729
00000002_000.png,No Finding,0,2,81,F,AP,2500,2048
"""
CHEXPERT = """Path,Sex,Age,Frontal/Lateral,AP/PA,No Finding,Edema,Pleural Effusion
CheXpert-v1.0-small/train/patient00001/study1/view1_frontal.jpg,Female,68,Frontal,AP,1.0,,0.0
CheXpert-v1.0-small/train/patient00001/study2/view1_frontal.jpg,Female,69,Frontal,AP,,1.0,1.0
CheXpert-v1.0-small/train/patient00002/study1/view1_frontal.jpg,Male,41,Frontal,PA,,0.0,
CheXpert-v1.0-small/train/patient00003/study1/view1_frontal.jpg,Male,20,Frontal,PA,,1.0,-1.0
"""
RSNA = """patientId,x,y,width,height,Target
0004cfab-14fd,,,,,0
00436515-870c,264.0,152.0,213.0,379.0,1
00436515-870c,562.0,152.0,256.0,453.0,1
"""
ROBOFLOW = """filename, COVID, Normal, Unlabeled
a_png.rf.0a1.jpg, 1, 0, 0
a_png.rf.b22.jpg, 1, 0, 0
b_jpeg.rf.c3f.jpg, 0, 1, 0
c_png.rf.d4e.jpg, 0, 0, 1
"""
CHEXPERT_FILES = [line.split(",")[0].partition("/")[2] for line in CHEXPERT.splitlines()[1:]]
KINDS = {
    "nih": (
        NIH,
        "Effusion",
        {
            "images_001/images/00000001_000.png": ("no Effusion", "1"),
            "images_001/images/00000001_001.png": ("Effusion", "1"),
            "images_002/images/00000002_000.png": ("no Effusion", "2"),
        },
    ),
    "chexpert": (
        CHEXPERT,
        "Pleural Effusion",
        {
            CHEXPERT_FILES[0]: ("no Pleural Effusion", "patient00001"),
            CHEXPERT_FILES[1]: ("Pleural Effusion", "patient00001"),
            CHEXPERT_FILES[2]: ("no Pleural Effusion", "patient00002"),
            CHEXPERT_FILES[3]: None,
        },
    ),
    "rsna": (
        RSNA,
        "",
        {
            "stage_2_train_images/0004cfab-14fd.dcm": ("0", "0004cfab-14fd"),
            "stage_2_train_images/00436515-870c.dcm": ("1", "00436515-870c"),
            "stage_2_test_images/ffff.dcm": None,
        },
    ),
    "roboflow": (
        ROBOFLOW,
        "",
        {
            "a_png.rf.0a1.jpg": ("COVID", ""),
            "a_png.rf.b22.jpg": ("COVID", ""),
            "b_jpeg.rf.c3f.jpg": ("Normal", ""),
            "c_png.rf.d4e.jpg": None,
        },
    ),
    "cohen": (
        re.sub(r"(?m)^(\d\w*),", r"\1,0,", COHEN).replace("patientid,", "patientid,offset,"),
        "",
        {
            "images/one.jpg": ("COVID-19", "311"),
            "images/two.jpeg": ("COVID-19", "311"),
            "images/three.png": ("pneumonia", "5"),
            "images/four.png": ("normal", "6"),
            "images/five.png": None,
        },
    ),
}


def put(folder, paths):
    for number, path in enumerate(paths):
        write_image(folder / path, noise(number, 8))
        if path.endswith(".dcm"):
            (folder / path).write_bytes(dicom(noise(number, 8), 8))
    return folder


def read(dataset, **options):
    return {s.path: (s.label, s.patient) for s in harness.get_data(dataset, **options).samples}


def save_workbook(path, **sheets):
    """As a spreadsheet does, it takes what looks like a number for one."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append([float(c) if re.fullmatch(r"-?[\d.]+", c) else c or None for c in row])
    book.save(path)
    return book


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return {
        kind: put(tmp_path_factory.mktemp(kind), files) for kind, (_, _, files) in KINDS.items()
    }


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=25)
@given(
    separator=st.sampled_from([",", ";", "\t", "xlsx"]),
    above=st.sampled_from([[], [["Labels, May export"], []], [["Image", "list"], ["", ""]]]),
    case=st.sampled_from([str, str.upper, str.lower]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    habits=st.sets(st.sampled_from(["index", "gaps", "reversed", "decimal comma", "folder"])),
)
def test_a_public_table_as_people_save_it(downloads, kind, separator, above, case, quoting, habits):
    text, finding, files = KINDS[kind]
    header, *rows = csv.reader(io.StringIO(text), skipinitialspace=True)
    rows = [list(map(case, header)), *(row + [""] * (len(header) - len(row)) for row in rows)]
    if "index" in habits:
        rows = [[str(n - 1) if n else "", *row] for n, row in enumerate(rows)]
    if "reversed" in habits:
        rows = [row[::-1] for row in rows]
    if "decimal comma" in habits:
        rows = [[re.sub(r"^(-?\d+)\.0$", r"\1,0", cell) for cell in row] for row in rows]
    rows = above + [each for row in rows for each in [row, [""] * 3][: 1 + ("gaps" in habits)]]
    path = downloads[kind] / ("labels.xlsx" if separator == "xlsx" else "labels.csv")
    if separator == "xlsx":
        save_workbook(path, notes=[["Made in May"]], labels=rows)
    else:
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file, delimiter=separator, quoting=quoting).writerows(rows)
    try:
        found = read(path.parent if "folder" in habits else path, label_from=finding)
    finally:
        path.unlink()
    assert {path: (label.lower(), patient) for path, (label, patient) in found.items()} == {
        path: (each[0].lower(), each[1]) for path, each in files.items() if each
    }


@pytest.mark.parametrize("kind", ["nih", "chexpert"])
def test_every_option_that_the_error_offers_reads_the_table(cli, kind):
    text, finding, files = KINDS[kind]
    put(cli.folder / "set", files)
    cli.write("set/train.csv", text)
    offered = re.findall(r"--label-from (.+)", cli("data check set", code=2).stderr)
    assert shlex.quote(finding) in offered
    for (name,) in map(shlex.split, offered):
        assert {label for label, _ in read("set", label_from=name).values()} == {name, f"no {name}"}
    with pytest.raises(harness.InputError, match="add one of"):
        read("set", label_from="Fracture")
    assert harness.duplicates("set") == []


def test_what_a_table_leaves_out_is_counted_and_the_rest_are_attributes(cli):
    cli.write("train.csv", CHEXPERT), put(cli.folder, CHEXPERT_FILES)
    dataset = harness.get_data("train.csv", label_from="pleural effusion")
    assert "Left out: 1 row marked -1, as uncertain." in dataset.notes
    assert "An empty cell counts as no Pleural Effusion: 1 row." in dataset.notes
    (sample,) = (each for each in dataset.samples if each.path == CHEXPERT_FILES[1])
    assert sample.attributes == {
        **{"sex": "Female", "age": "69", "view": "AP", "Frontal/Lateral": "Frontal", "Edema": "1.0"}
    }


def test_marks_are_numbers_however_written_and_a_stray_one_is_named(cli):
    put(cli.folder, CHEXPERT_FILES)
    clean = read(cli.write("x.csv", CHEXPERT), label_from="Pleural Effusion")
    typed = CHEXPERT.replace("-1.0", "\N{MINUS SIGN}1").replace(",1.0\n", ",1.00E+00\n")
    assert read(cli.write("x.csv", typed), label_from="Pleural Effusion") == clean
    with pytest.raises(harness.InputError, match=r"line 5: Pleural Effusion is '#REF!'"):
        read(cli.write("x.csv", CHEXPERT.replace("-1.0", "#REF!")), label_from="Pleural Effusion")


def test_two_findings_of_one_table_keep_their_results_apart(cli):
    findings = ["Edema", "Mass", "Edema|Mass", "No Finding"]
    put(cli.folder, [f"{n}.png" for n in range(40)])
    cli.write("x.csv", "path,label\n" + "".join(f"{n}.png,{findings[n % 4]}\n" for n in range(40)))
    for finding in findings[:2]:
        harness.run("majority", "x.csv", label_from=finding)
    rows = harness.leaderboard()
    assert [row["command"].split()[-2:] for row in rows] == [
        ["--label-from", f] for f in findings[:2]
    ]
    assert "--dataset x-Mass" in cli("trials majority --dataset x.csv", code=2).stderr


def test_a_download_with_a_table_for_each_part(cli):
    for part in ("train", "valid", "test"):
        put(cli.folder / "export" / part, KINDS["roboflow"][2])
        cli.write(f"export/{part}/_classes.csv", ROBOFLOW)
    samples = harness.get_data("export").samples
    assert Counter(sample.split for sample in samples) == {"train": 3, "val": 3, "test": 3}


def test_a_short_table_is_passed_over_and_a_rival_is_named(cli):
    put(cli.folder / "set", KINDS["nih"][2])
    cli.write("set/Data_Entry.csv", NIH)
    cli.write("set/BBox_List.csv", "Image Index,Finding Label\n00000001_001.png,Mass\n")
    cli.write("set/sample_submission.csv", NIH)
    assert (
        "Not used: the table BBox_List.csv." in harness.get_data("set", label_from="Effusion").notes
    )
    cli.write("set/second.csv", NIH)
    with pytest.raises(harness.InputError, match=r"(?s)label the same images.*second\.csv"):
        harness.get_data("set")


def test_a_workbooks_sheets_are_parts_and_its_merged_cells_fill_their_rows(cli):
    put(cli.folder, [f"scans/{n:03}.png" for n in range(4)])
    header = ["MRN", "Scan", "Diagnosis"]
    train = [header, ["7", "000", "a"], ["", "001", "b"], ["8", "002", "a"]]
    book = save_workbook("list.xlsx", Training=train, Test=[header, ["9", "003", "b"]])
    book["Training"].merge_cells("A2:A3")
    book.save("list.xlsx")
    found = sorted((s.path, s.patient, s.split) for s in harness.get_data("list.xlsx").samples)
    assert [each[1:] for each in found] == [*zip("7789", ["train"] * 3 + ["test"], strict=True)]
    book["Test"]["XFD1000000"] = 1
    book.save("list.xlsx")
    assert "reaches to cell XFD1000000" in cli("data split list.xlsx", code=2).stderr
    cli.write("list.xlsx", "path,label")
    assert "Cannot read the workbook" in cli("data split list.xlsx", code=2).stderr


@pytest.mark.parametrize(
    "text",
    [
        "picture,dx\n1.png,covid\n2.png,normal",
        "id,class_id,class_name\n1,0,covid\n2,1,normal",
        "name,file,label\nAnn,1.png,covid\nBob,2.png,normal",
        "path,label\nC:\\Users\\me\\set\\images\\covid\\1.png,covid\n/old/images/normal/2.png,normal",
    ],
)
def test_other_ways_of_naming_files_and_classes(cli, text):
    put(cli.folder, ["images/covid/1.png", "images/normal/2.png"])
    expected = {"images/covid/1.png": ("covid", ""), "images/normal/2.png": ("normal", "")}
    assert read(cli.write("list.csv", text)) == expected


def test_namesakes_are_told_apart_by_their_row_or_else_are_named(cli):
    put(cli.folder, ["a/1.png", "b/1.png"])
    assert read(cli.write("x.csv", "file,label\n1.png,b")) == {"b/1.png": ("b", "")}
    with pytest.raises(harness.InputError, match=r"could be a/1\.png or b/1\.png"):
        read(cli.write("x.csv", "file,label\n1.png,c"))


def test_a_missing_file_is_not_taken_for_its_namesake(cli):
    put(cli.folder, CHEXPERT_FILES[:1])
    with pytest.raises(harness.InputError, match="3 files"):
        read(cli.write("train.csv", CHEXPERT), label_from="Edema")


def test_a_table_beside_class_folders_gives_their_patients(cli):
    put(cli.folder / "set", ["COVID/1.png", "Normal/2.png"])
    cli.write("set/metadata.csv", "file,Patient ID,age\n1.png,A,50\n2.png,B,60")
    assert read("set") == {"COVID/1.png": ("COVID", "A"), "Normal/2.png": ("Normal", "B")}


def test_a_choice_that_names_nothing_is_an_error(patches):
    with pytest.raises(harness.InputError, match="--patient-from ward names nothing"):
        harness.split(patches, patient_from="ward")


TREES = [
    "{part}/{label}",
    "{part}_set/{label}",
    "{label}/{Part}Data",
    "seg_{part}/seg_{part}/{label}",
    "{label}_{part}",
    "{site}/{label}",
    "{label}/{site}",
    "export/{site}/{part}/{label}/images",
    "{label}/{site}/{patient}",
    "{site}/{label}/{patient}/study1",
    "{patient}/{label}",
    "{part}/{label}/{patient}",
]


@pytest.mark.parametrize("tree", TREES)
@pytest.mark.parametrize(
    ("labels", "sites", "ids"),
    [
        (("COVID", "Normal"), ("north", "south"), "K{}x"),
        (("fractured", "whole"), ("Hospital A", "Hospital B"), "patient{}"),
    ],
)
def test_a_tree_gives_its_real_classes_parts_sites_and_patients(tmp_path, tree, labels, sites, ids):
    expected = {}
    for n in range(24):
        own = {"label": labels[n % 2], "site": sites[n // 2 % 2], "patient": ids.format(n)}
        own["part"] = "test" if n >= 16 else "train"
        facts = [
            own[key] if key in tree.lower() else "" for key in ("label", "site", "patient", "part")
        ]
        expected[f"{tree.format(**own, Part=own['part'].title())}/{n}.png"] = tuple(facts)
    samples = harness.get_data(put(tmp_path, expected)).samples
    assert {s.path: (s.label, s.source, s.patient, s.split) for s in samples} == expected


def test_two_levels_that_could_be_classes_need_a_choice(tmp_path):
    put(tmp_path, [f"{a}/{b}/1.png" for a in ("north", "south") for b in ("wet", "dry")])
    with pytest.raises(harness.InputError, match=r"--label-from folder:2  \(dry, wet\)"):
        read(tmp_path)
    assert {label for label, _ in read(tmp_path, label_from="folder:2").values()} == {"wet", "dry"}


@pytest.mark.parametrize(
    ("folders", "classes"),
    [
        (["train/COVID", "test/COVID-19", "train/Normal", "test/normal"], 2),
        (["train/Lung_Opacity", "test/lung opacity", "train/TB", "test/Tuberculosis"], 2),
        (["COVID+", "COVID-"], 2),
        (["test positive", "test negative"], 2),
        (["pneumonia/viral", "pneumonia/bacterial", "normal"], 2),
        (["a/COVID", "a/Normal", "a/Other", "b/export/COVID", "b/export/Other"], 3),
    ],
)
def test_spellings_are_one_class_and_different_classes_are_not(tmp_path, folders, classes):
    found = read(put(tmp_path, [f"{folder}/1.png" for folder in folders]))
    assert (len(found), len({label for label, _ in found.values()})) == (len(folders), classes)


def test_no_file_in_a_class_folder_vanishes_uncounted(cli):
    aside = ["a/.hidden.png", "a/masks/9.png", "set/a/1.png", "overview.png"]
    put(cli.folder / "set", ["a/1.png", "b/2.png", "b/2_mask.png", *aside])
    (cli.folder / "set/set/a/1.png").write_bytes((cli.folder / "set/a/1.png").read_bytes())
    cli.write("set/a/notes.txt", "text"), cli.write("set/b/scan.nii.gz", "volume")
    dataset = harness.get_data("set", skip_unreadable=True)
    assert {s.path: s.mask for s in dataset.samples} == {"a/1.png": "", "b/2.png": "b/2_mask.png"}
    assert len([n for n in dataset.notes if re.fullmatch(r"Not used .*: 1 file\.", n)]) == 5
    assert [line.partition(":")[0] for line in dataset.skipped] == ["b/scan.nii.gz"]
