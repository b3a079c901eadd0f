"""A fitted PyTorch network."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from harness.plugin import Array, Model
from harness.torchnet import explain
from harness.torchnet.layout import Normaliser, autocast, images_per_pass
from harness.torchnet.speedups.inference import for_inference, plain_output

FILE, NORMALISATION = "model.safetensors", "scale and shift of grey levels"


class TorchModel(Model):
    """It predicts in float32 unless told otherwise, so that a saved model is the same anywhere."""

    def __init__(
        self,
        network: nn.Module,
        normalise: Normaliser,
        feature_layer: str,
        device: str,
        precision: str = "float32",
    ) -> None:
        self.network, self.normalise = network.eval(), normalise
        self.feature_layer, self.device, self.precision = feature_layer, device, precision
        self.parameters = sum(parameter.numel() for parameter in network.parameters())
        self._forwards: dict[str, Callable[[Tensor], Tensor]] = {}

    def predict(self, inputs: Array) -> Array:
        return self._outputs(inputs, "").double().softmax(1).numpy()

    def features(self, inputs: Array) -> Array:
        return self._outputs(inputs, self.feature_layer).numpy()

    def heat_maps(self, images: Array, targets: Array, kind: str) -> Array | None:
        draw = {"cam": explain.class_activation, "gradcam": explain.grad_cam}[kind]
        return draw(self.network, self.to_input(images), targets)

    def layers(self, images: Array) -> dict[str, Array]:
        return explain.layer_maps(self.network, self.to_input(images))

    def save(self, folder: Path) -> None:
        state = {
            name: v.cpu().contiguous().clone() for name, v in self.network.state_dict().items()
        }
        levels = [self.normalise.scale.tolist(), self.normalise.shift.tolist()]
        save_file(state, folder / FILE, {NORMALISATION: json.dumps(levels)})

    def to_input(self, images: Array) -> Tensor:
        return self.normalise(torch.tensor(images).to(self.device, non_blocking=True))

    @torch.no_grad()
    def _outputs(self, images: Array, layer: str) -> Tensor:
        step, outputs = images_per_pass(self.device, images.shape[-1]), []
        for start in range(0, len(images), step):
            batch = self.to_input(images[start : start + step])
            if layer not in self._forwards:
                dtype = getattr(torch, self.precision)
                merged = for_inference(self.network, batch, layer, dtype)
                self._forwards[layer] = merged or partial(plain_output, self.network, layer)
            with autocast(self.device, self.precision):
                outputs.append(self._forwards[layer](batch).flatten(1).float())
        return torch.cat(outputs).cpu()
