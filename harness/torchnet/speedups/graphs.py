"""CUDA graphs: small networks otherwise spend their time launching kernels."""

from collections.abc import Callable

import torch
from torch import Tensor

WARM_UP_PASSES = 3
Pass = Callable[[Tensor, Tensor], None]


def capture(compute_gradients: Pass, images: Tensor, labels: Tensor) -> Pass:
    """A replay of `compute_gradients` for batches of this shape, or itself off CUDA."""
    if not images.is_cuda:
        return compute_gradients
    held_images, held_labels = images.clone(), labels.clone()
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(WARM_UP_PASSES):
            compute_gradients(held_images, held_labels)
        # A network that reads a value on the host cannot be captured, and a failed capture
        # leaves CUDA's generator unusable. So that is tried first.
        torch.cuda.set_sync_debug_mode("error")
        try:
            compute_gradients(held_images, held_labels)
        except RuntimeError:
            return compute_gradients
        finally:
            torch.cuda.set_sync_debug_mode("default")
            torch.cuda.synchronize()

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        compute_gradients(held_images, held_labels)

    def replay(images: Tensor, labels: Tensor) -> None:
        held_images.copy_(images)
        held_labels.copy_(labels)
        graph.replay()

    return replay
