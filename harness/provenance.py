"""What a cached value depends on besides its inputs: our source and the libraries' versions."""

from functools import cache
from importlib import metadata

from harness.files import digest, file_digest
from harness.folders import PACKAGE


@cache
def source_digest(*patterns: str) -> str:
    """A digest of the package's files that match the patterns."""
    paths = sorted(path for pattern in patterns for path in PACKAGE.glob(pattern))
    return digest([file_digest(path) for path in paths])


@cache
def versions(*distributions: str) -> dict[str, str]:
    """The versions of those distributions that are installed."""
    return {
        name: found.version
        for name in distributions
        for found in metadata.Distribution.discover(name=name)
    }
