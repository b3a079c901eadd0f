"""Reading estimators that scikit-learn saved before 1.10, so that they answer as they did.

That version gave trees splits by category, and changed which scores a calibrator is given.
"""

import io
import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import sklearn
from sklearn.base import BaseEstimator, ClassifierMixin

from harness.plugin import Array

Node = dict[str, Any]
"""Of the schema in a skops file."""

_SCHEMA, _CHANGED_IN = "schema.json", (1, 10)
_NUMERIC_SPLIT, _LEAF, _NO_CATEGORIES = 0, -1, -1
_HOLDERS = ("sklearn.tree._classes", "sklearn.ensemble._forest", "sklearn.ensemble._gb")
_ADDED_ATTRIBUTES = (
    *("categorical_features", "is_categorical_"),
    *("_categorical_counts", "_categorical_encoder", "_preprocessor"),
)
"""All are None where no feature is a category."""
_NONE = {"__class__": "str", "__module__": "builtins", "__loader__": "JsonNode", "content": "null"}


class RawScores(ClassifierMixin, BaseEstimator):
    """Gives an old calibrator the scores that it was fitted on."""

    estimator: Any
    method: str

    @property
    def classes_(self) -> Array:
        return self.estimator.classes_

    def decision_function(self, rows: Array) -> Array:
        if hasattr(self.estimator, "decision_function"):
            return self.estimator.decision_function(rows)
        probabilities = self.estimator.predict_proba(rows)
        takes_one_column = len(self.classes_) == 2 and self.method != "temperature"
        return probabilities[:, 1] if takes_one_column else probabilities


def migrated(path: Path) -> bytes | None:
    """The skops file as today's scikit-learn needs it; None if it is so already."""
    with zipfile.ZipFile(path) as archive:
        text = archive.read(_SCHEMA).decode()
        saved_by = re.search(r'"_sklearn_version": \{[^}]*"content": "\\"([\d.]+)', text)
        if not saved_by or not _is_old(saved_by[1]) or _is_old(sklearn.__version__):
            return None
        files = {name: archive.read(name) for name in archive.namelist()}
    for node in list(_nodes(schema := json.loads(text))):
        if node.get("__loader__") == "TreeNode":
            _migrate_tree(node, files)
        elif node.get("__loader__") == "ObjectNode" and node["__module__"] in _HOLDERS:
            entries = dict.fromkeys(_ADDED_ATTRIBUTES, _NONE) | node["content"]["content"]
            node["content"] = _with_entries(node["content"], entries)
        elif (
            node.get("__loader__") == "ObjectNode" and node["__class__"] == "_CalibratedClassifier"
        ):
            _migrate_calibration(node)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, each in (files | {_SCHEMA: json.dumps(schema).encode()}).items():
            archive.writestr(name, each)
    return content.getvalue()


def _migrate_tree(tree: Node, files: dict[str, bytes]) -> None:
    from sklearn.tree._tree import NODE_DTYPE

    name, arguments = (
        tree["content"]["content"]["nodes"]["file"],
        tree["__reduce__"]["args"]["content"],
    )
    files[name] = _saved(_widened(_array(files[name]), NODE_DTYPE))
    features = int(arguments[0]["content"])
    files[categories := f"categories-{features}.npy"] = _saved(np.full(features, _NO_CATEGORIES))
    arguments.append(_without_id(arguments[1]) | {"file": categories})


def _migrate_calibration(calibrated: Node) -> None:
    entries = calibrated["content"]["content"]
    state = _with_entries(calibrated["content"], {n: entries[n] for n in ("estimator", "method")})
    wrapper = {"__class__": RawScores.__name__, "__module__": __name__, "content": state}
    entries["estimator"] = _without_id(calibrated) | wrapper


def _nodes(value: object) -> Iterator[Node]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _nodes(inner)


def _widened(old: Array, dtype: np.dtype) -> Array:
    nodes = np.zeros(len(old), dtype)
    for name in old.dtype.names or ():
        nodes[name] = old[name]
    nodes["split_kind"] = np.where(old["left_child"] < 0, _LEAF, _NUMERIC_SPLIT)
    return nodes


def _with_entries(state: Node, entries: Node) -> Node:
    """A dictionary's node with these entries in place of its own."""
    key_types = [state["key_types"]["content"][0]] * len(entries)
    keys = _without_id(state["key_types"]) | {"content": key_types}
    return _without_id(state) | {"content": entries, "key_types": keys}


def _is_old(version: str) -> bool:
    return tuple(map(int, re.findall(r"\d+", version)[:2])) < _CHANGED_IN


def _without_id(node: Node) -> Node:
    """skops builds the nodes of one id only once."""
    return {key: value for key, value in node.items() if key != "__id__"}


def _array(content: bytes) -> Array:
    return np.load(io.BytesIO(content))


def _saved(array: Array) -> bytes:
    np.save(content := io.BytesIO(), array)
    return content.getvalue()
