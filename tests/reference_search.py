"""Search by brute force in float64 NumPy, over the tables alone. It shares no code with the library."""

import json
from collections import Counter

import numpy as np
from scipy.special import rel_entr

HISTOGRAM_DISTANCES = (
    "euclidean", "intersection", "jensen_shannon", "chi_square", "bin_deviation", "bhattacharyya", "cosine"
)  # fmt: skip


def _ratio(above, below):
    return above / np.where(below > 0, below, 1)


def _gaussian(p, q):
    p, q = np.broadcast_arrays(p, q)
    left, right, gap = p[:, 3:].reshape(-1, 3, 3), q[:, 3:].reshape(-1, 3, 3), (p - q)[:, :3]
    pooled = (left + right) / 2
    spread = (gap * np.linalg.solve(pooled, gap[..., None])[..., 0]).sum(-1)
    logs = [np.linalg.slogdet(matrix)[1] for matrix in (pooled, left, right)]
    return spread / 8 + (logs[0] - (logs[1] + logs[2]) / 2) / 2


FORMULAS = {
    "euclidean": lambda p, q: np.linalg.norm(p - q, axis=-1),
    "intersection": lambda p, q: abs(p - q).sum(-1) / 2,
    "jensen_shannon": lambda p, q: (rel_entr(p, (p + q) / 2) + rel_entr(q, (p + q) / 2)).sum(-1) / 2,
    "chi_square": lambda p, q: _ratio((p - q) ** 2, p + q).sum(-1),
    "bin_deviation": lambda p, q: _ratio(abs(p - q), (p + q) / 2).sum(-1),
    "bhattacharyya": lambda p, q: -np.log(np.maximum(np.sqrt(p * q).sum(-1), 1e-12)),
    "bhattacharyya_gaussian": _gaussian,
    "cosine": lambda p, q: 1 - (p * q).sum(-1) / np.linalg.norm(p, axis=-1) / np.linalg.norm(q, axis=-1),
}


def distances(name, rows, others):
    return np.maximum(FORMULAS[name](np.asarray(rows, float), np.asarray(others, float)), 0)


class BruteForce:
    """The collection as it is now. Make another after a change."""

    def __init__(self, con):
        self.con, self._vectors = con, {}
        rows = con.execute("SELECT cbir_id, cbir_case FROM cbir_images ORDER BY 1").fetchall()
        self.ids = [image for image, _ in rows]
        self.cases = {image: image if case is None else case for image, case in rows}
        self.kinds = dict(con.execute("SELECT name, kind FROM cbir_features").fetchall())
        metrics = con.execute("SELECT name, definition FROM cbir_metrics").fetchall()
        self.terms = {name: json.loads(text)["terms"] for name, text in metrics}

    def vectors(self, feature):
        if feature not in self._vectors:
            rows = self.con.execute(f"FROM cbir_feature_{feature} ORDER BY cbir_id").fetchnumpy()
            assert rows["cbir_id"].tolist() == self.ids
            self._vectors[feature] = np.stack(rows["vector"]).astype(float)
        return self._vectors[feature]

    def measure(self, query, metric="histograms", weights=None, among=None, same_case=False):
        """The distance to each image that may be found. The query is an id, or a vector for each feature."""
        total, stored = np.zeros(len(self.ids)), not isinstance(query, dict)
        for t, term in enumerate(self.terms[metric]):
            feature, rows = term["feature"], self.vectors(term["feature"])
            name = term["distance"] + "_gaussian" * (self.kinds[feature] == "gaussian")
            if weight := term["weight"] if weights is None else weights[t]:
                total += weight * distances(
                    name, rows, rows[self.ids.index(query)] if stored else query[feature]
                )
        allowed = set(self.ids if among is None else among)
        if stored:
            allowed -= {query} if same_case else {i for i in self.ids if self.cases[i] == self.cases[query]}
        return {image: far for image, far in zip(self.ids, total.tolist(), strict=True) if image in allowed}

    def rank(self, measured, k=None, radius=None, per_case=None):
        taken, ranked = Counter(), []
        for image in sorted(measured, key=lambda image: (measured[image], image)):
            taken[self.cases[image]] += 1
            if taken[self.cases[image]] <= (per_case or np.inf) and (
                radius is None or measured[image] <= radius
            ):
                ranked.append(image)
        return ranked[: 10 if k is None and radius is None else k]

    def search(self, query, k=None, radius=None, per_case=None, **options):
        return self.rank(self.measure(query, **options), k, radius, per_case)

    def check(self, found, query, k=None, radius=None, per_case=None, **options):
        """Assert that a result is the brute force's. Only distances equal but for float64 noise may swap."""
        measured = self.measure(query, **options)
        expected = [measured[image] for image in self.rank(measured, k, radius, per_case)]
        assert len(set(found.ids)) == len(found.ids) == len(expected)
        np.testing.assert_allclose([measured[image] for image in found.ids], expected, rtol=1e-11, atol=1e-13)
        np.testing.assert_allclose(found.distances, expected, rtol=1e-7, atol=1e-9)
        pairs = list(zip(found.distances, found.ids, strict=True))
        assert pairs == sorted(pairs)
        assert max(Counter(map(self.cases.get, found.ids)).values(), default=0) <= (per_case or np.inf)
        assert found.stats.candidates == len(measured)
        assert len(found.ids) <= found.stats.compared <= len(measured)
