import shutil
from collections import Counter

import numpy as np
import pytest
from PIL import Image

import harness
from harness.data.copies import duplicates, keypoints
from tests.copies import CHANGES, mixed_copy, warped
from tests.helpers import noise, write_image


@pytest.fixture(scope="module")
def x_rays(real_data):
    """Of different people, from three hospitals."""
    adults = sorted((real_data / "nlm-tb").glob("*/CXR_png/*"))[::7]
    children = sorted((real_data / "covidx" / "test").glob("IM-*-0001.jpeg"))[:50]
    return [Image.open(path).convert("L") for path in adults + children]


def save_all(folder, images):
    """Under names that say nothing, and with labels at random."""
    rng, paths = np.random.default_rng(0), []
    for image in images:
        paths.append(f"{'ab'[rng.integers(2)]}/{rng.bytes(6).hex()}.png")
        write_image(folder / paths[-1], np.asarray(image), compress_level=1)
    return paths


def groups_of(folder, paths):
    groups = {row["path"]: row["group"] for row in harness.split(folder)}
    return [groups[path] for path in paths]


def test_copies_with_mixed_changes_join_their_originals_and_no_other(x_rays, tmp_path):
    rng, count = np.random.default_rng(14), len(x_rays)
    copies = [mixed_copy(image, rng) for _ in range(2) for image in x_rays]
    groups = groups_of(tmp_path, save_all(tmp_path, x_rays + copies))
    joined = [group == groups[number % count] for number, group in enumerate(groups)][count:]
    assert np.mean(joined) >= 0.98
    assert len({(group, number % count) for number, group in enumerate(groups)}) == len(set(groups))


@pytest.mark.parametrize("change", CHANGES)
def test_each_change_alone_is_seen_through_between_sets(x_rays, tmp_path, change):
    rng = np.random.default_rng(1)
    originals = save_all(tmp_path / "one", x_rays[::12])
    copies = save_all(tmp_path / "other", [CHANGES[change](each, rng) for each in x_rays[::12]])
    found = harness.duplicates(tmp_path / "other", tmp_path / "one")
    assert {(pair["a"], pair["b"]) for pair in found} == set(zip(copies, originals, strict=True))


def test_random_labels_on_turned_copies_score_chance(x_rays, cli):
    rng = np.random.default_rng(2)
    for image in x_rays:
        label = "ab"[rng.integers(2)]
        for _ in range(3):
            copy = np.asarray(warped(image, rng, turn=5))
            write_image(
                cli.folder / "set" / label / f"{rng.bytes(6).hex()}.png", copy, compress_level=1
            )
    cli.write(
        "methods/nearest.py",
        """
        from sklearn.neighbors import KNeighborsClassifier
        from harness.heads import Estimator
        from harness.plugin import Input, Method

        class Nearest(Estimator):
            def build(self, setup):
                return KNeighborsClassifier(1)

        method = Method(Input(32), Nearest())
        """,
    )
    printed = cli("run --method nearest --dataset set")
    assert cli.rows()["nearest"]["accuracy"] < 0.68  # Chance, and two standard errors.
    assert len({row["group"] for row in harness.split("set")}) == len(x_rays)
    for text in (printed.stderr, printed.stdout, cli.pages()):
        assert "split by image" in " ".join(text.split())
        assert "leak-free" not in text


@pytest.mark.parametrize(
    ("one", "other", "least", "most"),
    [
        ("hannover", "radiography", 37, 38),
        ("hannover", "cohen", 79, 82),
        ("radiography", "covidx", 119, 125),
    ],
)
def test_the_known_copies_between_public_sets_are_found(real_data, cli, one, other, least, most):
    pairs = cli.csv(f"data duplicates {one} {other} --sheet pairs.png")
    assert list(pairs[0]) == ["a", "b", "similarity"]
    assert least <= len({pair["a"] for pair in pairs}) <= most
    assert all((real_data / other / pair["b"]).is_file() for pair in pairs)
    assert Image.open("pairs.png").width > 1000


def test_later_x_rays_of_a_patient_are_no_copies(real_data):
    assert len({sample.patient for sample in harness.get_data("hannover").samples}) == 71
    assert harness.duplicates("hannover") == []


def test_one_frame_and_lettering_do_not_make_two_children_copies(x_rays, tmp_path):
    frame, framed = noise(0, 32).repeat(7, axis=0).repeat(7, axis=1), []
    for image in x_rays[-30:]:
        framed.append(frame.copy())
        framed[-1][21:-21, 21:-21] = image.resize((182, 182))
    save_all(tmp_path, framed)
    assert harness.duplicates(tmp_path) == []


def test_tiny_pictures_of_different_people_stay_apart(x_rays, tmp_path):
    save_all(tmp_path, [image.resize((28, 28)) for image in x_rays])
    assert harness.duplicates(tmp_path) == []


def test_the_sheet_shows_a_pair_aligned(x_rays, cli):
    copy = CHANGES["inverted"](x_rays[0].rotate(100).transpose(Image.Transpose.FLIP_TOP_BOTTOM), 0)
    save_all(cli.folder / "one", x_rays[:1]), save_all(cli.folder / "other", [copy])
    cli("data duplicates one other --sheet pairs.png")
    middles = [
        np.asarray(Image.open("pairs.png"))[72:184, 56 + n * 192 :][:, :112] for n in range(3)
    ]
    likeness = np.corrcoef([each.ravel() for each in middles])[0]
    assert likeness[1] < 0.5 < 0.98 < likeness[2]


