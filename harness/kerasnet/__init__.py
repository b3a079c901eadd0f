"""Keras networks on the shared trainer, on the backend that KERAS_BACKEND names."""

from harness.kerasnet.stage import KerasNetwork

__all__ = ["KerasNetwork"]
