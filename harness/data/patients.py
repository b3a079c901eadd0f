"""Who the patients are: by a table or a folder, or else by a file's tags, path or name."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from harness.common.class_names import squash
from harness.common.errors import InputError, counted
from harness.common.ids import NO_VALUE, patient_key
from harness.data.choices import NONE, Choices, options, pick
from harness.data.layouts import levels
from harness.data.locations import Location
from harness.data.samples import FILE_NAMES, FOLDER_NAMES, INFERRED, TAGS, Sample
from harness.storage.csv_files import HEADINGS

PUBLIC_NAME_RULES = (
    r"(person\d+)_(?:bacteria|virus)_",
    r"((?:NORMAL2-)?IM-\d+)-\d{4}",
    r"(?:NORMAL|BACTERIA|VIRUS)-(\d+)-\d{4}",
    r"(000\d{5})_\d{3}(?!\d)",
)
"""How public collections put a patient's id in a file's name. Each is a numbering of its own."""
_OWN_NAME_RULES = (
    r"((?:patient|subject|sub|person|participant|case|pat|pt|pid|mrn)[ _-]?(?:id)?[ _-]?[a-z]?\d+)",
    r"(p\d+)[ _-]\w",
)
_NAME_RULES = [
    re.compile(rf"(?<![a-z\d]){rule}", re.IGNORECASE)
    for rule in PUBLIC_NAME_RULES + _OWN_NAME_RULES
]
_EXPORTED = re.compile(r"(.+?)(?:[_-](?:png|jpe?g|bmp|tiff?|dcm))?\.rf\.[0-9a-z]+\.", re.IGNORECASE)
_ANONYMOUS = re.compile(r"anon(ymous|ymi[sz]ed)?(patient)?|removed|noid|noname|patient(id)?|x*|0+")
_ID_HEADING = re.compile(r".*(id|identifier|no|nr|num|number|code|key|name)|accession|study|case")
_NO_ID_HEADING = re.compile(
    r".*(class|label|fold|date|time|size|covid|valid|fluid|zip|postcode|icd|follow|slice|frame"
    r"|url|doi|licen[cs]e).*"
)
_INSTITUTION = re.compile(r".*(site|hospital|cent(er|re)|scanner|device|reader|rad|batch|view).*")
"""An id of such a thing is a patient's after all if there are many."""
_ID_VALUE = re.compile(r"[A-Za-z]{1,12}[ _-]?\d+[A-Za-z]?|0\d+|\d{5,}|[0-9a-f-]{12,}")
_FEWEST_FOR_PLACEHOLDER, _MOST_PER_FOLDER, _MOST_INSTITUTIONS = 20, 30, 30


def named_patient(name: str) -> tuple[str, int]:
    """The id in a file's name, or ""; and the number of the rule that found it."""
    matches = ((rule.search(name), number) for number, rule in enumerate(_NAME_RULES))
    return next(((match[1], number) for match, number in matches if match), ("", -1))


def surely_named_patient(name: str) -> str:
    """Not from the patterns that an export may repeat in each patient's folder."""
    named, _ = named_patient(name)
    return "" if re.match(r"(?i)im-|case|p\d", named) else named


def exported_from(name: str) -> str:
    """The picture that a file was made from, where the name is `STEM_png.rf.HASH.jpg`."""
    return match[1].casefold() if (match := _EXPORTED.match(name)) else ""


