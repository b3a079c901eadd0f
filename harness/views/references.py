"""BibTeX for what a result used. Each entry lies beside the files that its keywords name."""

import re
from dataclasses import dataclass, field
from pathlib import Path

FILE = "references.bib"
_ENTRY = re.compile(r"^@\w+\s*\{\s*([^,\s]+)\s*,.*?(?=^@|\Z)", re.MULTILINE | re.DOTALL)
_KEYWORDS = re.compile(r"""\bkeywords\s*=\s*[{"]([^}"]*)""", re.IGNORECASE)


@dataclass
class References:
    entries: dict[str, str] = field(default_factory=dict)
    """Those that were cited, by their keys."""
    lacking: dict[str, None] = field(default_factory=dict)
    """The names for which there was none."""

    def cite(self, folder: Path | None, name: str, *aliases: str) -> list[str]:
        """The keys of the entries whose keywords have the name."""
        path, keys = folder and folder / FILE, []
        text = path.read_text("utf-8-sig") if path and path.is_file() else ""
        for entry in _ENTRY.finditer(text):
            keywords = re.split(r"[,;\s]+", " ".join(_KEYWORDS.findall(entry[0])).lower())
            if {each.lower() for each in (name, *aliases)} & set(keywords):
                self.entries[entry[1]] = entry[0].strip()
                keys.append(entry[1])
        if not keys:
            self.lacking[name] = None
        return keys

    def as_bibtex(self) -> str:
        return "\n\n".join(self.entries.values()) + "\n"
