"""Finding the files of a data set among what else is in its folder."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness.common.class_names import folded
from harness.common.errors import InputError, bullet_list
from harness.data.samples import check_count
from harness.storage.digests import digest

_LITTER = re.compile(
    r"\..*|__MACOSX|__pycache__|@eaDir|\$RECYCLE\.BIN|System Volume Information"
    r"|Thumbs\.db|desktop\.ini|DICOMDIR",
    re.IGNORECASE,
)
_HIDDEN_IMAGE = re.compile(r"\.[^_].*\.(png|jpe?g|tiff?|bmp|dcm)", re.IGNORECASE)
MASKS = re.compile(r"(.*[ _-]|manual|left|right)?(lung)?masks?", re.IGNORECASE)


def walk(root: Path, skip: Sequence[str] = (), whole: bool = False) -> list[str]:
    """The files below `root`, sorted, without system litter and the `skip` folders.

    Hidden files and folders of masks are left out too, unless the `whole` is asked for.
    """
    found: list[str] = []
    visited = set()
    for folder, subfolders, names in os.walk(root, followlinks=True, onerror=_refuse):
        real = os.path.realpath(folder)
        if real in visited:  # A link back to a folder that was already read.
            subfolders.clear()
            continue
        visited.add(real)
        prefix = Path(folder).relative_to(root).as_posix() + "/"
        prefix = prefix.removeprefix("./")
        subfolders[:] = sorted(
            name
            for name in subfolders
            if not _LITTER.fullmatch(name)
            and (whole or not MASKS.fullmatch(name))
            and not any(f"/{prefix}{name}".endswith(f"/{end}") for end in skip)
        )
        found += [
            prefix + name
            for name in names
            if not _LITTER.fullmatch(name) or (whole and _HIDDEN_IMAGE.fullmatch(name))
        ]
        check_count(len(found), root)
    if garbled := [ascii(path) for path in found if re.search("[\ud800-\udfff]", path)]:
        raise InputError(f"These names in {root} are not UTF-8. Rename them:{bullet_list(garbled)}")
    return sorted(found)


def shallowest(paths: Iterable[str], name: str) -> str | None:
    """The file of this name that is nearest the top, since archives add folders of their own."""
    matches = [path for path in paths if path.rpartition("/")[2] == name]
    return min(matches, key=lambda path: path.count("/"), default=None)


def stem(name: str) -> str:
    return name.rpartition(".")[0] or name


def name_digests(paths: Sequence[str]) -> dict[str, str]:
    """A digest of each file's name without its suffix, with as many folders as make it unique."""
    parts = {path: folded(without_suffix(path)).split("/") for path in paths}
    names, depth = {}, 0
    while parts:
        depth += 1
        endings = {path: "/".join(each[-depth:]) for path, each in parts.items()}
        counts = Counter(endings.values())
        for path, ending in endings.items():
            if counts[ending] == 1 or depth > len(parts[path]):
                names[path] = digest(ending if counts[ending] == 1 else [path])
                del parts[path]
    return names


def without_suffix(path: str) -> str:
    return re.sub(r"\.[^\W\d]\w{1,4}$", "", path)


def _refuse(error: OSError) -> None:
    raise InputError(f"Cannot read {error.filename}: {error.strerror}.")
