"""Pools hand calls to worker processes, one at a time on each device."""

import threading
from dataclasses import dataclass
from typing import Any, Protocol

from harness.execution.devices import cpu_threads, describe_device, has_bfloat16
from harness.execution.process import OnImages, WorkerProcess
from harness.execution.task import Call, R, Reply


class StoppedError(BaseException):
    """The pool was closed while a call was waiting or running."""


@dataclass(frozen=True)
class Hardware:
    names: tuple[str, ...]
    """One for each task that can run at once."""
    bfloat16: bool
    cpu_bfloat16: bool
    """For a method that cannot use the GPUs."""


class Pool(Protocol):
    def hardware(self) -> Hardware: ...

    def run(self, call: Call[R], on_images: OnImages | None = None) -> Reply[R]: ...

    def close(self) -> None: ...


@dataclass
class _Slot:
    device: str
    process: WorkerProcess | None = None
    busy: bool = False
    threads: int = 0
    """Its share of the CPU; 0 for all of it."""

    def vacate(self) -> None:
        if self.process:
            self.process.close()
        self.process = None


class LocalPool:
    def __init__(self, devices: list[str]) -> None:
        self._slots = [_Slot(device) for device in devices]
        self._changed = threading.Condition()
        self._closed = False

    def hardware(self) -> Hardware:
        devices = [slot.device for slot in self._slots]
        names = tuple(map(describe_device, devices))
        return Hardware(names, all(map(has_bfloat16, devices)), has_bfloat16("cpu"))

    def share_cpu(self, workers: int) -> int:
        """Before any call, split the cores among so many workers. It gives how many share them."""
        if workers == 1 or self._slots[0].device != "cpu":
            return 1
        self._slots = [_Slot("cpu", threads=cpu_threads() // workers) for _ in range(workers)]
        return workers

    def run(self, call: Call[R], on_images: OnImages | None = None) -> Reply[R]:
        slot = self._take(call)
        try:
            assert slot.process
            return slot.process.run(call, on_images)
        except BaseException:
            slot.vacate()
            if self._closed:
                raise StoppedError from None
            raise
        finally:
            with self._changed:
                slot.busy = False
                if self._closed:
                    slot.vacate()
                self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            for slot in self._slots:
                if not slot.busy:
                    slot.vacate()
                elif process := slot.process:
                    process.kill()
            self._changed.notify_all()

    def release(self, run: str) -> None:
        """End the processes of the owners whose names start with `run`."""
        with self._changed:
            for slot in self._slots:
                if (process := slot.process) and process.owner.startswith(run):
                    process.kill() if slot.busy else slot.vacate()

    def _take(self, call: Call[Any]) -> _Slot:
        """A free slot with a process for the call's owner: the one it had, if that is free."""

        def is_warm(slot: _Slot) -> bool:
            return slot.process is not None and slot.process.owner == call.owner

        with self._changed:
            self._changed.wait_for(lambda: self._closed or any(not s.busy for s in self._slots))
            if self._closed:
                raise StoppedError
            free = [slot for slot in self._slots if not slot.busy]
            slot = max(free, key=lambda slot: (is_warm(slot), slot.process is None))
            if not is_warm(slot):
                slot.vacate()
                slot.process = WorkerProcess(slot.device, call, slot.threads)
            slot.busy = True
            return slot
