"""Listing methods and data sets, without importing a plugin or reading an image."""

from pathlib import Path
from typing import Any

from harness.data.cards import card_names, load_card
from harness.data.locations import locate
from harness.plugin.discovery import clash, find_plugins, listed_name


def list_methods() -> list[dict[str, Any]]:
    plugins = find_plugins()
    listed = []
    for plugin in plugins:
        namesakes = [other for other in plugins if listed_name(other) == listed_name(plugin)]
        listed.append(
            {
                "name": listed_name(plugin),
                "kind": "method",
                "summary": plugin.summary,
                "origin": plugin.origin,
                "in_all": plugin.in_all,
                "problem": clash(namesakes) if len(namesakes) > 1 else plugin.problem or None,
            }
        )
    return sorted(listed, key=lambda method: not method["in_all"])


def list_datasets(data_dir: str | Path | None = None) -> list[dict[str, Any]]:
    cards = {name: load_card(name) for name in card_names()}
    return [
        {
            "name": name,
            "kind": "dataset",
            "summary": card.title,
            "credit": card.credit,
            "licence": card.licence,
            "size": card.size,
            "counts": card.counts,
            "present": card.synthetic
            or all(part.is_present() for part in locate(name, data_dir).parts()),
        }
        for name, card in cards.items()
    ]
