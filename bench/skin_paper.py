"""The skin paper's experiments: flat against hierarchical retrieval, and the five colour spaces.

python bench/skin_paper.py [mix] [ham10000] [pad-ufes-20] [spaces]
"""

import sys
from dataclasses import replace
from functools import cache

import numpy as np
from common import DATA, WORK, print_table

import cbirdb
from cbirdb.evaluation.comparison import answer
from cbirdb.evaluation.scores import class_mean
from cbirdb.learning.examples import Trained
from cbirdb.learning.recipes import Recipe
from cbirdb.metadata.examples import load_examples
from cbirdb.metric import Metric, Term
from cbirdb.store.database import Database

SETS = {
    "ham10000": {"label": "dx", "case": "lesion_id", "masks": DATA / "ham10000" / "masks"},
    "pad-ufes-20": {"label": "diagnostic", "case": "patient_id"},
}
MIX = {
    "AK": (20, "Solar or actinic keratosis"),
    "BCC": (116, "Basal cell carcinoma"),
    "SCC": (20, "Squamous cell carcinoma, NOS"),
    "ML": (224, "Nevus"),
    "SK": (153, "Pigmented benign keratosis"),
}
MIX_GROUPS = [["AK", "BCC", "SCC"], ["ML", "SK"]]
SPACES = ("gaussian", "gaussian_hsv", "gaussian_lab", "gaussian_lch", "gaussian_ohta")


@cache
def collection(name):
    path = WORK / f"skin-{name}.duckdb"
    is_new, con = not path.exists(), cbirdb.connect(path)
    if is_new:
        metadata = DATA / name / "metadata.csv"
        cbirdb.Collection(con).ingest(DATA / name / "images", preset="skin", metadata=metadata, **SETS[name])
    return con, load_examples(Database(con))


def ham_rows(condition, *parameters):
    con, examples = collection("ham10000")
    ids = con.execute(f"SELECT cbir_id FROM cbir_metadata WHERE {condition}", parameters).fetchnumpy()
    return np.isin(examples.ids, ids["cbir_id"])


def class_mix():
    """533 images of ham10000, as many of each class as the paper had."""
    examples, rng = collection("ham10000")[1], np.random.default_rng(0)
    labels, table = np.zeros((len(examples), len(MIX)), bool), str(DATA / "ham10000" / "isic_diagnosis.csv")
    condition = "image_id IN (SELECT isic_id FROM read_csv(?) WHERE diagnosis_3 = ?)"
    for column, (count, diagnosis) in enumerate(MIX.values()):
        rows = np.flatnonzero(ham_rows(condition, table, diagnosis))
        labels[rng.choice(rows, count, replace=False), column] = True
    return replace(examples, labels=labels, classes=tuple(MIX)).take(labels.any(axis=1))


def precisions(trained, queries, gallery):
    return answer(trained, queries, gallery).precision


def unseen(fit, examples):
    """Each image's precision at 10, with its case in neither the training nor the gallery."""
    each = np.empty(len(examples))
    for held in examples.folds(5):
        known = examples.take(~held)
        each[held] = precisions(fit(known, "m"), examples.take(held), known)
    return each


def same_images(fit, examples):
    return precisions(fit(examples, "m"), examples, examples)


def color_alone(gaussian):
    return lambda examples, name: Trained(Metric((Term(gaussian, "bhattacharyya"),)))


def compare(title, examples, protocol, groups, **subsets):
    subsets = {title: slice(None), **subsets}
    fits = {
        "colour": color_alone("gaussian"),
        "selected": Recipe("selected").fit,
        "hierarchy": Recipe("hierarchy", {"groups": groups}).fit,
    }

    def row(name):
        each = protocol(fits[name], examples)
        pairs = ((class_mean(each[s], examples.labels[s]), each[s].mean()) for s in subsets.values())
        return [name, *("{:.3f} ({:.3f})".format(*pair) for pair in pairs)]

    print_table([f"{protocol.__name__}: class mean (per image)", *subsets], map(row, fits))


def main(parts):
    if "ham10000" in parts:
        groups = [["akiec", "bcc", "df", "vasc"], ["nv", "bkl", "mel"]]
        untuned = ham_rows("md5_number(lesion_id) % 2 = 1")  # the defaults were chosen on the other half
        compare("ham10000", collection("ham10000")[1], unseen, groups, untuned=untuned)
    if "mix" in parts:
        for protocol in (same_images, unseen):
            compare("the paper's mix", class_mix(), protocol, MIX_GROUPS)
    if "pad-ufes-20" in parts:
        groups = [["ACK", "BCC", "SCC"], ["MEL", "NEV", "SEK"]]
        compare("pad-ufes-20", collection("pad-ufes-20")[1], unseen, groups)
    if "spaces" in parts:
        mix = class_mix()

        def row(space):
            fits = color_alone(space), Recipe("selected", {"gaussian": space}).fit
            return [space, *(float(class_mean(unseen(fit, mix), mix.labels)) for fit in fits)]

        print_table(["the paper's mix, unseen", "colour", "selected"], map(row, SPACES))


if __name__ == "__main__":
    main(sys.argv[1:] or ["mix", "spaces", *SETS])
