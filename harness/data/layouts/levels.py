"""Which level of a tree of folders holds the classes, which the sites, and which the patients."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from statistics import mean

from harness.common.class_names import is_class_name, meaning, squash
from harness.common.errors import InputError, bullet_list
from harness.data.layouts.parts import split_name

Names = tuple[str, ...]
"""The folders of an image that say something of it, outermost first."""

FEWEST_PATIENTS = 5
"""Fewer folders than this at one level are taken for subtypes or sources."""
_MOST_SITES = 20
PATIENT = re.compile(
    r"(?:patient|subject|subj?|person|participant|pat|pt|pid|mrn|p|(case))"
    r"[ _-]?(?:id)?[ _-]?[a-z]?\d\w*",
    re.IGNORECASE,
)
_PLAIN = re.compile(r"images?(_\d+)?|imgs?|pngs?|jpe?gs?|dicoms?|dcm|files|data", re.IGNORECASE)
_SITE = re.compile(r".*(site|hospital|clinic|cent(er|re)|institut|source|scanner|cohort).*")
_VIEW = re.compile(r"pa|ap|frontal|lateral|lat|supine|erect")
_VISIT = re.compile(r"(study|series|visit|ses|day|scan|exam|st|se|s)\d+|(19|20)\d{6}.*")


def names_and_parts(folders: Collection[str]) -> dict[str, tuple[Names, str]]:
    """For each folder: its names, less those that all share; and its part of an official split."""
    cut = {name: split_name(name) for folder in folders for name in folder.split("/")}
    if len({part for part, _ in cut.values() if part}) < 2:  # Then "test positive" is a class.
        cut = {name: ("", name) if rest else (part, "") for name, (part, rest) in cut.items()}
    found = {}
    for folder in folders:
        parts, names = zip(*map(cut.__getitem__, folder.split("/")), strict=True)
        telling = tuple(name for name in names if name and not _PLAIN.fullmatch(name))
        found[folder] = telling, next(filter(None, reversed(parts)), "")
    outer = _outer_depth({names for names, _ in found.values()})
    return {folder: (names[outer:], part) for folder, (names, part) in found.items()}


def class_levels(trees: Collection[Names], must_be_sure: bool) -> dict[Names, int]:
    """Where in each the class stands. Usual names of classes show it, or else what is no class."""
    trees = [names for names in trees if names]
    below = defaultdict[str, set[str]](set)
    for top, *rest in trees:
        below[top].update(meaning(name) for name in rest if is_class_name(name))
    tops = {meaning(top) for top in below if is_class_name(top)}
    spread = Counter(name for names in below.values() for name in names)
    wrappers = {
        top
        for top, names in below.items()
        if any(spread[name] > 1 or name in tops - {meaning(top)} for name in names)
        or (not tops and all(below.values()))
    }
    if not wrappers:
        return dict.fromkeys(trees, 0 if tops else _by_elimination(trees, must_be_sure))
    known = {
        names: level
        for names in trees
        for level in reversed(range(1, len(names)))
        if names[0] in wrappers and is_class_name(names[level])
    }
    usual = Counter(known.values()).most_common(1)[0][0]
    beside = {names[:level]: level for names, level in known.items()}

    def level_of(names: Names) -> int:
        if tops and names[0] not in wrappers:
            return 0
        return next((n for n in reversed(range(len(names))) if names[:n] in beside), usual)

    return {names: known.get(names) or level_of(names) for names in trees}


def patient_folders(classes: Mapping[Names, int], labels: Mapping[Names, str]) -> dict[Names, str]:
    """The folder that is taken for each one's patient, at the first level with many."""
    for offset in _offsets(classes):
        at = _at(classes, offset)
        at = {names: name for names, name in at.items() if not _is_no_patient(name)}
        if len(set(at.values())) >= FEWEST_PATIENTS and not _are_sites(at, classes, labels, offset):
            return at
    return {}


