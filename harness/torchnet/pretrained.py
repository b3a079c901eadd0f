"""Loading pretrained weights."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn


def load_pretrained(network: nn.Module, path: Path | None, new: str | tuple[str, ...] = ()) -> None:
    """Fill every tensor from `path`, except those whose names start with `new`.

    A tensor that the file lacks is an error, so none stays random by accident. `path` is None
    for a data set that asks for untrained networks, and when a saved model is about to be loaded.
    """
    if path is None:
        return
    if path.suffix == ".safetensors":
        stored = load_file(path)
    else:
        stored = torch.load(path, map_location="cpu", weights_only=True)
    # Old torchvision files write `norm.1` for `norm1`.
    own = {name.replace(".", ""): name for name in network.state_dict()}
    renamed = {own.get(name.replace(".", ""), name): tensor for name, tensor in stored.items()}
    kept = {name: tensor for name, tensor in (renamed | stored).items() if not name.startswith(new)}
    missing = network.load_state_dict(kept, strict=False).missing_keys
    if missing := [name for name in missing if not name.startswith(new)]:
        raise ValueError(f"{path.name} lacks {len(missing)} tensors, such as {missing[0]}")
