"""Fitting a trained metric again, by its own recipe, on those of its examples that are left."""

from dataclasses import replace

from cbirdb.errors import CbirError
from cbirdb.evaluation.comparison import follow
from cbirdb.learning.blas import single_threaded_blas
from cbirdb.metadata.examples import load_examples
from cbirdb.progress import Progress
from cbirdb.store import derived, metrics
from cbirdb.store.cache import short_hash
from cbirdb.store.database import Database
from cbirdb.store.matrices import read_ids
from cbirdb.store.vectors import stored_features
from cbirdb.training.train import check_features_are_free, save_trained


@single_threaded_blas()
def refit(db: Database, name: str, training_id: str, progress: Progress) -> None:
    """Unless another training has replaced this one. A metric that cannot be fitted any more is dropped."""
    training = metrics.Metrics(db).trainings.get(name)
    if training is None or training.training_id != training_id:
        return
    ids = read_ids(db, "SELECT DISTINCT cbir_id FROM cbir_trained_on WHERE training_id = ?", (training_id,))
    features, own = stored_features(db), metrics.Metrics(db)[name].features()
    used = {source for feature in own for source in features[feature].inputs or (feature,)}
    try:
        # Vectors that were imported since may cover only some of the examples.
        later = [
            feature.name for feature in features.values() if feature.imported and feature.name not in used
        ]
        examples = load_examples(db, ids, training.label, later)
        trained = follow(training.recipe, examples, name, progress)
        check_features_are_free(db, name, trained)
    except (CbirError, ValueError):  # no label is left, or too few examples for scikit-learn
        with db.write():
            metrics.drop_metric(db, name)
        return
    calibration = metrics.read_calibrations(db).get(name)
    renewed = short_hash(training_id, examples.ids.tobytes())[: len(training_id)]
    with db.write():
        save_trained(db, name, trained)
        metrics.save_training(db, name, replace(training, training_id=renewed, notes=trained.notes), examples)
        if calibration:
            metrics.save_calibration(db, name, *calibration)
        metrics.drop_unused(db)
        derived.derive(db)