def identify_patients(
    samples: list[Sample], tags: Sequence[str], location: Location, chosen: Choices, given: Choices
) -> tuple[list[Sample], list[str]]:
    """The samples with the patients that their listing lacked, and notes on ids that fail."""
    notes: list[str] = []
    is_settled = bool(
        chosen.patient_from or pick(given.patient_from, [NONE]) or location.card.licence
    )

    def usable(ids: Sequence[str], origin: str) -> list[str]:
        common = placeholder(ids, samples)
        if common and any(not sample.patient for sample in samples):
            notes.append(
                f"Most images have one and the same id in their {origin}, so it is not used."
            )
        return ["" if each == common else each for each in ids]

    named = ["" if t.lower() in NO_VALUE or _ANONYMOUS.fullmatch(squash(t)) else t for t in tags]
    tagged = usable(named, TAGS)
    folders = usable([_patient_folder(sample.path) for sample in samples], FOLDER_NAMES)
    clues = [
        (folders, FOLDER_NAMES),
        (tagged, TAGS),
        (usable([named_patient(sample.name)[0] for sample in samples], FILE_NAMES), FILE_NAMES),
    ]
    if not (is_settled or all(folders) or any(sample.patient for sample in samples)):
        clues.insert(2, (_guessed_folders(samples), FOLDER_NAMES))

    def identified(row: int, sample: Sample) -> Sample:
        if sample.patient and sample.patient_from != FOLDER_NAMES:
            return replace(sample, tagged_patient=tagged[row])
        own = [(sample.patient, FOLDER_NAMES), *((ids[row], origin) for ids, origin in clues)]
        patient, origin = next((each for each in own if each[0]), ("", ""))
        return replace(sample, patient=patient, patient_from=origin, tagged_patient=tagged[row])

    if rounded := sum(bool(re.fullmatch(r"\d[.,]\d+E\+\d+", s.patient)) for s in samples):
        notes.append(
            f"A spreadsheet has rounded the ids of {counted(rounded, 'image')}, "
            "so different patients may count as one."
        )
    samples = [identified(row, sample) for row, sample in enumerate(samples)]
    if not is_settled:
        _require_no_unused_id(samples, location.name)
    return samples, notes


def placeholder(ids: Sequence[str], samples: Sequence[Sample]) -> str:
    """An id that most images of several classes share, and that so cannot be a patient's."""
    common, count = next(iter(Counter(filter(None, ids)).most_common(1)), ("", 0))
    labels = {sample.label for each, sample in zip(ids, samples, strict=True) if each == common}
    is_common = count > len(ids) / 2 and count >= _FEWEST_FOR_PLACEHOLDER
    return common if is_common and len(labels) > 1 else ""


def _require_no_unused_id(samples: Sequence[Sample], dataset: str) -> None:
    """Refuse an attribute that looks like an id, and ties images that would be kept apart."""
    columns: dict[str, dict[str, list[Sample]]] = defaultdict(lambda: defaultdict(list))
    for sample in samples:
        for heading, cell in sample.attributes.items():
            if cell.lower() not in NO_VALUE:
                columns[heading][cell].append(sample)
    unused = [heading for heading, ids in columns.items() if _is_unused_id(squash(heading), ids)]
    if unused:
        raise InputError(
            f"In '{dataset}', several images share a value of '{unused[0]}', which looks like an "
            "id. If it is a patient's, they must stay on one side of a split. Add one of:"
            + options("patient", [*unused, NONE])
        )


def _is_unused_id(heading: str, by_value: dict[str, list[Sample]]) -> bool:
    is_patients = re.fullmatch(HEADINGS["patient"], heading) is not None

    def are_kept_apart(samples: list[Sample]) -> bool:
        patients = {patient_key(sample.patient) for sample in samples}
        is_listed = all(s.patient and s.patient_from not in INFERRED for s in samples)
        return (
            len(samples) > 1
            and (len(patients) > 1 or "" in patients)
            and (is_patients or not is_listed)
        )

    if not any(map(are_kept_apart, by_value.values())):
        return False
    if is_patients or _NO_ID_HEADING.fullmatch(heading):
        return is_patients
    fewest = _MOST_INSTITUTIONS if _INSTITUTION.fullmatch(heading) else 2
    if _ID_HEADING.fullmatch(heading):
        return len(by_value) > fewest
    return len(by_value) >= max(fewest, levels.FEWEST_PATIENTS) and all(
        map(_ID_VALUE.fullmatch, by_value)
    )


def _patient_folder(path: str) -> str:
    """The innermost that is named as a patient, or else as a case."""
    matches = [m for name in path.split("/")[:-1] if (m := levels.PATIENT.fullmatch(name))]
    return max(reversed(matches), key=lambda match: not match[1])[0] if matches else ""


def _guessed_folders(samples: Sequence[Sample]) -> list[str]:
    """For the paths of a table: folders that are many, small and named after no class."""
    folders = [sample.path.rpartition("/")[0] for sample in samples]
    classes = {squash(sample.label) for sample in samples}
    trees = {
        folder: tuple(name for name in names if squash(name) not in classes)
        for folder, (names, _) in levels.names_and_parts(set(folders)).items()
    }
    keys = [(sample.label, *trees[f]) for sample, f in zip(samples, folders, strict=True)]
    found = levels.patient_folders(dict.fromkeys(keys, 0), {key: key[0] for key in keys})
    is_small = len(samples) <= _MOST_PER_FOLDER * len(set(found.values()))
    return [found.get(key, "") if is_small else "" for key in keys]
