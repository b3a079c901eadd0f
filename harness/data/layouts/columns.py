"""Which column of a table names the images, and which the patients, parts and sources."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from harness.common.class_names import is_class_name, squash
from harness.common.errors import InputError
from harness.common.ids import NO_VALUE
from harness.data.attributes import MASK, standard_names
from harness.data.choices import NONE, options, pick
from harness.data.images import has_image_suffix
from harness.data.locator import Locator, NotFoundError
from harness.storage.csv_files import HEADINGS, places_of
from harness.storage.sheets import Sheet

SPELLINGS = {
    "path": (
        "path",
        HEADINGS["path"],
        r"(image|img|file|dicom|xray|cxr|scan|picture)s?(id|index|file|filename|name|path|location)?",
    ),
    "label": (
        "label",
        r"labels|class(name|label)?|category|finding|diagnosis",
        r"(finding|disease|image|true)labels?|(class|label|category)(id|index)|labelname|findings"
        r"|classes|target|groundtruth|gt|truth|disease|pathology|condition|dx",
    ),
    "patient": ("patient", HEADINGS["patient"]),
    "split": ("split", r"set|subset|partition", r"data(set)?split|traintest(split)?"),
    "source": ("source", r"site|hospital|origin", r"(site|hospital)name|institution|cent(er|re)"),
}
"""For each column, patterns for its heading. An earlier one wins."""
_TRIED = 40
"""The rows that show whether a column names files."""


@dataclass(frozen=True)
class PathColumn:
    place: int
    find: Callable[[list[str]], str]
    """The file of a row, from its cells."""


def rate_header(row: list[str], below: list[str]) -> float:
    """By the columns that it names, and by a file's name under it. Of equals, the fullest wins."""
    if any(map(has_image_suffix, row)):
        return 0
    signs = sum(bool(places_of(row, *patterns)) for patterns in SPELLINGS.values())
    signs += any(map(has_image_suffix, below)) + bool(places_of(row, "id"))
    return signs and signs + 1 - 1 / len(set(row) | {""})


def path_column(sheet: Sheet, locator: Locator, place: int | None = None) -> PathColumn | None:
    """The one at `place`; or else the one that its heading or, failing that, its cells point to."""
    masks = [h for h, name in standard_names(sheet.headings).items() if name == MASK]
    others = [p for p, h in enumerate(sheet.headings) if h not in masks]
    named = [places_of(sheet.header, pattern) for pattern in SPELLINGS["path"]]
    tried = [cells for _, cells in sheet.lines[:: max(1, len(sheet.lines) // _TRIED)]]
    suffixed = [p for p in others if any(has_image_suffix(cells[p]) for cells in tried)]
    ids = places_of(sheet.header, r".*(id|name|number|no)")
    hint = [sheet.path.stem, sheet.name]
    ways: list[Callable[[int], PathColumn]] = [
        lambda p: PathColumn(p, lambda cells: locator.find(cells[p])),
        lambda p: PathColumn(p, lambda cells: locator.search(cells[p], cells + hint)),
    ]
    tiers = [*named, suffixed, ids] if place is None else [[place]]
    for places in tiers:
        for way in ways:
            found = {_files(way(p), tried): p for p in reversed(places)}
            most = max((len({*files} - {""}) for files in found), default=0)
            fitting = sorted(p for files, p in found.items() if len({*files} - {""}) == most > 0)
            if len(fitting) > 1:
                rivals = " and ".join(repr(sheet.headings[p]) for p in fitting)
                raise InputError(
                    f"{sheet.where}: {rivals} could each be the column 'path'. Rename one."
                )
            if fitting:
                return way(fitting[0])
    # No file is there, which the error will say of each.
    return next((ways[1](places[0]) for places in tiers[:4] if places), None)


def patient_column(sheet: Sheet, choice: str) -> int | None:
    """Of several, the one that the others' values nest in."""
    if chosen := pick(choice, sheet.headings):
        return sheet.headings.index(chosen)
    vague = () if pick(choice, [NONE]) else (HEADINGS["group"],)
    if not (places := places_of(sheet.header, *SPELLINGS["patient"], *vague)):
        return None
    is_vague = not places_of(sheet.header, *SPELLINGS["patient"])
    if is_vague and any(map(is_class_name, set(sheet.column(places[0])))):  # "Group: control".
        return None
    ids = [["" if cell.lower() in NO_VALUE else cell for cell in sheet.column(p)] for p in places]
    for place, own in zip(places, ids, strict=True):
        if all(determines(other, own) for other in ids):
            return place
    rivals = [sheet.headings[place] for place in places]
    raise InputError(
        f"{sheet.where} has several columns of patients, which disagree. Add one of:"
        + options("patient", rivals)
    )


def only_column(sheet: Sheet, name: str) -> int | None:
    places = places_of(sheet.header, *SPELLINGS[name])
    if len(places) > 1 and any(not determines(*map(sheet.column, (places[0], p))) for p in places):
        rivals = " and ".join(repr(sheet.headings[place]) for place in places)
        raise InputError(f"{sheet.where}: {rivals} could each be the column '{name}'. Rename one.")
    return places[0] if places else None


def named_column(sheet: Sheet, heading: str) -> int:
    if not (places := places_of(sheet.header, squash(heading))):
        raise InputError(f"{sheet.where} lacks the column '{heading}'.")
    return places[0]


def determines(keys: Sequence[str], values: Sequence[str]) -> bool:
    """Whether rows with one key all have one value, and none lacks it."""
    pairs = {(key, value) for key, value in zip(keys, values, strict=True) if key}
    return len(pairs) == len({key for key, value in pairs if value})


def _files(column: PathColumn, rows: list[list[str]]) -> tuple[str, ...]:
    def file(cells: list[str]) -> str:
        with suppress(NotFoundError):
            return column.find(cells) if cells[column.place] else ""
        return ""

    return tuple(map(file, rows))
