"""The distance kernels against SciPy and the formulas."""

import numpy as np
import pytest
from reference_search import FORMULAS, distances
from scipy import integrate, stats
from scipy.spatial import distance as spatial

from cbirdb import CbirError
from cbirdb.distances import DISTANCES, crossed, crossed_in_bulk, distance_for, from_form, paired, to_form
from cbirdb.index.nearest import ABSOLUTE_ERROR, RELATIVE_ERROR

BY_NAME = {d.name + "_gaussian" * (d.kinds == ("gaussian",)): d for d in DISTANCES}
SCIPY = {
    "euclidean": spatial.euclidean,
    "intersection": lambda p, q: 1 - np.minimum(p, q).sum(),
    "jensen_shannon": lambda p, q: spatial.jensenshannon(p, q) ** 2,
    "bin_deviation": lambda p, q: 2 * spatial.canberra(p, q),
    "cosine": spatial.cosine,
}


def sample(name, count, seed, bins=512, concentration=0.05):
    rng = np.random.default_rng(seed)
    if name == "bhattacharyya_gaussian":
        roots = rng.normal(0, concentration**0.5 / 10, (count, 3, 3))
        covariances = roots @ roots.transpose(0, 2, 1) + 4e-6 * np.eye(3)
        return np.hstack([rng.random((count, 3)), covariances.reshape(count, 9)])
    return rng.multinomial(65536, rng.dirichlet(np.full(bins, concentration), count)) / 65536


def test_every_distance_has_a_formula():
    assert BY_NAME.keys() == FORMULAS.keys()


@pytest.mark.parametrize("name", BY_NAME)
@pytest.mark.parametrize("bins", [3, 37, 512])
def test_a_kernel_equals_its_formula_and_scipy(name, bins):
    p, q = sample(name, 50, 1, bins), sample(name, 50, 2, bins)
    found = paired(BY_NAME[name].code, p, q)
    np.testing.assert_allclose(found, distances(name, p, q), rtol=1e-9, atol=1e-13)
    np.testing.assert_allclose(found, paired(BY_NAME[name].code, q, p), rtol=1e-12, atol=1e-13)
    np.testing.assert_allclose(paired(BY_NAME[name].code, p, p), 0, atol=1e-12)
    if name in SCIPY:
        np.testing.assert_allclose(found, list(map(SCIPY[name], p, q)), rtol=1e-9, atol=1e-13)


def test_the_gaussian_distance_is_the_integral_that_defines_it():
    means, deviations = np.array([[0, 1, 2], [1, 1, 0.5]]), np.array([[1, 2, 0.5], [0.7, 1, 1.5]])
    overlaps = [
        integrate.quad(lambda x, m=m, s=s: np.sqrt(stats.norm.pdf(x, m, s).prod()), -30, 30)[0]
        for m, s in zip(means.T, deviations.T, strict=True)
    ]
    sides = np.array([[*m, *np.diag(s**2).ravel()] for m, s in zip(means, deviations, strict=True)])
    found = paired(BY_NAME["bhattacharyya_gaussian"].code, sides[:1], sides[1:])
    assert found[0] == pytest.approx(-np.log(overlaps).sum())


@pytest.mark.parametrize("name", BY_NAME)
@pytest.mark.parametrize("concentration", [0.002, 0.05, 5])
def test_float32_stays_within_the_error_that_search_allows_for(name, concentration):
    p, far = sample(name, 300, 3, 512, concentration), sample(name, 300, 4, 512, concentration)
    for share in (0, 1e-6, 1e-4, 1e-2, 1):
        left, right = p.astype(np.float32), ((1 - share) * p + share * far).astype(np.float32)
        found = paired(BY_NAME[name].code, left, right)
        np.testing.assert_allclose(found, distances(name, left, right), RELATIVE_ERROR, ABSOLUTE_ERROR)


@pytest.mark.parametrize("name", sorted(BY_NAME.keys() - {"bhattacharyya_gaussian"}))
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_histograms_that_share_no_bin_are_a_finite_distance_apart(name, dtype):
    p, q = np.eye(256, dtype=dtype)[:1], np.eye(256, dtype=dtype)[1:2]
    assert paired(BY_NAME[name].code, p, q) == pytest.approx(distances(name, p, q), rel=1e-6)


@pytest.mark.parametrize("name", BY_NAME)
def test_the_forms_obey_the_triangle_inequality_embed_and_map_back(name):
    distance, rows = BY_NAME[name], sample(name, 40, 5, 6, 2)
    between = crossed(distance.code, rows, rows)
    lengths = to_form(distance.metric_form, between)
    assert (lengths[:, None, :] <= lengths[:, :, None] + lengths[None] + 1e-7).all()
    centring = np.eye(40) - 1 / 40
    assert (
        np.linalg.eigvalsh(-centring @ to_form(distance.hilbert_form, between) ** 2 @ centring).min() > -1e-9
    )
    for form in (distance.metric_form, distance.hilbert_form):
        for value in (0.0, 1e-5, 0.3, 5.0):
            assert from_form(form, to_form(form, value)) == pytest.approx(value)


def test_a_distance_that_does_not_suit_the_feature_is_refused():
    with pytest.raises(CbirError, match="no distance 'cosine' for a gaussian feature: use bhattacharyya"):
        distance_for("cosine", "gaussian")


@pytest.mark.parametrize("name", BY_NAME)
@pytest.mark.parametrize("concentration", [0.01, 5])
def test_distances_in_bulk_equal_the_formula(name, concentration):
    rows = sample(name, 60, 0, concentration=concentration).astype(np.float32)
    if "gaussian" not in name:
        rows[:, 100:300] = 0
        rows /= rows.sum(axis=1, keepdims=True)
    expected = np.stack([distances(name, rows, pivot) for pivot in rows[:7]], axis=1)
    found = crossed_in_bulk(BY_NAME[name].code, rows, rows[:7])
    assert found.dtype == np.float32 and found.min() >= 0
    np.testing.assert_allclose(found, expected, rtol=RELATIVE_ERROR, atol=ABSOLUTE_ERROR)
