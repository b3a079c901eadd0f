"""The verdicts on a whole table: from the cache, or else on all cores."""

from collections.abc import Iterable, Sequence
from functools import partial

from harness.auditor.arithmetic import Verdict, judge
from harness.cache import cached_value, existing_folder
from harness.files import digest
from harness.machine import cpu_count
from harness.provenance import source_digest
from harness.reported import Claim

_ROWS_PER_PROCESS = 12
"""Fewer are judged sooner than a process starts."""


def judge_all(claims: Sequence[Claim], seconds: float) -> list[Verdict]:
    code = source_digest("auditor/*.py", "scoring/*.py", "reported.py")
    keys = [digest(claim, list(claim.supports), code) for claim in claims]
    by_key = dict(zip(keys, claims, strict=True))
    fresh = [key for key in by_key if not existing_folder("verdicts", key)]
    verdicts = {}
    for key, verdict in zip(fresh, _judged([by_key[key] for key in fresh], seconds), strict=True):
        verdicts[key] = verdict
        if verdict.verdict != "undecided":  # More time may decide it.
            cached_value("verdicts", key, Verdict, partial(verdicts.__getitem__, key))
    return [
        verdicts.get(key) or cached_value("verdicts", key, Verdict, partial(judge, claim, seconds))
        for key, claim in zip(keys, claims, strict=True)
    ]


def _judged(claims: Sequence[Claim], seconds: float) -> Iterable[Verdict]:
    processes = min(cpu_count(), len(claims) // _ROWS_PER_PROCESS)
    if processes < 2:
        return (judge(claim, seconds) for claim in claims)
    from joblib import Parallel, delayed

    in_parallel = Parallel(processes, return_as="generator", batch_size=1)
    return in_parallel(delayed(judge)(claim, seconds) for claim in claims)
