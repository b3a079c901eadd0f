"""A pandas DataFrame as a data set. It is kept as a manifest in the cache, and read as one."""

import os
import re
import sys
from pathlib import Path
from typing import Any

from harness.storage.digests import digest
from harness.storage.files import write_atomically
from harness.storage.folders import cache_dir

_ROOT = "root"


def is_frame(value: object) -> bool:
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def manifest_of(frame: Any) -> Path:
    """Frames of one `attrs["name"]` are versions of one set; without a name, each is its own."""
    has_index = any(name is not None for name in frame.index.names)
    content = frame.convert_dtypes().to_csv(index=has_index).encode()  # So that 7 stays 7, not 7.0.
    name = str(frame.attrs.get("name") or f"dataframe-{digest(content)[:6]}")
    folder = cache_dir() / "frames" / digest(name, str(Path.cwd()))
    write_atomically(folder / _ROOT, bytes(Path.cwd()))
    path = folder / (re.sub(r"[/\0]", "-", name)[:100] + ".csv")
    write_atomically(path, content)
    return path


def frame_root(manifest: Path) -> Path | None:
    """If the manifest was a frame, the folder in which its relative paths start."""
    is_ours = manifest.resolve().parent.parent == cache_dir() / "frames"
    return Path(os.fsdecode(manifest.with_name(_ROOT).read_bytes())) if is_ours else None
