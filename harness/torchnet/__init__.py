"""PyTorch networks on the shared trainer."""

from harness.torchnet.optimizers import adam, sgd
from harness.torchnet.pretrained import load_pretrained
from harness.torchnet.stage import FrozenNetwork, TorchNetwork

__all__ = ["FrozenNetwork", "TorchNetwork", "adam", "load_pretrained", "sgd"]
