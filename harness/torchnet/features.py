"""The output of one of a network's modules."""

from torch import Tensor, nn


def layer_output(network: nn.Module, layer: str, batch: Tensor) -> Tensor:
    """With "", the network's own. The whole network runs, with all its hooks."""
    if not layer:
        return _tensor(network(batch), "the network, in evaluation mode,")
    outputs: list[Tensor] = []

    def keep(_: nn.Module, __: object, output: object) -> None:
        outputs.append(_tensor(output, f"'{layer}'").clone())  # The next layer may work in place.

    with network.get_submodule(layer).register_forward_hook(keep):
        network(batch)
    if not outputs:
        raise ValueError(f"the network never runs its feature_layer '{layer}'")
    return outputs[-1]


def _tensor(output: object, giver: str) -> Tensor:
    if not isinstance(output, Tensor):
        raise TypeError(f"{giver} must return one tensor, not {type(output).__name__}")
    return output
