"""Downloading a data set. Its folder appears only once it is whole."""

import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from filelock import FileLock

from harness.common.errors import InputError
from harness.data.cards import Download
from harness.data.choices import Choices
from harness.data.dataset import Dataset, load_datasets, steps_to_obtain
from harness.data.locations import Location, locate


def get_data(
    dataset: str | Path,
    data_dir: str | Path | None = None,
    skip_unreadable: bool = False,
    say: Callable[[str], None] = lambda message: None,
    *,
    label_from: str = "",
    patient_from: str = "",
) -> Dataset:
    """Download the set if it is absent, and read every file. Its `notes` tell of wrong counts."""
    choices = Choices(label_from, patient_from)
    return get_all([dataset], data_dir, skip_unreadable, choices, say)[0]


def get_all(
    datasets: Sequence[str | Path],
    data_dir: str | Path | None,
    skip_unreadable: bool,
    choices: Choices,
    say: Callable[[str], None],
) -> list[Dataset]:
    locations = [locate(dataset, data_dir) for dataset in datasets]
    for location in locations:
        download(location, say)
    return load_datasets(locations, skip_unreadable, choices)


def download(location: Location, say: Callable[[str], None]) -> None:
    """Fetch whatever `location` lacks, keeping what had finished before an interruption."""
    for part in location.parts():
        if part.card.downloads and not part.is_present():
            card = part.card
            say(
                f"Downloading {part.name}: {card.title}. Size: {card.size}. Licence: "
                f"{card.licence}."
            )
            try:
                _download(part)
            except Exception as error:  # The clients raise network, archive and checksum errors.
                cause = str(error).strip().partition("\n")[0] or type(error).__name__
                raise InputError(
                    f"Cannot download '{part.name}': {cause}\n{steps_to_obtain(part)}"
                ) from None


def _download(location: Location) -> None:
    staging = location.root.with_name(f".{location.name}.partial")
    staging.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(location.root.with_name(f".{location.name}.lock")):
        if location.is_present():
            return
        fetched = [staging / str(index) for index in range(len(location.card.downloads))]
        for item, folder in zip(location.card.downloads, fetched, strict=True):
            if not folder.is_dir():
                _fetch(item, folder.with_suffix(".work")).rename(folder)
        whole = staging / "whole"
        shutil.rmtree(whole, ignore_errors=True)
        for folder in fetched:
            # Links, not moves: an interruption here leaves every download as it was.
            shutil.copytree(folder, whole, copy_function=_link, dirs_exist_ok=True)
        whole.replace(location.root)
        shutil.rmtree(staging)


def _fetch(item: Download, work: Path) -> Path:
    """Download and unpack one item somewhere below `work`."""
    work.mkdir(parents=True, exist_ok=True)
    if item.kaggle:
        return _fetch_from_kaggle(item.kaggle, work)
    import pooch

    pooch.get_logger().setLevel("WARNING")
    name, files = item.url.rpartition("/")[2], work / "files"
    shutil.rmtree(files, ignore_errors=True)
    is_archive, checksum = name.endswith(".zip"), item.sha256 or None
    folder = work if is_archive else files
    path = Path(pooch.retrieve(item.url, checksum, name, folder, progressbar=is_archive))
    if item.bytes and (size := path.stat().st_size) != item.bytes:
        path.unlink()
        raise ValueError(f"{name} has {size:,} bytes, and the known release has {item.bytes:,}")
    if is_archive:
        shutil.unpack_archive(path, files)
    return files


def _fetch_from_kaggle(handle: str, work: Path) -> Path:
    import kagglehub

    # kagglehub resumes only in its cache, so its cache is pointed here for the while.
    previous = os.environ.get("KAGGLEHUB_CACHE")
    os.environ["KAGGLEHUB_CACHE"] = str(work)
    try:
        folder = Path(kagglehub.dataset_download(handle))
    finally:
        if previous is None:
            del os.environ["KAGGLEHUB_CACHE"]
        else:
            os.environ["KAGGLEHUB_CACHE"] = previous
    if folder.is_relative_to(work):
        return folder
    return shutil.copytree(folder, work / "files", dirs_exist_ok=True)  # Notebooks mount it.


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # Not every file system has hard links.
        shutil.copyfile(source, target)
