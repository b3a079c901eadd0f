"""The part of a cache key that stands for a plugin's code and the libraries that it uses."""

import re
from collections.abc import Collection
from functools import cache
from importlib import metadata

from harness.plugin.discovery import Plugin
from harness.storage.digests import digest
from harness.storage.versions import LIBRARIES, library_versions

_OUR_OWN = {"msgspec", "cv2", "PIL", "sklearn", *LIBRARIES}
"""Modules whose versions every key holds anyway."""


def plugin_key(plugin: Plugin) -> str:
    """A digest of all code, apart from our trainers, that can alter what the plugin computes."""
    others = {*plugin.libraries, plugin.module.partition(".")[0]} - _OUR_OWN - {""}
    family = plugin.name if plugin.is_family else ""
    return digest(plugin.code_digest, family, library_versions(), _installed(others))


def _installed(modules: Collection[str]) -> dict[str, str]:
    """A digest of each distribution that these modules come from or need, at any depth.

    Its list of files has their checksums, so it changes even if the version does not.
    """
    found: dict[str, str] = {}
    pending = [name for module in modules for name in _distributions().get(module, [])]
    while pending:
        if (name := pending.pop()) in found or name in (*LIBRARIES, "cxr-harness"):
            continue
        found[name] = ""
        for distribution in metadata.Distribution.discover(name=name):
            found[name] = digest(distribution.version, distribution.read_text("RECORD"))
            needed = (line for line in distribution.requires or [] if "extra ==" not in line)
            pending += [re.split(r"[^\w.-]", line)[0] for line in needed]
    return found


@cache
def _distributions() -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())
