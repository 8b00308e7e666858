"""Trees of classes: reading them, checking them, and finding them from how alike the classes are.

A list of names is a group whose classes are told apart. A list that holds lists is a vote among its parts.
"""

import json
from collections.abc import Sequence
from itertools import compress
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
    spelled = {"".join(name.lower().split()): name for name in classes}

    def respell(part: Any) -> Any:
        if isinstance(part, str):
            return spelled.get("".join(part.lower().split()), part)
        return list(map(respell, part))

    groups, seen = list(map(respell, _tidy(groups))), set()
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


def nearest_group(groups: Groups, name: str, classes: Sequence[str], likeness: Array) -> Groups:
    """The leaf whose classes are most like this one. `likeness` is classes x classes."""
    return max(leaves(groups), key=lambda leaf: likeness[classes.index(name), np.isin(classes, leaf)].mean())


def clustered(classes: Sequence[str], likeness: Array) -> Groups:
    """Two groups, by the leading eigenvector of modularity: linkage would only split off the oddest class."""
    if len(classes) <= 2:
        return list(classes)
    between = likeness - np.diag(np.diag(likeness))
    ties = between.sum(axis=1)
    leaning = np.linalg.eigh(between - np.outer(ties, ties) / (ties.sum() or 1))[1][:, -1]
    with_first = (leaning > 0) == (leaning[0] > 0)
    if with_first.all():
        with_first[ties.argmin()] = False
    parts = []
    for side in (with_first, ~with_first):
        names = list(compress(classes, side))
        parts.append(clustered(names, likeness[np.ix_(side, side)]) if len(names) > LARGEST_GROUP else names)
    return parts
