"""Each card against a miniature of its download, as it unpacks."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import harness
from harness.data.cards import card_names, load_card
from harness.data.layouts.labelling import Labeller
from harness.data.layouts.lists import parse_list
from tests.helpers import write_classes, write_image

IGNORED = None
RADIOGRAPHY, OZTURK = "COVID-19_Radiography_Dataset", "COVID-19-master/X-Ray Image DataSet"
COHEN = """patientid,finding,view,modality,folder,filename,clinical_notes,
311a,Pneumonia/Viral/COVID-19,PA,X-ray,images,one.jpg,"fever, cough
and more",
311b,"COVID-19, ARDS",AP Supine,X-ray,images,two,,
5,Pneumonia/Bacterial/Streptococcus,PA,X-ray,images,three.png,,
6,No Finding,AP,X-ray,images,four.png,,
7,todo,PA,X-ray,images,five.png,,
8,COVID-19,Axial,CT,volumes,scan.nii.gz,,
9,COVID-19,L,X-ray,images,side.png,,
"""
READING = "Patient's Sex: F \nPatient's Age: 027Y\nnormal"
DOWNLOADS = {
    "covidx": {
        "train_split.txt": "1 person1_virus_6.jpeg viral\n2 cohen.jpg COVID-19\n",
        "test_split.txt": "10 IM-0001-0001.jpeg normal\n",
        "chest_xray/test/PNEUMONIA/person1_virus_6.jpeg": ("viral", "1"),
        "chest_xray/chest_xray/test/PNEUMONIA/person1_virus_6.jpeg": IGNORED,
        "chest_xray/train/NORMAL/IM-0001-0001.jpeg": ("normal", "10"),
        "covid-chestxray-dataset-a1ed/images/cohen.jpg": ("COVID-19", "2"),
        "covid-chestxray-dataset-a1ed/images/unlisted.jpg": IGNORED,
    },
    "covidx-9a": {
        "train_COVIDx9A.txt": "COVID 1 COVID(1).png COVID-19 sirm\n",
        "test_COVIDx9A.txt": "47c7 47c7.png normal\n",
        "train/COVID(1).png": ("COVID-19", "COVID 1"),
        "test/47c7.png": ("normal", "47c7"),
        "competition_test/47c7.png": IGNORED,
    },
    "covidx-cxr4": {
        "train.txt": "a a.png negative rnsa\n",
        "val.txt": "b b.1.2.jpg positive bimcv\n",
        "test.txt": "c a.png positive ricord\n",
        "train/a.png": ("non-COVID", "a"),
        "val/b.1.2.jpg": ("COVID-19", "b"),
        "test/a.png": ("COVID-19", "c"),
    },
    "kermany": {
        "chest_xray/train/PNEUMONIA/person3_bacteria_10.jpeg": ("bacterial", "person3"),
        "chest_xray/val/PNEUMONIA/person447_virus_921_1.jpeg": ("viral", "person447"),
        "chest_xray/test/NORMAL/NORMAL2-IM-0381-0001.jpeg": ("normal", "NORMAL2-IM-0381"),
        "chest_xray/test/NORMAL/IM-0011-0001-0001.jpeg": ("normal", "IM-0011"),
        "chest_xray/test/PNEUMONIA/BACTERIA-7422-0001.jpeg": ("bacterial", "7422"),
        "chest_xray/chest_xray/test/NORMAL/IM-0011-0001-0001.jpeg": IGNORED,
        "chest_xray/__MACOSX/chest_xray/test/NORMAL/._IM-0011-0001.jpeg": "litter",
        "chest_xray/test/NORMAL/.DS_Store": "litter",
    },
    "radiography": {
        f"{RADIOGRAPHY}/COVID/images/COVID-1.png": ("COVID-19", ""),
        f"{RADIOGRAPHY}/COVID/masks/COVID-1.png": IGNORED,
        f"{RADIOGRAPHY}/Viral Pneumonia/images/Viral Pneumonia-1.png": ("viral", ""),
        f"{RADIOGRAPHY}/Lung_Opacity/images/Lung_Opacity-1.png": ("lung opacity", ""),
        f"{RADIOGRAPHY}/Normal/Normal-1.png": ("normal", ""),
        f"{RADIOGRAPHY}/Normal.metadata.xlsx": "PK",
    },
    "sars-cov-2-ct": {
        "COVID/Covid (125).png": ("COVID-19", "COVID-19 run 0"),
        "COVID/Covid (126).png": ("COVID-19", "COVID-19 run 1"),
        "non-COVID/Non-Covid (100).png": ("non-COVID", "non-COVID run 0"),
    },
    "cohen": {
        "repo-master/metadata.csv": COHEN,
        "repo-master/images/one.jpg": ("COVID-19", "311"),
        "repo-master/images/two.jpeg": ("COVID-19", "311"),
        "repo-master/images/three.png": ("pneumonia", "5"),
        "repo-master/images/four.png": ("normal", "6"),
        "repo-master/images/five.png": IGNORED,
        "repo-master/images/side.png": IGNORED,
    },
    "hannover": {
        "repo-master/data.csv": "patient_id,image_id,sex\n024e7871,00870a9c,m\n",
        "repo-master/png/00870a9c.png": ("COVID-19", "024e7871"),
    },
    "ozturk": {
        "metadata.csv": COHEN,
        f"{OZTURK}/Covid-19/one.jpg": ("COVID-19", "311"),
        f"{OZTURK}/No_findings/00000061_001.png": ("normal", "00000061"),
        f"{OZTURK}/Pneumonia/00000061_012.png": ("pneumonia", "00000061"),
        "COVID-19-master/figure.png": IGNORED,
    },
    "cxr-tb": {
        "test/COVID19/COVID19(461).jpg": ("COVID-19", ""),
        "val/TURBERCULOSIS/Tuberculosis-651.png": ("tuberculosis", ""),
        "train/NORMAL/IM-0162-0001.jpeg": ("normal", "IM-0162"),
        "train/PNEUMONIA/person3_bacteria_10.jpeg": ("pneumonia", "person3"),
    },
    "nlm-tb": {
        "MontgomerySet/CXR_png/MCUCXR_0001_0.png": ("normal", ""),
        "MontgomerySet/ManualMask/leftMask/MCUCXR_0001_0.png": IGNORED,
        "MontgomerySet/ManualMask/rightMask/MCUCXR_0001_0.png": IGNORED,
        "MontgomerySet/ClinicalReadings/MCUCXR_0001_0.txt": READING,
        "ChinaSet_AllFiles/CXR_png/CHNCXR_0327_1.png": ("tuberculosis", ""),
        "ChinaSet_AllFiles/CXR_png/CHNCXR_0328_1.png": IGNORED,
        "ChinaSet_AllFiles/CXR_png/Thumbs.db": "litter",
        "ChinaSet_AllFiles/ClinicalReadings/CHNCXR_0327_1.txt": "male 16month\nbilateral PTB",
        "mask/CHNCXR_0327_1_mask.png": IGNORED,
        "mask/mask/CHNCXR_0327_1_mask.png": IGNORED,
    },
    "covidgr": {
        "severity.csv": "Name,Severity\n0A1B,MILD\n",
        "COVIDGR_1.0/P/0A1B.jpg": ("COVID-19", ""),
        "COVIDGR_1.0/N/FF3C.jpg": ("non-COVID", ""),
    },
    "covid-gan-mini": {
        "wrap/wrap/train/Corona/1.png": ("COVID-19", ""),
        "wrap/wrap/test/Normal/2.png": ("normal", ""),
    },
}


def unpack(folder, files):
    for name, content in files.items():
        if isinstance(content, str):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(content)
        else:
            write_image(folder / name)


def found(dataset):
    return {sample.path: (sample.label, sample.patient) for sample in dataset.samples}


@pytest.mark.parametrize("name", DOWNLOADS)
def test_a_card_reads_its_download_as_it_unpacks(name, tmp_path):
    unpack(tmp_path / name, DOWNLOADS[name])
    dataset = harness.get_data(name, tmp_path)
    assert found(dataset) == {
        path: v for path, v in DOWNLOADS[name].items() if isinstance(v, tuple)
    }
    assert any("differs from the published set" in note for note in dataset.notes) == bool(
        dataset.card.total
    )


def test_every_card_is_tested():
    assert set(card_names()) == {*DOWNLOADS, "demo", "loey-mix", "aminu-mix"}


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        (
            "loey-mix",
            {
                ("radiography", "COVID-19"): 1,
                ("radiography", "normal"): 1,
                ("kermany", "pneumonia"): 3,
            },
        ),
        (
            "aminu-mix",
            {("cohen", "COVID-19"): 2, ("kermany", "normal"): 2, ("ozturk", "pneumonia"): 1},
        ),
    ],
)
def test_a_mixture_draws_from_its_cards(name, counts, tmp_path):
    for card, _ in counts:
        unpack(tmp_path / card, DOWNLOADS[card])
    assert Counter((s.source, s.label) for s in harness.get_data(name, tmp_path).samples) == counts


def test_missing_files_are_one_error_with_the_version_needed(tmp_path):
    files = DOWNLOADS["covidx-9a"] | {"test_COVIDx9A.txt": "1 gone.png normal\n2 lost.png normal\n"}
    unpack(tmp_path / "covidx-9a", files)
    with pytest.raises(harness.InputError, match=r"(?s)2 files.*gone\.png.*lost\.png.*versions/5"):
        harness.get_data("covidx-9a", tmp_path)


THREE_CLASSES = Labeller(load_card("covidx-9a").labels)
WORD = st.text("abcXYZ019-_()", min_size=1)


@given(
    st.lists(WORD, min_size=1, max_size=3),
    WORD,
    st.sampled_from(["normal", "COVID-19"]),
    st.sampled_from(["", "sirm"]),
)
def test_lists_are_read_from_the_right(tmp_path_factory, id_words, stem, label, source):
    path = tmp_path_factory.getbasetemp() / "list.txt"
    path.write_text(" ".join([*id_words, f"{stem}.png", label, source]) + "\r\n\n")
    (sample,) = parse_list(path, THREE_CLASSES)
    assert (sample.patient, sample.path, sample.label, sample.source) == (
        " ".join(id_words),
        f"{stem}.png",
        label,
        source,
    )


@pytest.mark.parametrize(
    "row", ["p b.png positive", "p b.png positive rsna", "CASE 3 b.png positive"]
)
def test_a_foreign_label_names_the_file_the_line_and_the_choices(tmp_path, row):
    (tmp_path / "list.txt").write_text(f"p a.png normal\n{row}\n")
    with pytest.raises(
        harness.InputError,
        match=r"list\.txt, line 2: the label 'positive' is not one of COVID-19, normal, pneumonia",
    ):
        parse_list(tmp_path / "list.txt", THREE_CLASSES)


def test_nlm_tb_has_its_hospitals_masks_and_readings_but_not_their_findings(tmp_path):
    unpack(tmp_path / "nlm-tb", DOWNLOADS["nlm-tb"])
    dataset = harness.get_data("nlm-tb", tmp_path)
    assert {s.source: (s.attributes, len(s.mask_files)) for s in dataset.samples} == {
        "Montgomery": ({"sex": "F", "age": "027Y"}, 2),
        "Shenzhen": ({"sex": "male", "age": "16month"}, 1),
    }
    assert "Left out: 1 image without a lung mask." in dataset.notes


def test_covidgr_has_its_severities(tmp_path):
    unpack(tmp_path / "covidgr", DOWNLOADS["covidgr"])
    found = {s.label: s.attributes for s in harness.get_data("covidgr", tmp_path).samples}
    assert found == {"COVID-19": {"Severity": "MILD"}, "non-COVID": {}}


def test_the_real_nlm_tb_and_cohen_have_their_sources(real_data):
    report = harness.check_data("nlm-tb")
    assert report.cohort["source"] == {
        "Montgomery": {"normal": 80, "tuberculosis": 58},
        "Shenzhen": {"normal": 279, "tuberculosis": 287},
    }
    assert all(each.masks == each.images for each in report.classes.values())
    cohort = harness.check_data("cohen").cohort
    assert cohort["source"]["radiopaedia.org"]["COVID-19"] == 72
    assert {"view", "sex", "age"} < set(cohort)


def test_the_real_lists_parse_to_their_published_counts(real_data):
    if not (folder := real_data / "covidx-lists").is_dir():
        pytest.skip("needs the COVIDx label lists in HARNESS_DATA/covidx-lists")
    cards = {
        "_split": "covidx",
        "COVIDx": "covidx-9a",
        "COVIDx9A": "covidx-9a",
        "COVIDx6": "covidx-cxr4",
        "COVIDx9B": "covidx-cxr4",
    }
    lists = {
        path.stem: parse_list(path, Labeller(load_card(card).labels))
        for end, card in cards.items()
        for path in folder.glob(f"*{end}.txt")
    }

    def counts(*names):
        return Counter(sample.label for name in names for sample in lists[name])

    assert len(lists) == len(list(folder.iterdir()))
    assert counts("train_split", "test_split") == load_card("covidx").counts
    assert counts("train_COVIDx9A") == {"normal": 8085, "pneumonia": 5555, "COVID-19": 16490}
    assert counts("test_COVIDx9A") == {"normal": 100, "pneumonia": 100, "COVID-19": 200}
    assert counts("train_COVIDx9B") == {"non-COVID": 13992, "COVID-19": 16490}
    assert counts("test_COVIDx9B") == {"non-COVID": 200, "COVID-19": 200}
    assert (len(lists["train_COVIDx"]), len({s.path for s in lists["train_COVIDx"]})) == (
        16546,
        16546 - 3079,
    )
    assert {s.patient for s in lists["train_COVIDx6"]} & {
        s.patient for s in lists["test_COVIDx6"]
    } == {"ANON191"}
    assert "rnsa" not in {sample.source for sample in lists["train_COVIDx9A"]}


def test_a_users_folder_leaves_out_litter_and_masks(tmp_path):
    write_classes(tmp_path / "export", 2, ["Covid", "Normal"])
    for name in (
        "Covid/masks/0.png",
        "Lung Masks/0.png",
        ".ipynb_checkpoints/0.png",
        "Covid/._0.png",
        "overview.png",
    ):
        write_image(tmp_path / "export" / name)
    (tmp_path / "export" / "Covid" / "loop").symlink_to(tmp_path / "export")
    assert Counter(s.label for s in harness.get_data(tmp_path).samples) == {"Covid": 2, "Normal": 2}


def test_many_folders_in_a_class_are_patients_and_a_few_are_not(tmp_path):
    unpack(
        tmp_path,
        {f"a/p{n}/{i}.png": None for n in range(6) for i in range(2)} | {"b/viral/0.png": None},
    )
    assert Counter(s.patient for s in harness.get_data(tmp_path).samples) == {"": 1} | {
        f"p{n}": 2 for n in range(6)
    }


@pytest.mark.parametrize("name", ["covidx", "sars-cov-2-ct", "cohen", "nlm-tb", "covidgr"])
def test_the_path_of_a_cards_folder_gets_its_card(name, tmp_path):
    unpack(tmp_path / name, DOWNLOADS[name])
    assert found(harness.get_data(tmp_path / name)) == found(harness.get_data(name, tmp_path))


def test_a_users_folder_that_only_shares_a_cards_name_keeps_all_its_classes(tmp_path):
    folder = write_classes(tmp_path / "radiography", 1, ["Normal", "effusion"])
    assert {sample.label for sample in harness.get_data(folder).samples} == {"Normal", "effusion"}


def test_a_file_name_that_is_not_utf_8_is_named(tmp_path):
    write_image(tmp_path / "a" / "x.png").rename(tmp_path / "a" / "caf\udce9.png")
    with pytest.raises(harness.InputError, match=r"(?s)not UTF-8.*a/caf"):
        harness.get_data(tmp_path)
