"""Class folders, perhaps with folders for parts, sites and patients above or below them."""

from collections.abc import Sequence
from pathlib import Path

from harness.common.class_names import meaning
from harness.data.cards import Card
from harness.data.choices import NONE, Choices, folder_level, pick
from harness.data.images import is_image
from harness.data.layouts import levels
from harness.data.layouts.labelling import Labeller
from harness.data.layouts.levels import Names
from harness.data.masks import masks_among
from harness.data.samples import FOLDER_NAMES, UNLABELLED, Listing, Sample
from harness.data.tree import MASKS


def image_files(root: Path, paths: Sequence[str]) -> tuple[list[str], dict[str, list[str]]]:
    """Of a whole walk, the images; and the other files, by why they are passed over."""
    aside: dict[str, list[str]] = {}
    masks, present = masks_among(paths), set(paths)

    def reason(path: str) -> str:
        *folders, name = path.split("/")
        if not is_image(root, path):
            return "not images" if folders else "top"
        if name.startswith("."):
            return "hidden"
        if path in masks or any(map(MASKS.fullmatch, folders)):
            return "masks of no image"
        return "in a second copy of the whole folder" if _repeats(root, path, present) else ""

    for path in paths:
        aside.setdefault(reason(path), []).append(path)
    aside.pop("top", None)
    return aside.pop("", []), aside


def read_folders(
    paths: Sequence[str], aside: dict[str, list[str]], card: Card, choices: Choices
) -> Listing:
    folders = levels.names_and_parts({path.rpartition("/")[0] for path in paths})
    trees, labeller = {names for names, _ in folders.values()}, Labeller(card.labels)
    class_level, patient_level = map(folder_level, (choices.label_from, choices.patient_from))
    if card.labels:
        classes = {n: i for n in trees for i in reversed(range(len(n))) if labeller.match(n[i])}
    else:
        classes = (
            levels.class_levels(trees, choices.needs_classes)
            if class_level is None
            else dict.fromkeys(trees, class_level)
        )
        classes = {names: level for names, level in classes.items() if level < len(names)}
    labels = {names: labeller.match(names[level]) or "" for names, level in classes.items()}
    meanings = {names: meaning(label) for names, label in labels.items()}
    patients: dict[Names, str] = {}
    if patient_level is not None:
        patients = {names: names[patient_level] for names in classes if patient_level < len(names)}
    elif not pick(choices.patient_from, [NONE]):
        patients = levels.patient_folders(classes, meanings)
    sites = {} if card.labels else levels.site_folders(classes, meanings, patients)

    listing, stray = Listing(), []
    for path in paths:
        names, part = folders[path.rpartition("/")[0]]
        if names in labels:
            patient = patients.get(names, "")
            facts = (labels[names], patient, part, sites.get(names, ""))
            listing.samples.append(Sample(path, *facts, patient_from=patient and FOLDER_NAMES))
        elif choices.needs_classes or card.labels:
            stray.append(path)
        else:
            listing.samples.append(Sample(path, UNLABELLED, split=part))
    listing.passed_over = aside | {"outside the class folders": stray}
    listing.chosen = Choices(
        "" if class_level is None or card.labels or not labels else f"folder:{class_level + 1}",
        "" if patient_level is None or not patients else f"folder:{patient_level + 1}",
    )
    return listing


def _repeats(root: Path, path: str, present: set[str]) -> bool:
    """Whether it is `x/x/file` beside an `x/file` of the same size, as some archives unpack."""
    parts = [root.name, *path.split("/")]
    for level in range(len(parts) - 2):
        twin = "/".join(parts[1 : level + 1] + parts[level + 2 :])
        if parts[level] == parts[level + 1] and twin in present:
            return (root / twin).stat().st_size == (root / path).stat().st_size
    return False
