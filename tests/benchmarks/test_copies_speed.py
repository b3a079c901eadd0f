"""The search for copies, from cold: covidx, and ten times as many images."""

import shutil

import cv2
import numpy as np
from PIL import Image

from harness.common.threads import map_in_threads
from tests.benchmarks.conftest import FACTS
from tests.benchmarks.test_scale import time_and_memory
from tests.copies import mixed_copy
from tests.helpers import read_csv


def write_chests(folder, paths, numbers):
    """Each is two real X-rays, bent and blended: as alike as chests are, but no copy of another."""

    def write(number):
        rng, blend = np.random.default_rng(number), np.zeros((224, 224), np.float32)
        for place in rng.choice(len(paths), 2, replace=False):
            bend = cv2.resize(
                rng.normal(0, 5, (7, 7, 2)), (224, 224), interpolation=cv2.INTER_CUBIC
            )
            where = (np.dstack(np.mgrid[:224, :224][::-1]) + bend).astype(np.float32)
            image = np.asarray(Image.open(paths[place]).convert("L"))
            blend += cv2.remap(image, where, None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT) / 2
        Image.fromarray(blend.astype(np.uint8)).save(folder / f"{number}.jpg")

    folder.mkdir(parents=True, exist_ok=True)
    list(map_in_threads(write, numbers))


def test_time_and_memory_grow_with_the_images(cli, real_data, smallest, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE", str(cli.folder / "cache"))
    paths = sorted((real_data / "covidx").glob("t*/*"))
    count, folder = (200 if smallest else 10 * len(paths)), cli.folder / "large" / "chests"
    planted = range(0, count, 100)
    write_chests(folder, paths, range(count - len(planted)))

    def plant(numbers):
        for number in numbers:
            copy = mixed_copy(
                Image.open(folder / f"{number // 2}.jpg"), np.random.default_rng(number)
            )
            copy.save(folder / f"copy-{number // 2}.png")

    def search(words, dataset, numbers=()):
        with (cli.folder / "pairs.csv").open("w") as output:
            seconds, peak = time_and_memory(cli, f"data duplicates {dataset}", output)
        pairs = {(row["a"], row["b"]) for row in read_csv((cli.folder / "pairs.csv").read_text())}
        true = {(f"chests/{n // 2}.jpg", f"chests/copy-{n // 2}.png") for n in numbers}
        found = f"{len(pairs & true)} of {len(true)} planted and {len(pairs - true)} other pairs"
        FACTS.append(f"Copies, {words}: {seconds:.1f} s, {peak / 1e9:.2f} GB, {found}")
        assert peak < 3e9
        assert len(pairs & true) >= 0.98 * len(true)

    for words in ("from cold", "again"):
        search(f"covidx {words}", "hannover" if smallest else "covidx")
    plant(planted)
    for words in ("from cold", "again"):
        search(f"{count:,} images {words}", "large", planted)
    plant(later := range(50, count, 100))
    search(f"{len(later)} images added", "large", [*planted, *later])
    shutil.rmtree(cli.folder / "cache")
