"""Giving a collection its features: a preset's, others of the catalog, and an encoder's."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from cbirdb.encoders.encoder import load_encoder
from cbirdb.encoders.source import POOLED, Source
from cbirdb.errors import CbirError
from cbirdb.features.catalog import FEATURES, HISTOGRAMS, PRESETS, matching_feature
from cbirdb.metric import Metric, Term
from cbirdb.read.scale import WORKING_SIDE
from cbirdb.read.tiling import Tiling
from cbirdb.sqltext import script
from cbirdb.store import vectors
from cbirdb.store.database import Database
from cbirdb.store.metrics import DEFAULT, UNTRAINED, Metrics, save_metric
from cbirdb.store.vectors import StoredFeature


def set_up(
    db: Database, preset: str | None, features: Sequence[str] = (), encoder: str | None = None
) -> None:
    """Create the tables that these need. `skin` holds all of `tissue`, so once on, it stays on."""
    if preset is not None and preset not in PRESETS:
        raise CbirError(f"there is no preset '{preset}': use {' or '.join(PRESETS)}.")
    current = db.setting("preset")
    chosen = "skin" if "skin" in (preset, current) else "tissue"
    stored = vectors.stored_features(db)
    for old in stored.values():
        if not (old.inputs or old.encoded or old.imported):
            matching_feature(old.name, old.fingerprint)
    # A later release's preset may hold more. The stored images get that only when it is asked for.
    names = dict.fromkeys([*(PRESETS[chosen] if preset or not current else ()), *features])
    missing = [_from_catalog(name, chosen) for name in names if name not in stored]
    encoded = _from_encoder(db, encoder, stored) if encoder else []
    if not missing and not encoded and chosen == current:
        return
    with db.write():
        db.remember("preset", chosen)
        db.remember("working_side", db.setting("working_side", WORKING_SIDE))
        for feature in [*missing, *encoded]:
            if feature.name in stored:
                vectors.change_settings(db, feature.name, feature.settings)
            else:
                _create(db, feature)
        if UNTRAINED not in Metrics(db):
            save_metric(db, UNTRAINED, Metric(tuple(Term(name, "jensen_shannon") for name in HISTOGRAMS)))


def set_tiling(db: Database, mpp: float | None, tile_size: int | None, assumed_mpp: float | None) -> None:
    """What is not given stays as it was. Tiles compare only at one scale, so the first slide fixes that."""
    stored = db.setting("tiling", {})
    given = {"mpp": mpp, "tile_size": tile_size, "assumed_mpp": assumed_mpp}
    old = Tiling(**stored)
    new = Tiling(**stored | {name: value for name, value in given.items() if value is not None})
    if (new.mpp, new.tile_size) != (old.mpp, old.tile_size) and db.count("cbir_slides"):
        raise CbirError(
            f"the slides of this collection are cut with --mpp {old.mpp:g} --tile-size {old.tile_size}: "
            "leave these options out, or ingest into a new database."
        )
    if asdict(new) != stored:
        with db.write():
            db.remember("tiling", asdict(new))


def check_free(db: Database, name: str, way_out: str) -> None:
    """Refuse a new feature's name where it, or the metric named after it, would hide another."""
    if name in {*FEATURES, *vectors.stored_features(db), *Metrics(db), DEFAULT, UNTRAINED}:
        raise CbirError(f"the name '{name}' belongs to another feature or metric: {way_out}.")


def define_cosine(db: Database, feature: str) -> None:
    save_metric(db, feature, Metric((Term(feature, "cosine"),)))


def _from_catalog(name: str, preset: str) -> StoredFeature:
    if name not in FEATURES:
        raise CbirError(f"there is no feature '{name}': use {', '.join(FEATURES)}.")
    new = FEATURES[name]
    if name in PRESETS["skin"] and name not in PRESETS[preset]:
        raise CbirError(f"the feature '{name}' describes a lesion: add --preset skin.")
    return StoredFeature(new.name, new.kind, new.size, new.fingerprint, new.settings)


def _from_encoder(db: Database, model: str, stored: Mapping[str, StoredFeature]) -> list[StoredFeature]:
    """Its features where they are new, or where the model now lies elsewhere."""
    known = [feature for feature in stored.values() if feature.encoded]
    if not Path(model).is_dir() and any(feature.settings["encoder"] == model for feature in known):
        return []  # the recorded revision stays, whatever the hub has now
    source = Source.find(model)
    if same := [feature for feature in known if feature.settings["revision"] == source.revision]:
        return [replace(old, settings={**old.settings, "encoder": source.location}) for old in same]
    new = [
        StoredFeature(
            source.feature_name(output), "vector", size, source.fingerprint(output), source.settings(output)
        )
        for output, size in load_encoder(source).sizes.items()
    ]
    for feature in new:
        check_free(db, feature.name, f"to add {model} beside it, save the model in a folder of another name")
    return new


def _create(db: Database, new: StoredFeature) -> None:
    vectors.create_feature(db, new)
    if new.name == "texture":
        db.rows(script("texture"))
    if new.encoded and new.settings["output"] == POOLED:
        define_cosine(db, new.name)
