"""Recorded times include the work that a device has only queued."""

import time

import torch

from harness.execution import instruments


def finish(device):
    if device != "cpu":
        getattr(torch, device).synchronize()


def queue_work(device):
    matrix = torch.ones((512 if device == "cpu" else 8192,) * 2, device=device)
    for _ in range(20):
        matrix @ matrix


def test_a_time_covers_all_its_own_work_and_none_from_before(device, monkeypatch):
    monkeypatch.setattr(instruments, "DEVICE", device)
    queue_work(device), finish(device)
    began = time.perf_counter()
    with instruments.timed() as busy:
        queue_work(device)
    finish(device)
    wall = time.perf_counter() - began
    queue_work(device)
    with instruments.timed() as idle:
        pass
    print(
        f"{device}: {busy.seconds:.4f} s recorded of {wall:.4f} s; {idle.seconds:.6f} s for nothing"
    )
    assert 0.5 * wall < busy.seconds <= 1.05 * wall
    assert idle.seconds < 0.5 * busy.seconds


def test_peak_memory_counts_a_tensor_on_the_gpu(device, monkeypatch):
    monkeypatch.setattr(instruments, "DEVICE", device)
    held = torch.empty(2**28, dtype=torch.uint8, device=device)
    assert (instruments.peak_gpu_memory() >= held.nbytes) == (device == "cuda")
