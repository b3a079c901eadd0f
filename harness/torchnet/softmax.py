"""Telling whether a network has applied a softmax itself, so that it is applied only once."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_SOFTMAXES = (functional.softmax, torch.softmax, Tensor.softmax, torch.special.softmax)


class SoftmaxWatch(TorchFunctionMode):
    """It only looks on, during a forward pass that is made anyway."""

    latest: Tensor | None = None

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in _SOFTMAXES:
            self.latest = result
        return result

    def gave(self, output: Tensor) -> bool:
        latest = self.latest
        if latest is None or latest.numel() != output.numel():
            return False
        return torch.equal(latest.flatten().float(), output.flatten().float())


def as_logits(probabilities: Tensor) -> Tensor:
    return probabilities.float().clamp_min(torch.finfo(torch.float32).tiny).log()
