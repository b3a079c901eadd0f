"""skops imports all of scikit-learn, whose adapters would load torch and Dask for nothing."""

import sys

from harness.common.allocator import importing

__all__ = ["dump", "get_untrusted_types", "load", "loads"]

_adapters = [f"sklearn.externals.array_api_compat.{name}" for name in ("torch", "dask", "cupy")]
_hidden = [name for name in _adapters if name not in sys.modules]
sys.modules.update(dict.fromkeys(_hidden))  # type: ignore[arg-type]
try:
    with importing():
        from skops.io import dump, get_untrusted_types, load, loads
finally:
    for _name in _hidden:
        del sys.modules[_name]
