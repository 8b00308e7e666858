"""Learning metrics from a collection's labels."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cbirdb.learning.examples import Examples, Trained
from cbirdb.learning.groups import check_groups, parse_groups
from cbirdb.learning.recipes import Recipe
from cbirdb.progress import Progress
from cbirdb.store import derived, vectors
from cbirdb.store.database import Database
from cbirdb.store.examples import load_examples
from cbirdb.store.metrics import Training, drop_unused, save_metric, save_training


@dataclass(frozen=True)
class TrainingReport:
    images: int
    classes: tuple[str, ...]
    trained: Mapping[str, Trained]

    def __str__(self) -> str:
        lines = [
            f"Trained {' and '.join(self.trained)} on {self.images:,} images of {len(self.classes)} classes."
        ]
        for name, trained in self.trained.items():
            lines += [
                f"  {name}, {node['group']}: {len(node['values'])} values, colour weight {node['wc']}"
                for node in trained.notes["nodes"]
            ]
            lines += [
                f"  {name}: {label} was in no group, and joined {group}."
                for label, group in trained.notes.get("joined", {}).items()
            ]
        return "\n".join(lines)


def train(db: Database, groups: Any, progress: Progress) -> TrainingReport:
    examples = load_examples(db)
    if groups is not None:
        groups = groups if isinstance(groups, list) else parse_groups(groups)
        check_groups(groups, examples.classes)
    recipes = {"selected": Recipe("selected"), "hierarchy": Recipe("hierarchy", {"groups": groups})}
    seen = _fingerprint(examples)
    trained = {name: recipe.fit(examples, f"{name}_{seen}", progress) for name, recipe in recipes.items()}
    with db.write():
        for name, result in trained.items():
            _save(db, name, result)
            save_training(db, name, Training(seen, recipes[name], None, None, result.notes), examples)
        drop_unused(db)
        derived.derive(db)
    return TrainingReport(len(examples), examples.classes, trained)


def _fingerprint(examples: Examples) -> str:
    parts = (examples.ids, examples.labels, examples.cases)
    return hashlib.sha256(
        b"".join(part.tobytes() for part in parts) + repr(examples.classes).encode()
    ).hexdigest()[:8]


def _save(db: Database, name: str, trained: Trained) -> None:
    for feature, transform in trained.transforms.items():
        if feature in vectors.stored_features(db):
            derived.drop_feature(db, feature)
        derived.create_derived(db, feature, transform)
    save_metric(db, name, trained.metric)
