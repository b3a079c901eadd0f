"""BibTeX for what a result used. Each entry lies beside the files that its keywords name."""

import re
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from bibtexparser.entrypoint import parse_string
from bibtexparser.library import Library
from bibtexparser.model import Entry

from harness.common.errors import InputError

FILE = "references.bib"


@dataclass
class References:
    lacking: dict[str, None] = field(default_factory=dict)
    """The names for which there was no entry."""
    _libraries: dict[Path, Library] = field(default_factory=dict)
    _definitions: dict[str, None] = field(default_factory=dict)
    """The abbreviations and commands that the entries may use."""
    _entries: dict[str, str] = field(default_factory=dict)
    """By their keys in lower case, as BibTeX compares them."""

    def cite(self, folder: Path | None, name: str, *aliases: str) -> list[str]:
        """The keys of the entries whose keywords have the name."""
        names, keys = {each.lower() for each in (name, *aliases)}, []
        if folder and (path := folder / FILE).is_file():
            library = self._library(path)
            for block in library.failed_blocks:
                if names & set(re.findall(r"[\w-]+", (block.raw or "").lower())):
                    raise InputError(
                        f"{path}, line {(block.start_line or 0) + 1}: this entry has a brace or "
                        "quote that is not closed, or repeats a key or a field."
                    )
            keys = [self._add(e, library) for e in library.entries if names & _keywords(e)]
        if not keys:
            self.lacking[name] = None
        return keys

    def as_bibtex(self) -> str:
        return "\n\n".join([*self._definitions, *self._entries.values()]) + "\n"

    def _library(self, path: Path) -> Library:
        if path not in self._libraries:
            try:
                text = path.read_text("utf-8-sig")
            except UnicodeDecodeError:
                raise InputError(f"{path} is not UTF-8 text. Save it as that.") from None
            self._libraries[path] = parse_string(text, parse_stack=[])
        return self._libraries[path]

    def _add(self, entry: Entry, library: Library) -> str:
        self._definitions |= {b.raw or "": None for b in (*library.strings, *library.preambles)}
        text, linked = entry.raw or "", _field(entry, "crossref").lower()
        if (parent := next((e for e in library.entries if e.key.lower() == linked), None)) is None:
            return self._store(entry.key, text)
        parent_key = self._store(parent.key, parent.raw or "")
        link = rf"(?i)(\bcrossref\s*=[\s{{\"]*){re.escape(parent.key)}"
        key = self._store(entry.key, re.sub(link, lambda found: found[1] + parent_key, text))
        # BibTeX finds a parent only below its children.
        self._entries[parent_key.lower()] = self._entries.pop(parent_key.lower())
        return key

    def _store(self, key: str, text: str) -> str:
        """The entry's key, with a number added if another file has used that for something else."""
        kind, rest = re.split(rf"(?<=[{{(])\s*{re.escape(key)}", text, maxsplit=1)
        return next(
            free
            for free in (key if number == 1 else f"{key}-{number}" for number in count(1))
            if self._entries.setdefault(free.lower(), kind + free + rest) == kind + free + rest
        )


def _keywords(entry: Entry) -> set[str]:
    return {word.strip() for word in re.split("[,;]", _field(entry, "keywords").lower())}


def _field(entry: Entry, name: str) -> str:
    values = (each.value for each in entry.fields if each.key.lower() == name)
    return re.sub('[{}"]', "", next(values, "")).strip()
