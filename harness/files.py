"""Digests and atomic writes."""

import hashlib
import os
import uuid
from pathlib import Path

import msgspec


def digest(*parts: object) -> str:
    """A digest of plain values and structs that is the same on any machine."""
    return bytes_digest(msgspec.json.encode(parts, order="deterministic"))


def bytes_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def write_atomically(path: Path, content: bytes) -> None:
    """Readers see the old file or the new one, whatever happens to this process or the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
