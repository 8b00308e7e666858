"""Retrieval quality of what a plain `train` chooses, on cases that neither it nor its choices saw.

python bench/quality.py [SET...]

Each of five folds by case repeats all of `train` on the other four, the comparison and the calibration
included. The queries have automatic masks. The first run embeds every image with DINOv2-small.
"""

import sys
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc
from common import DATA, WORK, print_table

import cbirdb
from cbirdb.distances import crossed, distance_for
from cbirdb.evaluation.comparison import answer, best_of, follow
from cbirdb.evaluation.ranking import feature_vectors
from cbirdb.evaluation.scores import class_mean
from cbirdb.feedback import moved
from cbirdb.learning.calibration import Calibration
from cbirdb.learning.examples import Trained
from cbirdb.metadata.examples import load_examples
from cbirdb.metric import Metric, Term, is_scores
from cbirdb.store.database import Database
from cbirdb.training.train import candidates_for
from cbirdb.training.unmasked import without_masks

ENCODER, VECTOR = "facebook/dinov2-small", "dinov2_small"
SETS = {
    "ham10000": {"label": "dx", "case": "lesion_id", "masks": DATA / "ham10000" / "masks"},
    "pad-ufes-20": {"label": "diagnostic", "case": "patient_id", "preset": "skin"},
    "kather-2016": {"label": "label", "case": "patient"},
}
FOLDS, K = 5, 10


def calibration_error(shares, labels):
    """The gap between the top share and how often that class is right, averaged over ten bins of share."""
    top, right = shares.max(axis=1), labels[np.arange(len(labels)), shares.argmax(axis=1)]
    return np.abs(np.bincount(np.minimum(top * 10, 9).astype(int), top - right)).sum() / len(top)


def feedback_gain(trained, queries, gallery):
    """For each query: the next ten's precision once the first ten are marked, less that without marks."""
    kinds = {**gallery.kinds, **dict.fromkeys(trained.transforms, "vector")}
    terms = [
        (term, *(feature_vectors(trained, side, term.feature) for side in (queries, gallery)))
        for term in trained.metric.terms
    ]

    def order(row, more, less):
        total = 0
        for term, asking, held in terms:
            kind = kinds[term.feature]
            point = moved("scores" if is_scores(term.feature) else kind, asking[row], held[more], held[less])
            code = distance_for(term.distance, kind).code
            total += term.weight * crossed(code, point[None].astype(np.float32), held)[0]
        return np.argsort(total, kind="stable")

    gains = []
    for row, labels in enumerate(queries.labels):
        hits, first = (gallery.labels & labels).any(axis=1), order(row, [], [])
        shown = first[:K]
        second = order(row, shown[hits[shown]], shown[~hits[shown]])
        gains.append(hits[second[~np.isin(second, shown)][:K]].mean() - hits[first[K : 2 * K]].mean())
    return np.array(gains)


def one_fold(db, queries, training):
    trained = follow(best_of(candidates_for(db, training, None, "selected")), training, "best")
    answers = answer(trained, queries, training)
    shares = Calibration.from_plain(trained.notes["calibration"]).shares(answers.nearest, answers.scores)
    return answers.precision, shares, feedback_gain(trained, queries, training), [trained.notes["winner"]]


def other_view_found(images):
    """Among images with another view of their case: the share that has one in its first ten."""
    views = images.con.execute("SELECT list(cbir_id) FROM cbir_cases GROUP BY cbir_case HAVING count(*) > 1")
    found = [
        not set(images.search(image, K, same_case=True).ids).isdisjoint(case)
        for (case,) in views.fetchall()
        for image in case
    ]
    return float(np.mean(found))


def measure(name):
    folder = DATA / name
    with cbirdb.connect(WORK / f"{name}.duckdb") as con:
        images, db = cbirdb.Collection(con), Database(con)
        images.ingest(folder / "images", metadata=folder / "metadata.csv", encoder=ENCODER, **SETS[name])
        examples = load_examples(db)
        base = {feature: kind for feature, kind in examples.kinds.items() if not feature.startswith(VECTOR)}
        folds = [(examples.take(held), examples.take(~held)) for held in examples.folds(FOLDS)]
        folds = [(without_masks(db, queries, training), training) for queries, training in folds]
        labels = np.concatenate([queries.labels for queries, _ in folds])
        untuned = db.arrow("SELECT cbir_id FROM cbir_cases WHERE md5_number(cbir_case) % 2 = 1")["cbir_id"]
        untuned = pc.is_in(np.concatenate([queries.ids for queries, _ in folds]), untuned.combine_chunks())
        untuned = untuned.to_numpy(zero_copy_only=False)

        def means(precision):
            return [f"{class_mean(precision[rows], labels[rows]):.3f}" for rows in (slice(None), untuned)]

        cosine = Trained(Metric((Term(VECTOR, "cosine"),)))
        precision = np.concatenate([answer(cosine, *fold).precision for fold in folds])
        yield name, "DINOv2-small and cosine", *means(precision), "", "", ""
        for install, kinds in ("base install", base), ("with DINOv2-small", examples.kinds):
            parts = [one_fold(db, queries, replace(training, kinds=kinds)) for queries, training in folds]
            precision, shares, gains, winners = map(np.concatenate, zip(*parts, strict=True))
            error, gain = calibration_error(shares, labels), class_mean(gains, labels)
            yield (
                name,
                install,
                *means(precision),
                f"{error:.3f}",
                f"{gain:+.3f}",
                ", ".join(sorted(set(winners))),
            )


def other_views():
    """On the base install, trained on all of ham10000, as a user searches it."""
    folder = DATA / "ham10000"
    with cbirdb.connect(WORK / "ham10000-base.duckdb") as con:
        images = cbirdb.Collection(con)
        images.ingest(folder / "images", metadata=folder / "metadata.csv", **SETS["ham10000"])
        images.train()
        return other_view_found(images)


if __name__ == "__main__":
    names = sys.argv[1:] or SETS
    header = [
        "Set",
        "Metric",
        "Precision at 10",
        "On the untuned half",
        "Calibration error",
        "Feedback",
        "Chosen",
    ]
    print_table(header, (row for name in names for row in measure(name)))
    if "ham10000" in names:
        print(f"\nAnother view of the lesion is in the top ten for {other_views():.1%} of those with one.")
