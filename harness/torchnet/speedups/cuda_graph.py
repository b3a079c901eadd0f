"""Replaying a stock network's forward and backward passes on a GPU, with no Python between layers.

At the papers' batch sizes, a GPU otherwise spends most of a step waiting for its next layer.
"""

import operator
import warnings
from collections.abc import Callable, Iterator
from itertools import chain

import torch
from torch import Tensor, nn

from harness.torchnet.speedups.eligibility import global_hooks

Backpropagate = Callable[[Tensor, Tensor], None]
"""It gives the parameters their gradients for a batch of images and labels."""

_MOST_ATTEMPTS = 8
"""A recording costs several steps, so a network that keeps changing is left to run as it is."""


class Replayer:
    """Stands in for `backpropagate`. The optimiser and its schedule are never recorded."""

    def __init__(
        self, modules: nn.Module, backpropagate: Backpropagate, is_stock: Callable[[], bool]
    ) -> None:
        self._modules, self._backpropagate, self._is_stock = modules, backpropagate, is_stock
        self._recording: _Recording | None = None
        self._attempts = self.replays = 0

    def __call__(self, images: Tensor, labels: Tensor) -> None:
        if self._recording and self._recording.suits(images):
            self._recording.replay(images, labels)
            self.replays += 1
            return
        self._recording = None
        self._attempts += 1
        if self._attempts > _MOST_ATTEMPTS or not self._is_stock():
            self._backpropagate(images, labels)
            return
        parameters = list(self._modules.parameters())
        starts_afresh = all(each.grad is None for each in parameters)
        if _reads_values(self._backpropagate, images, labels) or not starts_afresh:
            return
        gradients = [each.grad for each in parameters]
        self._modules.zero_grad()
        try:
            self._recording = _Recording(self._modules, self._backpropagate, images, labels)
        except torch.OutOfMemoryError:  # A graph has memory of its own.
            self._attempts = _MOST_ATTEMPTS
        _set_gradients(parameters, gradients)


class _Recording:
    """Recording runs no kernel, so it changes no statistic and draws no random number."""

    def __init__(
        self, modules: nn.Module, backpropagate: Backpropagate, images: Tensor, labels: Tensor
    ) -> None:
        self._images, self._labels = images.clone(), labels.clone()
        self._graph, self._parameters = torch.cuda.CUDAGraph(), list(modules.parameters())
        with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
            backpropagate(self._images, self._labels)
        self._gradients = [each.grad for each in self._parameters]
        self._snapshot = Snapshot(modules)

    def suits(self, images: Tensor) -> bool:
        return (
            (images.shape, images.dtype) == (self._images.shape, self._images.dtype)
            and all(each.grad is None for each in self._parameters)
            and self._snapshot.still_holds()
        )

    def replay(self, images: Tensor, labels: Tensor) -> None:
        self._images.copy_(images)
        self._labels.copy_(labels)
        self._graph.replay()
        _set_gradients(self._parameters, self._gradients)


class Snapshot:
    """All that a recording takes for granted: layers, their options and hooks, and addresses."""

    def __init__(self, modules: nn.Module) -> None:
        own = [vars(module) for module in modules.modules()]
        nested = [value for each in own for value in each.values() if isinstance(value, dict)]
        self._tables = [*own, *nested, *global_hooks()]
        self._tensors = [*modules.parameters(), *modules.buffers()]
        self._values, self._places = list(self._present_values()), self._present_places()

    def still_holds(self) -> bool:
        return (
            sum(map(len, self._tables)) == len(self._values)
            and all(map(operator.is_, self._present_values(), self._values))
            and self._present_places() == self._places
        )

    def _present_values(self) -> Iterator[object]:
        return chain.from_iterable(table.values() for table in self._tables if table)

    def _present_places(self) -> list[tuple[int, bool]]:
        return [(tensor.data_ptr(), tensor.requires_grad) for tensor in self._tensors]


def _reads_values(backpropagate: Backpropagate, images: Tensor, labels: Tensor) -> bool:
    """Run it, and tell whether Python waited for a value, on which it might then branch."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        before = torch.cuda.get_sync_debug_mode()
        torch.cuda.set_sync_debug_mode("warn")
        try:
            backpropagate(images, labels)
        finally:
            torch.cuda.set_sync_debug_mode(before)
    return any("called a synchronizing" in str(each.message) for each in caught)


def _set_gradients(parameters: list[nn.Parameter], gradients: list[Tensor | None]) -> None:
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient
