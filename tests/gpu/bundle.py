"""`make gpu-bundle`: the wheels and images that `make gpu-check` needs on a machine with torch."""

import argparse
import shutil
import subprocess
import sys
from itertools import groupby, islice

import harness
from harness.storage.csv_files import write_table
from tests.gpu.check import BUNDLE, ROOT

MOST_BYTES = 45 * 2**20
"""With the checkout, it stays under 64 MiB."""
IMAGES_PER_CLASS = 40
NEEDED = (
    *("numpy", "pillow", "msgspec", "platformdirs", "lazy-loader", "safetensors", "threadpoolctl"),
    *("tabulate", "pytest", "pytest-benchmark", "hypothesis"),
)
"""Each with all that it needs, apart from what comes with torch."""
ALONE = ("keras", "namex", "optree", "absl-py")
"""For a machine that has SciPy and h5py too. Elsewhere, the Keras network is skipped."""


def download(names, python, *options):
    platforms = [f"--platform=manylinux{tag}_x86_64" for tag in ("_2_28", "2014")]
    line = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:", *platforms]
    line += ["--python-version", python, "--dest", BUNDLE / "wheels", *options, *names]
    subprocess.run(line, check=True)


def copy_images():
    dataset, folder = harness.get_data("covidx"), BUNDLE / "data" / "covidx"
    folder.mkdir(parents=True)
    rows, ordered = [], sorted(dataset.samples, key=lambda sample: sample.label)
    for label, samples in groupby(ordered, key=lambda sample: sample.label):
        for sample in islice(samples, IMAGES_PER_CLASS):
            shutil.copyfile(dataset.root / sample.path, folder / f"{len(rows)}.jpg")
            rows.append((f"{len(rows)}.jpg", label.replace("bacterial", "bacteria")))
    (folder / "manifest.csv").write_text(write_table(("path", "label"), rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default="{}.{}".format(*sys.version_info), help="over there")
    parser.add_argument("--torch", help="its version over there; by default the tested one")
    given, constraints = parser.parse_args(), ("--constraint", ROOT / "constraints.txt")
    shutil.rmtree(BUNDLE, ignore_errors=True)
    download(NEEDED, given.python, *constraints)
    download(ALONE, given.python, "--no-deps", *constraints)
    if given.torch:  # torchvision's minor version has always been torch's plus 15.
        download(
            [f"torchvision==0.{int(given.torch.split('.')[1]) + 15}.*"], given.python, "--no-deps"
        )
    else:
        download(["torchvision"], given.python, "--no-deps", *constraints)
    copy_images()
    size = sum(path.stat().st_size for path in BUNDLE.rglob("*") if path.is_file())
    print(f"{BUNDLE} holds {size / 2**20:.0f} MiB.")
    sys.exit("That is too much to carry." if size > MOST_BYTES else 0)


if __name__ == "__main__":
    main()
