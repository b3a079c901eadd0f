"""`harness data check`, in words."""

from collections.abc import Iterator

from harness.common.errors import bullet_list, counted
from harness.data.check import FOLDS, DataReport
from harness.views.text import NONE, Grid, percent, plain


def cohort_grid(report: DataReport) -> Grid:
    rows = [
        [attribute, category]
        + [f"{n:,} ({n / report.classes[name].images:.0%})" for name, n in counts.items()]
        for attribute, categories in report.cohort.items()
        for category, counts in categories.items()
    ]
    intro = "Images, and their share of each class."
    return Grid("Cohort", ["Attribute", "Value", *report.classes], rows, intro, left=[0, 1])


def describe_report(report: DataReport) -> Iterator[str]:
    rows = [
        [
            name,
            f"{count.images:,}",
            f"{count.patients:,}" if count.patients else NONE,
            f"{count.groups:,}",
            f"{count.masks:,}" if count.masks else NONE,
        ]
        for name, count in report.classes.items()
    ]
    images = counted(sum(count.images for count in report.classes.values()), "image")
    intro = (
        f"Fingerprint {report.fingerprint[:12]}. The largest group has "
        f"{counted(report.largest_group, 'image')}."
    )
    headers = ["Class", "Images", "Patients", "Groups", "Lung masks"]
    yield Grid(f"{report.name}: {images}", headers, rows, intro, report.notes).as_text()

    if report.cohort:
        yield cohort_grid(report).as_text()
    if others := {name: n for name, n in report.attributes.items() if name not in report.cohort}:
        each = (f"{plain(name)} ({count:,})" for name, count in others.items())
        yield f"Other attributes, and how many images have each: {', '.join(each)}."

    duplicates = f"Duplicates: {counted(report.duplicate_pairs, 'pair')}."
    if report.conflicts:
        pairs = bullet_list([plain(f"{a} and {b}") for a, b in report.conflicts])
        duplicates += f" Labels conflict in {len(report.conflicts):,}:{pairs}"
    yield duplicates

    if overlap := report.official_overlap:
        yield (
            f"Overlap in the official split: of {counted(overlap.test_images, 'test image')}, "
            f"training holds a copy of {overlap.copies:,}, "
            f"and the patient of {overlap.patients:,} more."
        )
    if twice := report.in_several_parts:
        files = bullet_list(list(map(plain, twice)), most=len(twice))
        yield f"Listed in two parts of the official split: {counted(len(twice), 'file')}.{files}"
    if report.shortcuts:
        rows = [
            [s.clue, percent(s.balanced_accuracy), percent(s.accuracy)] for s in report.shortcuts
        ]
        warnings = [
            f"Warning: {s.clue} alone scores {percent(s.balanced_accuracy).removesuffix('.0')}%."
            for s in report.shortcuts
            if s.warning
        ]
        intro = (
            f"In percent, over {FOLDS} folds by group. "
            f"Chance is {percent(1 / len(report.classes))}."
        )
        headers = ["Clue", "Balanced accuracy", "Accuracy"]
        yield Grid(
            "How well one clue alone tells the class", headers, rows, intro, warnings
        ).as_text()
    else:
        yield "Shortcuts were not measured: that needs two classes with several groups each."
    if report.unusable:
        files = bullet_list([plain(line) for line in report.unusable], most=200)
        yield f"{counted(len(report.unusable), 'file')} cannot be used:{files}"
