"""Giving a collection the features of a preset."""

from cbirdb.errors import CbirError
from cbirdb.features.catalog import FEATURES, HISTOGRAMS, PRESETS, matching_feature
from cbirdb.features.feature import Feature
from cbirdb.metric import Metric, Term
from cbirdb.read.scale import WORKING_SIDE
from cbirdb.sqltext import script
from cbirdb.store import vectors
from cbirdb.store.database import Database
from cbirdb.store.metrics import UNTRAINED, Metrics, save_metric


def set_up(db: Database, preset: str | None) -> None:
    """Create the tables that the preset needs. `skin` holds all of `tissue`, so once on, it stays on."""
    if preset is not None and preset not in PRESETS:
        raise CbirError(f"there is no preset '{preset}': use {' or '.join(PRESETS)}.")
    preset = "skin" if "skin" in (preset, db.setting("preset")) else "tissue"
    stored = vectors.stored_features(db)
    for old in stored.values():
        if not old.inputs:
            matching_feature(old.name, old.fingerprint)
    if missing := [FEATURES[name] for name in PRESETS[preset] if name not in stored]:
        with db.write():
            db.remember("preset", preset)
            db.remember("working_side", db.setting("working_side", WORKING_SIDE))
            for feature in missing:
                _create(db, feature)
            if UNTRAINED not in Metrics(db):
                save_metric(db, UNTRAINED, Metric(tuple(Term(name, "jensen_shannon") for name in HISTOGRAMS)))


def _create(db: Database, new: Feature) -> None:
    vectors.create_feature(
        db, vectors.StoredFeature(new.name, new.kind, new.size, new.fingerprint, new.settings)
    )
    if new.name == "texture":
        db.rows(script("texture"))
