"""Loading pretrained and saved weights."""

from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

_NESTED = ("state_dict", "model_state_dict", "model", "net", "network")
"""Where training scripts keep the tensors within a checkpoint."""
_WRAPPERS = ("module.", "_orig_mod.", "model.")
"""What DataParallel, torch.compile and Lightning put before each name."""


def load_pretrained(network: nn.Module, path: Path | None, new: str | tuple[str, ...] = ()) -> None:
    """Fill every tensor from `path`, except those whose names start with `new`.

    A tensor that the file lacks is an error, so none stays random by accident. `path` is None
    for a data set that asks for untrained networks, and when a saved model is about to be loaded.
    """
    if path is None:
        return
    path, wanted = Path(path), network.state_dict()
    stored = _read(path)
    versions = getattr(stored, "_metadata", None)
    for prefix in _WRAPPERS:
        if wanted.keys().isdisjoint(stored):
            stored = {name.removeprefix(prefix): tensor for name, tensor in stored.items()}
    # Old torchvision files write `norm.1` for `norm1`.
    own = {name.replace(".", ""): name for name in wanted}
    renamed = {own.get(name.replace(".", ""), name): tensor for name, tensor in stored.items()}
    kept = {name: tensor for name, tensor in (renamed | stored).items() if not name.startswith(new)}
    missing = load_state(network, kept, strict=False, versions=versions)
    if missing := [n for n in missing if not n.startswith(new) and "num_batches_tracked" not in n]:
        raise ValueError(f"{path.name} lacks {len(missing)} tensors, such as {missing[0]}")


def load_state(
    network: nn.Module, tensors: Mapping[str, Tensor], strict: bool = True, versions: Any = None
) -> list[str]:
    """Some modules refuse tensors without their version. Gives the names left unfilled."""
    state: Any = OrderedDict(tensors)
    state._metadata = {**getattr(network.state_dict(), "_metadata", {}), **(versions or {})}
    return network.load_state_dict(state, strict).missing_keys


def _read(path: Path) -> dict[str, Tensor]:
    if path.suffix == ".safetensors":
        return load_file(path)
    stored = torch.load(path, map_location="cpu", weights_only=True)
    return next((stored[key] for key in _NESTED if isinstance(stored.get(key), Mapping)), stored)
