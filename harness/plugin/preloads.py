"""Which of a plugin's imports can be made ahead of it, once for all its folds."""

import re
import sys

from harness.plugin.discovery import Plugin
from harness.plugin.method import Method

_SLOW_TO_IMPORT = (
    *("numpy", "pandas", "sklearn", "torch", "torchvision", "timm"),
    *("harness.heads", "harness.torchnet", "harness.kerasnet"),
)
_IMPORTED_BY_A_FIT = {"torch": "torch._dynamo", "scikit-learn": "harness.heads.skops_io"}
_WORK_IN_ANY_ORDER = {*_SLOW_TO_IMPORT, "scipy", "keras", "safetensors", "cv2", "PIL", "msgspec"}
_STEERS_IMPORTS = re.compile(rb"environ|putenv|sys\.(path|modules|meta_path)|from sys import")


def preloads(plugin: Plugin, method: Method) -> tuple[str, ...]:
    """Call it with the plugin loaded, in a process that has loaded no other plugin file."""
    is_order_free = _WORK_IN_ANY_ORDER.issuperset(plugin.libraries) and not any(
        _STEERS_IMPORTS.search(module.code) for module in (plugin.own_module, *plugin.helpers)
    )
    # TensorFlow and JAX start threads that a forked process would wait on for ever.
    if not is_order_free or any(map(sys.modules.get, ("tensorflow", "jax"))):
        return ("numpy",)
    trainers = {stage.trainer for stage in method.stages()}
    return (
        *(name for name in _SLOW_TO_IMPORT if name in sys.modules),
        *(name for trainer, name in _IMPORTED_BY_A_FIT.items() if trainer in trainers),
    )
