import shutil
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import harness
from harness.data.partition import partition
from harness.data.split import label_dataset
from harness.protocols import STRICT
from harness.protocols.protocol import SplitRequest
from harness.protocols.strict import SHARES
from tests.helpers import noise, write_classes, write_image


@pytest.fixture(scope="module")
def demo():
    return label_dataset(harness.get_data("demo"))


@settings(max_examples=40)
@given(st.integers(0, 2**31 - 1), st.integers(1, 5))
def test_no_group_patient_or_duplicate_is_in_two_parts(demo, seed, folds):
    split = STRICT.split(demo, SplitRequest(seed, folds))
    for fold in split.folds:
        part_of = {row: part for part, rows in fold.parts().items() for row in rows}
        assert sorted(np.r_[fold.train, fold.val, fold.test]) == list(range(len(demo.labels)))
        for names in (demo.groups, [sample.patient for sample in demo.dataset.samples]):
            assert len({(names[row], part) for row, part in part_of.items()}) == len(set(names))
        assert all(part_of[pair.a] == part_of[pair.b] for pair in demo.duplicates)
    if folds > 1:
        assert sorted(np.concatenate([fold.test for fold in split.folds])) == sorted(part_of)


@given(
    st.lists(st.lists(st.integers(1, 30), min_size=3, max_size=25), min_size=2, max_size=4),
    st.integers(0, 999),
    st.randoms(),
)
def test_every_part_gets_every_class_whatever_the_order(sizes, seed, random):
    images = [
        (f"{label}-{g}", label)
        for label, own in enumerate(sizes)
        for g, n in enumerate(own)
        for _ in range(n)
    ]
    dealt = dict(zip(images, partition(*zip(*images, strict=True), SHARES, seed), strict=True))
    assert len({(label, part) for (_, label), part in dealt.items()}) == 3 * len(sizes)
    random.shuffle(images)
    assert partition(*zip(*images, strict=True), SHARES, seed).tolist() == [
        dealt[i] for i in images
    ]


def test_a_split_is_the_same_on_every_machine():
    parts = partition([f"g{n // 2}" for n in range(40)], [n // 20 for n in range(40)], SHARES, 0)
    assert "".join(map(str, parts[::2])) == "00001020200000020210"


@given(st.integers(0, 999), st.integers(0, 599), st.integers(0, 599))
def test_one_more_pair_of_copies_moves_only_a_few_images(seed, one, other):
    groups, labels = [f"g{n}" for n in range(600)], [n % 3 for n in range(600)]
    before = partition(groups, labels, SHARES, seed)
    groups[one] = groups[other]
    assert (partition(groups, labels, SHARES, seed) != before).sum() <= 5


@pytest.mark.parametrize("protocol", ["strict", "paper"])
def test_the_same_pictures_under_the_same_names_split_alike(patches, tmp_path, protocol):
    for number, path in enumerate(patches.rglob("*.png")):
        suffix, options = [(".png", {"compress_level": 0}), (".tif", {}), (".jpg", {})][number % 3]
        copy = tmp_path / "wrapped" / "again" / path.relative_to(patches).with_suffix(suffix)
        copy.parent.mkdir(parents=True, exist_ok=True)
        Image.open(path).save(copy, dpi=(300, 300), **options)

    def parts(folder, seed):
        rows = harness.split(folder, seed=seed, protocol=protocol, method="sqnet")
        return sorted((Path(row["path"]).stem, row["group"], row["split"]) for row in rows)

    assert parts(tmp_path, 0) == parts(patches, 0) != parts(patches, 1)


def test_covidx_is_stratified_and_keeps_its_patients_apart(real_data, cli):
    rows = cli.csv("data split covidx")
    assert list(rows[0]) == ["path", "label", "group", "split"]
    totals, counts = (
        Counter(r["label"] for r in rows),
        Counter((r["label"], r["split"]) for r in rows),
    )
    assert set(totals) == {"COVID-19", "normal", "pneumonia"}
    for label, total in totals.items():
        shares = [counts[label, part] / total for part in ("train", "val", "test")]
        assert shares == pytest.approx(SHARES, abs=0.03)
    part_of, parts = {r["path"].rpartition("/")[2]: r["split"] for r in rows}, defaultdict(set)
    for path in (real_data / "covidx").glob("*_split.txt"):
        for patient, name, _ in map(str.split, path.read_text().splitlines()):
            parts[patient].add(part_of[name])
    assert {len(each) for each in parts.values()} == {1}


def test_ct_slices_go_in_runs_and_the_table_says_so(real_data):
    rows = harness.split("sars-cov-2-ct")
    first_run = {
        row["split"]
        for row in rows
        if row["path"].split(".")[0] in {f"COVID/Covid ({n})" for n in range(1, 126)}
    }
    assert len(first_run) == 1
    assert len({row["group"] for row in rows}) == 14  # Of 21 runs: some share slices, cropped anew.
    assert any(
        "only approximates patients" in note for note in harness.get_data("sars-cov-2-ct").notes
    )


@pytest.mark.parametrize(
    ("count", "names"),
    [
        (2, ["COVID-19", "normal"]),
        (3, ["COVID-19", "normal", "pneumonia"]),
        (4, ["COVID-19", "bacterial", "normal", "viral"]),
    ],
)
def test_classes_merge_or_drop_labels(count, names):
    assert sorted({row["label"] for row in harness.split("demo", classes=count)}) == names


def test_classes_that_the_data_lacks_are_named(patches):
    with pytest.raises(harness.InputError, match="needs images of bacterial, viral"):
        harness.split(patches, classes=4)


def test_a_class_too_small_to_split_is_named_with_its_counts(tmp_path):
    write_classes(tmp_path, 10, ["a", "b"])
    for index in range(2):
        write_image(tmp_path / "rare" / f"{index}.png")
    with pytest.raises(harness.InputError, match=r"'rare'.* 2 images in 2 groups"):
        harness.split(tmp_path)


def test_the_official_split_keeps_its_test_list_and_shows_its_overlap(cli):
    write_classes(cli.folder / "set" / "Train", 20, ["a", "b"])
    for label in "ab":
        write_image(cli.folder / "set" / "TEST" / label / "new.png", noise(ord(label)))
    shutil.copy(cli.folder / "set/Train/a/0-0.png", cli.folder / "set/TEST/a/again.png")
    rows = cli.csv("data split set --protocol official")
    assert {row["path"] for row in rows if row["split"] == "test"} == {
        "TEST/a/again.png",
        "TEST/a/new.png",
        "TEST/b/new.png",
    }
    assert (
        "Overlap: 1 test image"
        in cli("run --method majority --dataset set --protocol official").stdout
    )
    assert harness.check_data("set").official_overlap.copies == 1


def test_folds_make_one_row_that_tests_every_image_once(cli, patches):
    (row,) = harness.run("thumbnail", patches, budget="smoke", folds=3).rows
    assert (row["n_test"], len(row["fold_accuracies"])) == (120, 3)
