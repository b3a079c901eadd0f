import pytest
from hypothesis import given
from hypothesis import strategies as st

import harness
from harness.storage.csv_files import read_table, write_table
from tests.helpers import write_image

CLEAN = "path,label,patient\nimg/a.png,covid,007\nimg/b.png,covid,7\nimg/c d.png,normal,1e3\n"
SAMPLES = {
    ("img/a.png", "covid", "007"),
    ("img/b.png", "covid", "7"),
    ("img/c d.png", "normal", "1e3"),
}


@pytest.fixture
def load(tmp_path):
    for name in ("a", "b", "c d"):
        write_image(tmp_path / "img" / f"{name}.png")

    def load(text, encoding="utf-8"):
        (tmp_path / "list.csv").write_bytes(text.encode(encoding))
        return harness.get_data(tmp_path / "list.csv")

    return load


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "Ward 3, May,,\n\n" + CLEAN.replace("\n", ",,\n,,,\n"),
        CLEAN.replace("path,label,patient", "File Name,CLASS,Patient_ID"),
        CLEAN.replace("img/", ".\\IMG\\"),
        CLEAN.replace(".png", ""),
        CLEAN + "img/a.png,covid,007\n",
        "".join(f"{n},{line}\n" for n, line in zip(["", 0, 1, 2], CLEAN.splitlines(), strict=True)),
    ],
)
def test_a_manifest_as_people_save_it_gives_the_same_samples(load, text):
    assert {(s.path, s.label, s.patient) for s in load(text).samples} == SAMPLES


def test_labels_that_differ_in_case_are_one_class(load):
    assert len({sample.label for sample in load(CLEAN.replace("covid,7", "COVID,7")).samples}) == 2


def test_absolute_paths_are_made_relative(load, tmp_path):
    assert {s.path for s in load(CLEAN.replace("img/", f"{tmp_path}/img/")).samples} == {
        s[0] for s in SAMPLES
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("label", "kind"), "--label-from kind"),
        (CLEAN.replace("covid,7", ",7"), "line 3: the label is empty"),
        (
            CLEAN + "img/a.png,normal,007\n",
            "img/a.png is listed twice, with the label 'covid' and 'normal'",
        ),
        (CLEAN.replace("covid,7", "covid,7,8"), "line 3: more cells"),
        (CLEAN.replace("covid,007", '"covid,007'), "quote left open"),
        (
            "file,label,image\nimg/a.png,x,img/b.png",
            "'file' and 'image' could each be",
        ),
        (CLEAN.replace("patient", "split"), "line 2: the split '007' is not train, val or test"),
        (
            CLEAN.replace("a.png", "x.png").replace("b.png", "y.png"),
            r"(?s)2 files.*x\.png: no such file.*y\.png",
        ),
        ("path,label\n", "No labelled images"),
    ],
)
def test_a_bad_manifest_gets_its_cause(load, text, cause):
    with pytest.raises(harness.InputError, match=cause):
        load(text)


def test_another_encoding_gets_the_remedy(load):
    with pytest.raises(harness.InputError, match="CSV UTF-8"):
        load(CLEAN, "utf-16")


def test_a_name_without_a_suffix_is_refused_if_two_files_match(load, tmp_path):
    write_image(tmp_path / "img" / "b.jpg")
    with pytest.raises(harness.InputError, match=r"img/b: could be b\.jpg or b\.png"):
        load(CLEAN.replace(".png", ""))


def test_repeated_rows_and_unlisted_files_are_reported(load):
    notes = load("path,label\nimg/a.png,x\nimg/a.png,x\n").notes
    assert {"Counted once: 1 repeated row.", "Not used: 2 unlisted images."} <= set(notes)


CELL = (
    st.text(st.characters(exclude_categories=["Cc", "Cs", "Zl", "Zp"]), min_size=1)
    .map(lambda text: " ".join(text.split()))
    .filter(bool)
)


@given(st.lists(st.tuples(CELL, CELL).filter(lambda row: row != ("path", "label")), max_size=5))
def test_any_text_survives_a_table(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "table.csv"
    path.write_text(write_table(["path", "label"], rows), "utf-8")
    assert [tuple(row.cells.values()) for row in read_table(path, ["path", "label"], {})] == rows


def test_a_spreadsheet_runs_nothing_that_we_write():
    assert (
        write_table(["a"], [["=1+1"], ["@SUM(A1)"], ["-2+3"], ["-1"]])
        == "a\n'=1+1\n'@SUM(A1)\n'-2+3\n-1\n"
    )
