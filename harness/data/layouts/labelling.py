"""Turning a set's own labels into classes."""

import re
from collections.abc import Mapping
from functools import cache

from harness.common.errors import InputError


class Labeller:
    """Applies a card's label rules. Without rules, any label stands for itself."""

    def __init__(self, rules: Mapping[str, str]) -> None:
        self.rules = rules
        self.match = cache(self._match)

    def _match(self, label: str) -> str | None:
        if not self.rules:
            return label
        for pattern, name in self.rules.items():
            if re.fullmatch(pattern, label, re.IGNORECASE):
                return name
        return None

    def require(self, label: str, where: str) -> str:
        name = self.match(label)
        if name is None:
            raise InputError(f"{where}: the label '{label}' is not one of {', '.join(self.rules)}.")
        return name
