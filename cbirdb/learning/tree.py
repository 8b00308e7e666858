"""Training a hierarchy: a metric for each node of a tree of classes, by any fitter."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cbirdb.arrays import Array
from cbirdb.learning import groups as grouping
from cbirdb.learning.examples import Examples, Trained
from cbirdb.learning.groups import Groups
from cbirdb.learning.selected import MOST_EXAMPLES, color_distances, fit_selected
from cbirdb.learning.wrapper import TOP
from cbirdb.metric import Branch, Metric, Term
from cbirdb.progress import Progress
from cbirdb.transform import Transform

_TICKS = 1000


@dataclass(frozen=True)
class _Node:
    groups: Groups
    examples: Examples  # whose classes are the node's parts

    @property
    def learns(self) -> bool:
        return bool(self.examples.labels.any(axis=0).sum() > 1)


def fit_hierarchy(
    examples: Examples,
    name: str,
    progress: Progress,
    groups: Groups | None = None,
    fit_node: Callable[..., Trained] = fit_selected,
    **options: Any,
) -> Trained:
    """`fit_node` trains each node with the options. A node of one class keeps the terms of its parent."""
    groups, joined = _complete(groups, examples, options.get("gaussian", "gaussian"))
    nodes = list(_nodes(groups, examples))
    costs = [min(len(node.examples), MOST_EXAMPLES) * (node.learns or node is nodes[0]) for node in nodes]
    transforms: dict[str, Transform] = {}
    notes: list[dict[str, Any]] = []
    numbered = enumerate(nodes)

    def grow(inherited: tuple[Term, ...]) -> Metric:
        number, node = next(numbered)
        terms = inherited

        def report(stage: str, done: int, total: int) -> None:
            spent = sum(costs[:number]) + costs[number] * done / max(total, 1)
            progress(f"training {name}", int(_TICKS * spent / max(sum(costs), 1)), _TICKS)

        if node.learns or not inherited:
            trained = fit_node(node.examples, f"{name}_{number}", report, **options)
            terms, group = trained.metric.terms, ",".join(grouping.members(node.groups)) if number else "all"
            transforms.update(trained.transforms)
            notes.extend({**note, "group": group} for note in trained.notes.get("nodes", [{}]))
        if grouping.is_leaf(node.groups):
            return Metric(terms)
        parts = zip(node.groups, _votes(node), strict=True)
        return Metric(terms, tuple(Branch(tuple(grouping.members(p)), grow(terms), v) for p, v in parts))

    metric = grow(())
    return Trained(metric, transforms, {"groups": groups, "joined": joined, "nodes": notes})


def _votes(node: _Node) -> list[float]:
    """Each group has the same vote in all, so that a small one can win."""
    sizes = np.maximum(node.examples.labels.sum(axis=0), 1)
    return [float(sizes.max() / size) for size in sizes]


def _nodes(groups: Groups, examples: Examples) -> Iterator[_Node]:
    """Parents before their children."""
    parts = [[name] for name in groups] if grouping.is_leaf(groups) else list(map(grouping.members, groups))
    labels = np.column_stack(
        [examples.labels[:, np.isin(examples.classes, part)].any(axis=1) for part in parts]
    )
    relabelled = replace(examples, labels=labels, classes=tuple(map(",".join, parts)))
    yield _Node(groups, relabelled.take(np.flatnonzero(labels.any(axis=1))))
    for part in () if grouping.is_leaf(groups) else groups:
        yield from _nodes(part, examples)


def _complete(groups: Groups | None, examples: Examples, gaussian: str) -> tuple[Groups, dict[str, str]]:
    """A tree of all the classes, and for each class that `groups` left out, the group that it joined."""
    classes = examples.classes
    if groups is None:
        found = grouping.clustered(classes, _likeness(examples, gaussian))
        return grouping.check_groups(found, classes), {}
    groups = grouping.check_groups(groups, classes)
    if not (left_out := [name for name in classes if name not in grouping.members(groups)]):
        return groups, {}
    likeness = _likeness(examples, gaussian)
    homes = {name: grouping.nearest_group(groups, name, classes, likeness) for name in left_out}
    joined = {name: ",".join(home) for name, home in homes.items()}
    for name, home in homes.items():
        home.append(name)
    return groups, joined


def _likeness(examples: Examples, gaussian: str) -> Array:
    """How often two classes are among each other's nearest in colour, for their sizes."""
    examples = examples.sample(MOST_EXAMPLES)
    apart = np.where(examples.cases[:, None] == examples.cases, np.inf, color_distances(examples, gaussian))
    shares = examples.labels / np.maximum(examples.labels.sum(axis=0), 1)
    met: Array = shares.T @ shares[np.argsort(apart)[:, :TOP]].sum(axis=1)
    return met + met.T
