"""The verdicts on a whole table: from the cache, or else on all cores."""

from collections.abc import Iterable, Sequence
from functools import partial

from msgspec.structs import replace

from harness.auditor.arithmetic import judge
from harness.auditor.explaining import smallest_mend
from harness.auditor.verdicts import Verdict
from harness.common.threads import cpu_count
from harness.reported.claims import Claim
from harness.storage.cache import CacheEntry, cached_value
from harness.storage.digests import digest
from harness.storage.versions import source_digest

_ROWS_PER_PROCESS = 12
"""Fewer are judged sooner than a process starts."""


def judge_all(claims: Sequence[Claim], seconds: float) -> list[Verdict]:
    keys = list(map(_key, claims))
    entries = (CacheEntry("verdicts", key) for key in keys)
    verdicts = {entry.key: entry.read(Verdict) for entry in entries if entry.exists()}
    fresh = {key: claim for key, claim in zip(keys, claims, strict=True) if key not in verdicts}
    for key, verdict in zip(fresh, _judged(list(fresh.values()), seconds), strict=True):
        verdicts[key] = verdict
        if verdict.verdict != "undecided":  # More time may decide it.
            cached_value("verdicts", key, Verdict, partial(verdicts.__getitem__, key))
    return [verdicts[key] for key in keys]


def with_mend(claim: Claim, verdict: Verdict, seconds: float) -> Verdict:
    """An impossible verdict with the smallest change that would mend it, which takes a search."""

    def mended() -> Verdict:
        return replace(verdict, mend=smallest_mend(claim, verdict, seconds))

    if verdict.verdict != "impossible":
        return verdict
    return cached_value("verdicts", digest(_key(claim), seconds), Verdict, mended)


def _key(claim: Claim) -> str:
    code = source_digest("auditor/*.py", "scoring/*.py", "reported/claims.py")
    return digest(claim, list(claim.supports), code)


def _judged(claims: Sequence[Claim], seconds: float) -> Iterable[Verdict]:
    processes = min(cpu_count(), len(claims) // _ROWS_PER_PROCESS)
    if processes < 2:
        return (judge(claim, seconds) for claim in claims)
    from joblib import Parallel, delayed

    in_parallel = Parallel(processes, return_as="generator", batch_size=1)
    return in_parallel(delayed(judge)(claim, seconds) for claim in claims)
