"""A fitted PyTorch network."""

import json
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from harness.plugin import Array, Model, Setup
from harness.torchnet import explain
from harness.torchnet.features import layer_output
from harness.torchnet.normalisation import Normaliser
from harness.torchnet.softmax import SoftmaxWatch
from harness.torchnet.speedups.eligibility import is_stock
from harness.torchnet.speedups.inference import for_inference

FILE, NORMALISATION = "model.safetensors", "mean and std"
_CACHED_PIXELS = 2**18
"""So few that on a CPU a layer's output is still in the cache for the next."""
_GPU_BATCH, _GPU_BYTES_PER_PIXEL = 64, 1024
"""VGG16, among the hungriest networks, takes about half of this."""


class TorchModel(Model):
    """It predicts in float32 unless told otherwise, so that a saved model is the same anywhere."""

    def __init__(
        self,
        network: nn.Module,
        normalise: Normaliser,
        feature_layer: str,
        setup: Setup,
        precision: str = "float32",
    ) -> None:
        network.eval()  # A plugin's own `train` need not return the network.
        self.network, self.normalise, self.feature_layer = network, normalise, feature_layer
        self.device, self.precision, self.is_fast = setup.device, precision, may_speed_up(setup)
        self.batch_size = setup.settings.get("batch_size", 32)
        self.parameters = sum(
            p.numel() for p in network.parameters() if not nn.parameter.is_lazy(p)
        )
        self.ends_in_softmax: bool | None = None
        """Known after its first prediction."""
        self._merged: dict[str, Callable[[Tensor], Tensor] | None] = {}
        self._most_at_once = _GPU_BATCH

    def predict(self, inputs: Array) -> Array:
        outputs = self._outputs(inputs, "").double()
        if self.ends_in_softmax:
            return (outputs / outputs.sum(1, keepdim=True)).numpy()
        return outputs.softmax(1).numpy()

    def features(self, inputs: Array) -> Array:
        return self._outputs(inputs, self.feature_layer).numpy()

    def heat_maps(self, images: Array, targets: Array, kind: str) -> Array | None:
        draw = {"cam": explain.class_activation, "gradcam": explain.grad_cam}[kind]
        return draw(self.network, self.to_input(images), targets)

    def layers(self, images: Array) -> dict[str, Array]:
        return explain.layer_maps(self.network, self.to_input(images))

    def save(self, folder: Path) -> None:
        state = {n: v.cpu().contiguous().clone() for n, v in self.network.state_dict().items()}
        levels = [self.normalise.mean.tolist(), self.normalise.std.tolist()]
        save_file(state, folder / FILE, {NORMALISATION: json.dumps(levels)})

    def to_input(self, images: Array, channels_last: bool = False) -> Tensor:
        return self.normalise(torch.tensor(images).to(self.device), channels_last)

    @torch.no_grad()
    def _outputs(self, images: Array, layer: str) -> Tensor:
        if layer not in self._merged:
            self._merged[layer] = None
            if self.is_fast and is_stock(self.network):
                example, dtype = self.to_input(images[:1], True), getattr(torch, self.precision)
                self._merged[layer] = for_inference(self.network, example, layer, dtype)
        merged, outputs, start = self._merged[layer], [], 0
        step = max(1, _CACHED_PIXELS // images[0].size) if merged else self._plain_batch(images)
        while start < len(images):
            try:
                outputs.append(self._pass(images[start : start + step], layer))
                start += step
            except RuntimeError as error:
                if step == 1 or "out of memory" not in str(error):
                    raise
                self._most_at_once = step = step // 2
        return torch.cat(outputs)

    def _pass(self, images: Array, layer: str) -> Tensor:
        merged, watch = self._merged[layer], SoftmaxWatch()
        forward = merged or partial(layer_output, self.network, layer)
        is_first = self.ends_in_softmax is None and not layer
        with autocast(self.device, self.precision), watch if is_first else nullcontext():
            output = forward(self.to_input(images, channels_last=merged is not None))
        if is_first:
            self.ends_in_softmax = watch.gave(output)
        return output.flatten(1).float().cpu()

    def _plain_batch(self, images: Array) -> int:
        if self.device == "cpu":
            return min(self.batch_size, self._most_at_once)
        if not self.device.startswith("cuda"):
            return self._most_at_once
        held = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        free = torch.cuda.mem_get_info(self.device)[0] + held
        return max(1, min(self._most_at_once, free // (_GPU_BYTES_PER_PIXEL * images[0].size)))


def may_speed_up(setup: Setup) -> bool:
    """A GPU takes the plain path."""
    return setup.device == "cpu" and not setup.plain


def autocast(device: str, precision: str) -> torch.autocast:
    kind = torch.device(device).type
    return torch.autocast(kind, torch.bfloat16, precision == "bfloat16", cache_enabled=False)
