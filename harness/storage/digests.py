"""Digests that are the same on any machine."""

import hashlib
from pathlib import Path

import msgspec


def digest(*parts: object) -> str:
    """A digest of plain values and structs."""
    return bytes_digest(msgspec.json.encode(parts, order="deterministic"))


def bytes_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
