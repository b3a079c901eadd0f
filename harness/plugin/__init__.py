"""The public API for methods, listed in __init__.pyi. It imports no deep-learning library."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
