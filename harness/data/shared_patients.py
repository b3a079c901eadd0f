"""The patients that two data sets share. Equal ids count only where they are of one kind."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from harness.common.ids import patient_key
from harness.data.cards import Card
from harness.data.patients import PUBLIC_NAME_RULES, named_patient
from harness.data.samples import FILE_NAMES, Sample

_UNIVERSAL, _OWN = "universal", "own"
_SHORTEST_UNIVERSAL = 6


@dataclass(frozen=True)
class Cohort:
    samples: Sequence[Sample]
    card: Card


def shared_patients(
    one: Cohort, other: Cohort, copies: Iterable[tuple[int, int]] = (), separate_ids: bool = False
) -> Iterator[tuple[int, list[int]]]:
    """Rows of `one`, each with the rows of its patient in `other`.

    Any hospital may have a patient 12. So short ids count only within one numbering: a card's, a
    pattern of file names, or the user's own. The user's two sets share theirs unless they name
    different sources, their `copies` carry different ids, or `separate_ids` says so.
    """
    ids = [(one.samples[a].patient, other.samples[b].patient) for a, b in copies]
    agree = [patient_key(first) == patient_key(second) for first, second in ids if first and second]
    are_separate = separate_ids or sum(agree) < len(agree) / 2
    theirs: dict[tuple[str, str], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, sample in enumerate(other.samples):
        for identity in _identities(sample, other.card):
            theirs[identity][sample.source.casefold()].append(row)
    for row, sample in enumerate(one.samples):
        own, found = sample.source.casefold(), []
        for kind, key in _identities(sample, one.card):
            for source, rows in theirs.get((kind, key), {}).items():
                is_elsewhere = are_separate or (own and source and own != source)
                if not (kind == _OWN and is_elsewhere) and not (
                    kind == _UNIVERSAL and separate_ids
                ):
                    found.append(rows)
        if found:
            yield row, found[0] if len(found) == 1 else sorted({r for rows in found for r in rows})


def _identities(sample: Sample, card: Card) -> set[tuple[str, str]]:
    """Its ids, each with its kind."""
    own = card.title if card.licence else _OWN
    listed = "" if sample.patient_from == FILE_NAMES else sample.patient
    ids = {
        (_UNIVERSAL if _is_long(each) and not card.patients.runs_of else own, each)
        for each in (listed, sample.tagged_patient)
    }
    named, rule = named_patient(sample.name)
    if rule >= len(PUBLIC_NAME_RULES):
        ids.add((own, named if sample.patient_from == FILE_NAMES else ""))
    else:
        ids.add((f"names {rule}", named))
    return {(kind, patient_key(each)) for kind, each in ids if each}


def _is_long(written: str) -> bool:
    return len(re.sub(r"^\D*0*|[.,]0+$|[\W_]", "", written)) >= _SHORTEST_UNIVERSAL
