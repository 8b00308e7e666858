"""Learning metrics from a collection's labels, and making the best of them the default."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from cbirdb.errors import CbirError
from cbirdb.evaluation.comparison import FIXED, Standing, best_of, compare, fixed, follow
from cbirdb.learning.blas import single_threaded_blas
from cbirdb.learning.examples import Examples, Trained
from cbirdb.learning.groups import check_groups, parse_groups
from cbirdb.learning.recipes import FITTERS, FLAT_FITTERS, Recipe
from cbirdb.metadata.examples import load_examples
from cbirdb.metadata.merge import LABEL_SETTING, label_column
from cbirdb.progress import Progress
from cbirdb.store import derived, images, vectors
from cbirdb.store.database import Database
from cbirdb.store.metrics import (
    DEFAULT,
    UNTRAINED,
    Metrics,
    Training,
    check_name,
    drop_unused,
    save_calibration,
    save_metric,
    save_training,
)


@dataclass(frozen=True)
class TrainingReport:
    training_id: str
    images: int
    classes: tuple[str, ...]
    winner: str
    saved_as: str | None  # `default` or the name given; None where the user has defined `default`
    standings: Mapping[str, Standing]
    trained: Mapping[str, Trained]

    def to_arrow(self) -> pa.Table:
        """Each candidate's precision at 10 on cases that it was not trained on, the best first."""
        names = sorted(
            self.standings, key=lambda name: (name != self.winner, -self.standings[name].precision)
        )
        return pa.table(
            {
                "metric": pa.array(names, pa.string()),
                "class_mean_precision": [self.standings[name].precision for name in names],
                "per_image_precision": [self.standings[name].per_image for name in names],
                "queries": [self.standings[name].queries for name in names],
                "chosen": [name == self.winner for name in names],
            }
        )

    def __str__(self) -> str:
        lines = [f"Training {self.training_id} saw {self.images:,} images of {len(self.classes)} classes."]
        for name, trained in self.trained.items():
            if groups := [branch.name for branch in trained.metric.branches]:
                lines.append(f"The groups of {name} are {'; '.join(groups)}.")
            for label, group in trained.notes.get("joined", {}).items():
                lines.append(f"{label} was in no group, and joined {group}.")
        if self.saved_as is None:
            lines.append(f"{self.winner} did best, but the metric that you named {DEFAULT} stays in force.")
        elif self.standings:
            lines.append(f"{self.winner} did best on unseen cases, and is now the metric {self.saved_as}.")
        else:
            lines.append(
                f"With one case nothing can be compared, so the metric {self.saved_as} is {self.winner}."
            )
        return "\n".join(lines)


@single_threaded_blas()
def train(
    db: Database,
    groups: Any,
    nodes: str,
    where: str | None,
    label: str | None,
    name: str | None,
    progress: Progress,
) -> TrainingReport:
    """Nothing is written until all is learned, and then in one transaction."""
    label = _target(db, label, name)
    # The default must stay searchable by picture, for which no imported vector can be made.
    imported = [feature.name for feature in vectors.stored_features(db).values() if feature.imported]
    without = imported if name is None and db.setting("preset") else []
    examples = load_examples(db, None if where is None else images.matching_ids(db, where), label, without)
    candidates = {
        own: replace(recipe, without=without)
        for own, recipe in candidates_for(db, examples, groups, nodes).items()
    }
    winner, standings = compare(candidates, examples, progress)

    kept = {name: winner} if name else {own: own for own in candidates}
    trained = {new: follow(candidates[own], examples, new, progress) for new, own in kept.items()}
    training_id = _fingerprint(examples, candidates)
    with db.write():
        for new, own in kept.items():
            if name or candidates[own].method != FIXED:
                check_features_are_free(db, new, trained[new])
                save_trained(db, new, trained[new])
                recipe = best_of(candidates) if name else candidates[own]
                save_training(
                    db, new, Training(training_id, recipe, label, where, trained[new].notes), examples
                )
            if standings:
                save_calibration(db, new, label, standings[own].calibration)
        saved_as = name or (None if DEFAULT in Metrics(db) else DEFAULT)
        if saved_as == DEFAULT:
            db.remember("default_metric", winner)
            save_training(db, DEFAULT, Training(training_id, best_of(candidates), label, where, {}), examples)
        drop_unused(db)
        derived.derive(db)
    return TrainingReport(training_id, len(examples), examples.classes, winner, saved_as, standings, trained)


def _target(db: Database, label: str | None, name: str | None) -> str | None:
    """The column to learn, or None for the collection's own labels."""
    if name is not None:
        check_name(name)
        if name in (DEFAULT, UNTRAINED, *FITTERS):
            raise CbirError(f"'{name}' belongs to a plain train: give --name another name.")
    if label is None:
        return None
    column = label_column(db, label)
    if column == db.setting(LABEL_SETTING):
        return None
    if name is None:
        raise CbirError(
            f"--label {column} trains a second metric, which needs --name. "
            f"To make {column} the collection's own labels, use `cbirdb metadata --label`."
        )
    return column


def candidates_for(db: Database, examples: Examples, groups: Any, nodes: str) -> dict[str, Recipe]:
    """Those that the features allow, and every untrained metric."""
    if nodes not in FLAT_FITTERS:
        raise CbirError(f"a hierarchy's nodes cannot be '{nodes}': use {', '.join(FLAT_FITTERS)}.")
    if groups is not None:
        groups = check_groups(groups if isinstance(groups, list) else parse_groups(groups), examples.classes)
    candidates = {"learned": Recipe("learned")}
    if "gaussian" in examples.kinds:  # images known only by imported vectors have no colour or texture
        candidates |= {"weighted": Recipe("weighted"), "selected": Recipe("selected")}
        candidates["hierarchy"] = Recipe("hierarchy", {"groups": groups, "node": nodes})
    stored = Metrics(db)
    for name, metric in stored.items():
        if name not in {*stored.trainings, *candidates} and metric.features() <= examples.kinds.keys():
            candidates[name] = fixed(metric)
    return candidates


def _fingerprint(examples: Examples, candidates: Mapping[str, Recipe]) -> str:
    digest = hashlib.sha256(repr((examples.classes, sorted(examples.kinds), candidates)).encode())
    for part in (examples.ids, examples.labels, examples.cases):
        digest.update(part.tobytes())
    return digest.hexdigest()[:8]


def check_features_are_free(db: Database, name: str, trained: Trained) -> None:
    stored, metrics = vectors.stored_features(db), Metrics(db)
    others = [other for other in metrics if other != name and other in metrics.trainings]
    owners = {feature: other for other in others for feature in metrics[other].features()}
    for feature in trained.transforms:
        if feature in stored and not stored[feature].inputs:
            raise CbirError(f"'{name}' would overwrite the feature '{feature}': give --name another name.")
        if feature in owners:
            raise CbirError(
                f"'{name}' would overwrite the feature '{feature}' of the metric {owners[feature]}: "
                "give one of them another name."
            )


def save_trained(db: Database, name: str, trained: Trained) -> None:
    stored = vectors.stored_features(db)
    for feature, transform in trained.transforms.items():
        if feature in stored:
            derived.drop_feature(db, feature)
        derived.create_derived(db, feature, transform)
    save_metric(db, name, trained.metric)
