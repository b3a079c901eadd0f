"""Which networks the speed-ups are known to leave the same."""

from torch import nn
from torch.nn.modules import module as torch_module

_LIBRARIES = ("torch.nn.", "torchvision.", "timm.")
_DRAWS_BY_LAYOUT = ("DropBlock", "RReLU", "AlphaDropout", "FractionalMaxPool")
"""In another memory layout, the same random numbers would fall on other pixels."""
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


def is_stock(network: nn.Module) -> bool:
    """Whether only code of torch, torchvision and timm runs when the network does.

    Any other code could slice, view, count or look at what a speed-up has changed.
    """
    if any(getattr(torch_module, f"_global{hooks}", None) for hooks in _HOOKS):
        return False
    return all(map(_is_stock_module, network.modules()))


def _is_stock_module(module: nn.Module) -> bool:
    kind, own = type(module), vars(module)
    return (
        kind.__module__.startswith(_LIBRARIES)
        and getattr(kind.forward, "__module__", "").startswith(_LIBRARIES)
        and not kind.__name__.startswith(_DRAWS_BY_LAYOUT)
        and not any(own.get(hooks) for hooks in _HOOKS)
        and all(
            _is_stock_function(name, value, kind) for name, value in own.items() if callable(value)
        )
    )


def _is_stock_function(name: str, function: object, kind: type) -> bool:
    replaces_a_method = hasattr(kind, name)
    module = getattr(getattr(function, "func", function), "__module__", None) or ""
    return not replaces_a_method and f"{module}.".startswith(("torch.", *_LIBRARIES))
