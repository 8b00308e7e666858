"""Trees of classes: reading them, checking them, and finding them from how alike the classes are.

A list of names is a group whose classes are told apart. A list that holds lists is a vote among its parts.
"""

import json
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from cbirdb.arrays import Array
from cbirdb.errors import CbirError

Groups = list[Any]
LARGEST_GROUP = 6  # clustering splits a group of more classes again


def parse_groups(text_or_path: str | Path) -> Groups:
    """From "a,b;c,d", or from a .json file that holds a tree of any depth."""
    text = str(text_or_path)
    if isinstance(text_or_path, Path) or text.lower().endswith(".json"):
        try:
            return _tidy(json.loads(Path(text).read_bytes()))
        except (OSError, ValueError) as error:
            raise CbirError(f"the groups in '{text}' cannot be read as JSON: {error}.") from error
    return _tidy([[name.strip() for name in part.split(",") if name.strip()] for part in text.split(";")])


def check_groups(groups: Groups, classes: Sequence[str]) -> Groups:
    """The tree in its plainest form, if it names only these classes, and none twice."""
    groups, seen = _tidy(groups), set()
    for name in members(groups):
        if name not in classes:
            raise CbirError(f"the groups name '{name}', which is no label: use {', '.join(classes)}.")
        if name in seen:
            raise CbirError(f"the groups name '{name}' twice: put each class in one group.")
        seen.add(name)
    return groups


def _tidy(groups: Any) -> Groups:
    """Each list holds only names, or two or more lists."""
    if not isinstance(groups, list | tuple) or not groups:
        raise CbirError(
            f"a group must be a list of class names or groups, but one is {json.dumps(groups, default=str)}: "
            'write "a,b;c,d", or in a file [["a", "b"], ["c", "d"]].'
        )
    if all(isinstance(part, str) for part in groups):
        return list(groups)
    parts = [[part] if isinstance(part, str) else _tidy(part) for part in groups]
    return parts if len(parts) > 1 else parts[0]


def is_leaf(groups: Groups) -> bool:
    return isinstance(groups[0], str)


def leaves(groups: Groups) -> list[Groups]:
    return [groups] if is_leaf(groups) else [leaf for part in groups for leaf in leaves(part)]


def members(groups: Groups) -> list[str]:
    return [name for leaf in leaves(groups) for name in leaf]


def _mean_likeness(likeness: Array, classes: Sequence[str], left: list[str], right: list[str]) -> float:
    return float(likeness[np.ix_(*([classes.index(name) for name in side] for side in (left, right)))].mean())


def nearest_group(groups: Groups, name: str, classes: Sequence[str], likeness: Array) -> Groups:
    """The leaf whose classes are most like this one. `likeness` is classes x classes."""
    return max(leaves(groups), key=lambda leaf: _mean_likeness(likeness, classes, [name], leaf))


def clustered(names: Sequence[str], classes: Sequence[str], likeness: Array) -> Groups:
    """Two groups of the names, by average linkage. Two classes or one are left as they are."""
    if len(names) <= 2:
        return list(names)
    parts = [[name] for name in names]
    while len(parts) > 2:
        left, right = max(combinations(parts, 2), key=lambda pair: _mean_likeness(likeness, classes, *pair))
        parts.remove(right)
        left.extend(right)
    return [
        clustered(part, classes, likeness) if len(part) > LARGEST_GROUP else sorted(part) for part in parts
    ]
