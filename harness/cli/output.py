"""Data goes to standard output, and everything else to standard error."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def say(message: str) -> None:
    print(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", " ", message), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    import msgspec

    print(msgspec.json.format(msgspec.json.encode(value, enc_hook=str).decode(), indent=2))


def print_csv(header: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    from harness.storage.csv_files import write_table

    print(write_table(header, ([row[name] for name in header] for row in rows)), end="")


def print_blocks(blocks: Iterable[str]) -> None:
    """Paragraphs and tables, with sentences wrapped to the terminal."""
    import shutil
    import textwrap

    width = min(shutil.get_terminal_size((120, 0)).columns, 120)

    def wrapped(line: str) -> str:
        body = line.lstrip()
        if len(line) <= width or "  " in body or body.startswith("harness "):
            return line  # Rows of tables, and commands to copy, stay whole.
        indent = " " * (len(line) - len(body) + (2 if body.startswith("- ") else 0))
        return textwrap.fill(
            line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        )

    print("\n\n".join("\n".join(map(wrapped, block.splitlines())) for block in blocks if block))
