"""A pool on Dask distributed. Each Dask worker runs the same local pool that one machine does."""

import threading
import uuid
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from typing import Any

from harness.common.errors import InputError, MethodError
from harness.execution.devices import find_devices
from harness.execution.pool import Hardware, LocalPool, StoppedError
from harness.execution.process import OnImages
from harness.execution.task import Call, Reply
from harness.storage.folders import cache_dir
from harness.storage.versions import installation_digest

_WAIT_FOR_A_WORKER = 600
_local_pools: dict[str, LocalPool] = {}
_local_pools_lock = threading.Lock()


class ClusterPool:
    def __init__(self, address: str, device: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError(
                "--cluster needs Dask: install cxr-harness with its 'cluster' extra."
            ) from None
        try:
            self._client = Client(address, timeout=15, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
        self._run, self._device, self._closed = uuid.uuid4().hex, device, False
        self._warm: dict[str, set[str]] = {}
        self._lock = threading.Lock()
        try:
            self._hardware = self._survey()
        except BaseException:
            self._client.close()
            raise

    def hardware(self) -> Hardware:
        return self._hardware

    def run[R](self, call: Call[R], on_images: OnImages | None = None) -> Reply[R]:
        from distributed import KilledWorker

        with self._lock:  # An idle worker that ran this owner last has its libraries loaded.
            warm = sorted(self._warm.setdefault(call.owner, set()))[:1]
            self._warm[call.owner].difference_update(warm)
        sent = _Parcel(replace(call, owner=f"{self._run} {call.owner}"), self._device)
        try:
            future = self._client.submit(
                _run, sent, pure=False, workers=warm or None, allow_other_workers=bool(warm)
            )
            address, outcome = future.result()
        except KilledWorker:
            raise MethodError("the cluster's workers died on it repeatedly") from None
        except (CancelledError, RuntimeError):
            if self._closed:
                raise StoppedError from None
            raise InputError(
                "The Dask scheduler was lost. Run the same command to resume."
            ) from None
        with self._lock:
            for addresses in self._warm.values():
                addresses.discard(address)
            self._warm[call.owner].add(address)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def close(self) -> None:
        self._closed = True
        with suppress(OSError, RuntimeError):
            self._client.run(_release, self._run, on_error="ignore")
        self._client.close()

    def _survey(self) -> Hardware:
        try:
            self._client.wait_for_workers(1, _WAIT_FOR_A_WORKER)
        except TimeoutError:
            raise InputError(f"No Dask worker joined within {_WAIT_FOR_A_WORKER} s.") from None
        marker = cache_dir() / f".{self._run}"
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
        try:
            reports = self._client.run(_report, self._device, marker)
        finally:
            marker.unlink()
        for address, (_, code, shares_cache) in reports.items():
            if code != installation_digest():
                raise InputError(
                    f"The worker {address} has other versions of the harness or its libraries."
                )
            if not shares_cache:
                raise InputError(
                    f"The worker {address} cannot see {cache_dir()}. Share HARNESS_CACHE."
                )
        found = [hardware for hardware, _, _ in reports.values()]
        return Hardware(
            sum((each.names for each in found), ()),
            all(each.bfloat16 for each in found),
            all(each.cpu_bfloat16 for each in found),
        )


class _Parcel:
    """Keeps Dask from looking for futures inside a call."""

    def __init__(self, call: Call[Any], device: str) -> None:
        self.call, self.device = call, device


def _local_pool(device: str) -> LocalPool:
    with _local_pools_lock:
        if device not in _local_pools:
            _local_pools[device] = LocalPool(find_devices(device))
        return _local_pools[device]


def _run(parcel: _Parcel) -> tuple[str, Any]:
    from distributed import get_worker

    try:
        return get_worker().address, _local_pool(parcel.device).run(parcel.call)
    except (MethodError, InputError) as error:
        return get_worker().address, error


def _report(device: str, marker: Any) -> tuple[Hardware, str, bool]:
    return _local_pool(device).hardware(), installation_digest(), marker.exists()


def _release(run: str) -> None:
    for pool in _local_pools.values():
        pool.release(run)