def site_folders(
    classes: Mapping[Names, int], labels: Mapping[Names, str], patients: Mapping[Names, str]
) -> dict[Names, str]:
    """A folder above the class, or one below it that is named as a site or holds every class."""
    sites: dict[Names, str] = {}
    for offset in _offsets(classes):
        at = {n: name for n, name in _at(classes, offset).items() if name != patients.get(n)}
        is_crossed = offset == 1 and bool(at) and _mostly_mixed(at, labels)
        for names, name in at.items():
            is_other = PATIENT.fullmatch(name) or _VIEW.fullmatch(squash(name))
            if not is_other and (offset < 0 or is_crossed or _SITE.fullmatch(squash(name))):
                sites.setdefault(names, name)
    return sites


def _outer_depth(trees: set[Names]) -> int:
    """The first level at which folders differ; any above it only wrap the data."""
    depth = 0
    while len(level := {names[depth] for names in trees if len(names) > depth}) == 1:
        inner = {name for names in trees for name in names[depth + 1 :]}
        if not inner or (is_class_name(level.pop()) and all(map(PATIENT.fullmatch, inner))):
            break  # It is the only class.
        depth += 1
    return depth


def _by_elimination(trees: list[Names], must_be_sure: bool) -> int:
    def is_other(name: str) -> bool:
        return bool(
            PATIENT.fullmatch(name) or _VISIT.fullmatch(squash(name)) or _is_no_patient(name)
        )

    levels = [
        level
        for level in range(max(map(len, trees), default=0))
        if not all(is_other(names[level]) for names in trees if len(names) > level)
    ]
    if must_be_sure and len(levels) > 1 and _are_crossed(trees, *levels[:2]):
        examples = [
            ", ".join(sorted({n[level] for n in trees if len(n) > level})[:4])
            for level in levels[:2]
        ]
        lines = [
            f"--label-from folder:{level + 1}  ({each})"
            for level, each in zip(levels, examples, strict=False)
        ]
        raise InputError(
            f"Two levels of folders could be the classes. Add one of:{bullet_list(lines)}"
        )
    return levels[0] if levels and all(len(names) > levels[0] for names in trees) else 0


def _are_crossed(trees: list[Names], outer: int, inner: int) -> bool:
    """Whether the inner folders recur in the outer ones, and are not just numbered patients."""
    pairs = {(names[outer], meaning(names[inner])) for names in trees if len(names) > inner}
    parents = Counter(name for _, name in pairs)
    are_numbered = len(parents) >= FEWEST_PATIENTS and all(re.search(r"\d", n) for n in parents)
    return (
        sum(count > 1 for count in parents.values()) > max(1, len(parents) / 2) and not are_numbered
    )


def _offsets(classes: Mapping[Names, int]) -> list[int]:
    """The levels around the class, outermost first."""
    above = max(classes.values(), default=0)
    below = max((len(names) - level for names, level in classes.items()), default=0)
    return [*range(-above, 0), *range(1, below)]


def _at(classes: Mapping[Names, int], offset: int) -> dict[Names, str]:
    return {n: n[level + offset] for n, level in classes.items() if 0 <= level + offset < len(n)}


def _is_no_patient(name: str) -> bool:
    squashed = squash(name)
    return is_class_name(name) or any(each.fullmatch(squashed) for each in (_SITE, _VIEW))


def _mostly_mixed(at: Mapping[Names, str], labels: Mapping[Names, str]) -> bool:
    classes = Counter(name for name, _ in {(name, labels[names]) for names, name in at.items()})
    return mean(count > 1 for count in classes.values()) > 0.5


def _are_sites(
    at: Mapping[Names, str], classes: Mapping[Names, int], labels: Mapping[Names, str], offset: int
) -> bool:
    """Sites are few, and each holds several classes and, below a class, many patients."""
    if len(set(at.values())) > _MOST_SITES or not _mostly_mixed(at, labels):
        return False
    inner = {
        (at[n], name)
        for n, name in _at(classes, offset + 1).items()
        if n in at and not _is_no_patient(name) and not _VISIT.fullmatch(squash(name))
    }
    return offset < 0 or len(inner) >= FEWEST_PATIENTS * len(set(at.values()))
