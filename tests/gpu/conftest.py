import os

import pytest


@pytest.fixture(scope="session")
def device():
    """The one that `make gpu-check` names. Otherwise the CPU, as a rehearsal."""
    return os.environ.get("GPU_CHECK_DEVICE", "cpu")


@pytest.fixture(autouse=True)
def _exact_float32(monkeypatch):
    """By default, CUDA's convolutions keep fewer bits, and choose among algorithms."""
    monkeypatch.setattr("torch.backends.cudnn.allow_tf32", False)
    monkeypatch.setattr("torch.backends.cudnn.deterministic", True)