def test_the_demos_planted_duplicates_are_all_that_is_found():
    assert len(harness.duplicates("demo")) == 6


def test_blank_images_match_only_their_own_shade(tmp_path):
    paths = save_all(tmp_path, [np.full((9, 9), shade, np.uint8) for shade in (0, 200, 0, 90)])
    assert [{p["a"], p["b"]} for p in harness.duplicates(tmp_path)] == [{paths[0], paths[2]}]


def test_thousands_of_identical_files_are_one_group(tmp_path):
    first = write_image(tmp_path / "a" / "0.png", noise(0, 8))
    for number in range(1, 3260):
        first.with_stem(str(number)).hardlink_to(first)
    report = harness.check_data(tmp_path)
    assert (report.largest_group, report.duplicate_pairs) == (3260, 3259)


def test_many_close_copies_do_not_hide_their_more_distant_ones(x_rays, tmp_path):
    rng = np.random.default_rng(3)
    versions = [
        np.asarray(each)
        for each in (x_rays[0], x_rays[0].rotate(15), x_rays[0].crop((30, 9, 240, 220)))
    ]
    close = [each ^ (rng.random(each.shape) < 0.02) for each in versions for _ in range(25)]
    groups = groups_of(tmp_path, save_all(tmp_path, close + x_rays[1:20]))
    assert Counter(Counter(groups).values()) == {75: 1, 1: 19}


def test_added_images_cost_only_theirs_and_give_what_a_fresh_search_does(
    x_rays, tmp_path, monkeypatch
):
    rng, described = np.random.default_rng(4), []
    describe = keypoints.find_keypoints
    monkeypatch.setattr(
        keypoints, "find_keypoints", lambda each: described.append(1) or describe(each)
    )
    images = x_rays[:110] + [mixed_copy(image, rng) for image in x_rays[:5] * 2]
    paths = save_all(tmp_path / "set", images[:115])
    groups_of(tmp_path / "set", paths)
    described.clear()
    paths = save_all(tmp_path / "set", images)
    (tmp_path / "set" / paths.pop(0)).unlink()  # Its two copies must still find each other.
    grown = groups_of(tmp_path / "set", paths)
    assert groups_of(tmp_path / "set", paths) == grown
    assert (len(described), len(set(grown))) == (5, 110)
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "cache"))
    assert groups_of(tmp_path / "set", paths) == grown


def test_damaged_thumbnails_keypoints_and_indexes_are_made_again(x_rays, tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "cache"))
    save_all(tmp_path / "set", x_rays[:9])
    assert harness.duplicates(tmp_path / "set") == []
    for name in ("thumbnails/*/records", "keypoints/*/records", "indexes/*/index.faiss"):
        (file,) = (tmp_path / "cache").glob(name)
        file.write_bytes(bytes(file.stat().st_size))
    save_all(tmp_path / "set", [*x_rays[:9], x_rays[0].rotate(9)])
    assert len(harness.duplicates(tmp_path / "set")) == 1


def test_the_search_can_run_in_a_process_of_its_own(x_rays, tmp_path, monkeypatch):
    monkeypatch.setattr(duplicates, "NEEDS_OWN_PROCESS", True)
    save_all(tmp_path, [*x_rays[:3], x_rays[1].rotate(7)])
    assert len(harness.duplicates(tmp_path)) == 1


def noise_manifest(folder, source):
    rows = [(f"{n}.png", "AB"[n % 2], source(n)) for n in range(120)]
    for n, (name, _, _) in enumerate(rows):
        write_image(folder / name, noise(n))
    (folder / "manifest.csv").write_text(
        "path,label,source\n" + "".join(",".join(row) + "\n" for row in rows)
    )


def test_check_warns_when_the_source_gives_the_class_away(cli):
    noise_manifest(cli.folder / "apart", lambda n: f"site{n % 2}")
    noise_manifest(cli.folder / "mixed", lambda n: f"site{n // 2 % 2}")
    assert "Warning: source alone scores 100%" in cli("data check apart").stdout
    assert "Warning" not in cli("data check mixed").stdout


def test_check_finds_format_and_size_shortcuts_and_conflicting_labels(cli):
    for n in range(20):
        write_image(cli.folder / "set" / "a" / f"{n}.png", noise(n))
        write_image(cli.folder / "set" / "b" / f"{n}.jpg", noise(100 + n, size=80), format="JPEG")
    shutil.copy("set/a/0.png", "set/b/stray.png")
    report = cli.json("data check set")
    assert {"file format", "image size"} <= {s["clue"] for s in report["shortcuts"] if s["warning"]}
    assert report["conflicts"] == [["a/0.png", "b/stray.png"]]
    assert (cli.folder / "set-duplicates.png").is_file()
    assert (
        len({row["group"] for row in harness.split("set") if row["path"] in report["conflicts"][0]})
        == 1
    )
