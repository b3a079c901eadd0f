import shutil

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

import harness
from harness.common.errors import InputError
from harness.data import duplicates
from harness.data.scan import THUMBNAIL
from tests.helpers import noise, write_image

CHANGES = {
    "smaller": lambda image: image.resize((100, 120)),
    "larger": lambda image: image.resize((1500, 1500)),
    "flatter": lambda image: ImageEnhance.Contrast(image).enhance(0.5),
    "harder": lambda image: ImageEnhance.Contrast(image).enhance(1.2),
    "gamma": lambda image: image.point(lambda level: 255 * (level / 255) ** 0.75),
    "mirrored": ImageOps.mirror,
    "turned": lambda image: image.rotate(90, expand=True),
    "mirrored and turned": lambda image: ImageOps.mirror(image).rotate(270, expand=True),
}


@pytest.mark.parametrize("change", CHANGES)
def test_real_copies_survive_a_change_and_recompression(real_data, tmp_path, change):
    for path in sorted((real_data / "hannover" / "images").iterdir())[::10]:
        (tmp_path / "copies").mkdir(exist_ok=True)
        CHANGES[change](Image.open(path).convert("L")).save(
            tmp_path / "copies" / path.name, quality=50
        )
    pairs = {(pair["a"], pair["b"]) for pair in harness.duplicates(tmp_path, "hannover")}
    assert pairs == {
        (f"copies/{path.name}", f"images/{path.name}") for path in (tmp_path / "copies").iterdir()
    }


def test_the_known_radiography_images_are_found_in_covidx(real_data, cli):
    pairs = cli.csv("data duplicates radiography covidx --sheet pairs.png")
    assert list(pairs[0]) == ["a", "b", "similarity"]
    assert 119 <= len({pair["a"] for pair in pairs}) <= 121
    assert all((real_data / "covidx" / pair["b"]).is_file() for pair in pairs)
    assert Image.open("pairs.png").width > 1000


def test_screening_loses_no_pair_that_a_full_comparison_finds(real_data):
    thumbnails = harness.get_data("sars-cov-2-ct").pixels(THUMBNAIL)
    detail = duplicates.detail(thumbnails)
    flat = detail.reshape(len(detail), -1)
    turned = [np.rot90(each, k, (1, 2)) for each in (detail, detail[:, ::-1]) for k in range(4)]
    best = np.max([flat @ each.reshape(flat.shape).T for each in turned], axis=0)
    expected = set(map(tuple, np.argwhere(np.triu(best, 1) >= duplicates.SIMILARITY).tolist()))
    assert len(expected) > 50
    assert {
        pair[:2] for pair in duplicates.similar_pairs(thumbnails, None, duplicates.SIMILARITY)
    } == expected


def test_the_demos_planted_duplicates_are_all_that_is_found():
    assert len(harness.duplicates("demo")) == 6


def test_blank_images_match_only_their_own_shade():
    shades = np.array([0, 200, 0, 90], dtype=np.uint8)[:, None, None] * np.ones((56, 56), np.uint8)
    assert duplicates.similar_pairs(shades, None, 0.88) == [(0, 2, 1.0)]


def test_a_set_of_nothing_but_copies_is_refused():
    with pytest.raises(InputError, match="5,000,000 pairs"):
        duplicates.similar_pairs(np.repeat(noise(0, THUMBNAIL)[None], 3300, axis=0), None, 0.88)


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
