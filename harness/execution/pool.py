"""Pools hand calls to worker processes, one at a time in each."""

import threading
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any, Protocol

from harness.execution.devices import cpu_threads, describe_device, has_bfloat16, threads_in
from harness.execution.process import OnImages, Share, WorkerProcess
from harness.execution.task import Call, Reply


class StoppedError(BaseException):
    """The pool was closed while a call was waiting or running."""


@dataclass(frozen=True)
class Hardware:
    names: tuple[str, ...]
    """One for each task that can run at once."""
    bfloat16: bool
    cpu_bfloat16: bool
    """For a method that cannot use the GPUs."""

    @property
    def has_gpu(self) -> bool:
        return threads_in(self.names[0]) is None


class Pool(Protocol):
    def hardware(self) -> Hardware: ...

    def run[R](self, call: Call[R], on_images: OnImages | None = None) -> Reply[R]: ...

    def close(self) -> None: ...


@dataclass
class _Slot:
    share: Share
    process: WorkerProcess | None = None
    busy: bool = False

    def vacate(self) -> None:
        if self.process:
            self.process.close()
        self.process = None


class LocalPool:
    def __init__(self, devices: list[str]) -> None:
        self._slots = [_Slot(Share(device)) for device in devices]
        self._changed = threading.Condition()
        self._closed = False

    def hardware(self) -> Hardware:
        devices = [slot.share.device for slot in self._slots]
        names = tuple(map(describe_device, devices))
        return Hardware(names, all(map(has_bfloat16, devices)), has_bfloat16("cpu"))

    def share(self, workers: int) -> int:
        """Before any call, split the machine among workers. It gives how many share the cores."""
        if workers <= len(self._slots):
            return 1
        devices = list(islice(cycle(slot.share.device for slot in self._slots), workers))
        threads = cpu_threads() // workers
        self._slots = [_Slot(Share(each, threads, devices.count(each) - 1)) for each in devices]
        return workers

    def run[R](self, call: Call[R], on_images: OnImages | None = None) -> Reply[R]:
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
        """A free slot for the call: its owner's last, or else one that has imported its modules."""

        def is_warm(slot: _Slot) -> bool:
            return slot.process is not None and slot.process.owner == call.owner

        def can_fork(slot: _Slot) -> bool:
            return slot.process is not None and slot.process.can_fork_for(call)

        with self._changed:
            self._changed.wait_for(lambda: self._closed or any(not s.busy for s in self._slots))
            if self._closed:
                raise StoppedError
            free = [slot for slot in self._slots if not slot.busy]
            slot = max(free, key=lambda slot: (is_warm(slot), can_fork(slot), slot.process is None))
            if slot.process and (is_warm(slot) or can_fork(slot)):
                slot.process.owner = call.owner
            else:
                slot.vacate()
                slot.process = WorkerProcess(slot.share, call)
            slot.busy = True
            return slot
