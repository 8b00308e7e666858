"""No lower bound passes the true distance, on data chosen to be hard for rounding."""

import numpy as np
import pytest
from reference_search import distances
from test_distances import BY_NAME, sample

from cbirdb.distances import crossed
from cbirdb.index import bounds
from cbirdb.index.layout import PivotedTerm, build_layout
from cbirdb.index.nearest import with_rounding
from cbirdb.index.pivots import choose_pivots
from cbirdb.search import search
from cbirdb.store.cache import frozen

ROWS = 400


def hard_rows(name, shape):
    rng, spread = np.random.default_rng(0), sample(name, ROWS, 1, 64, 0.3)
    along = rng.random((ROWS, 1))
    return {
        "spread": spread,
        "line": along * spread[0] + (1 - along) * spread[1],
        "plane": rng.dirichlet([1, 1, 1], ROWS) @ spread[:3],
        "tight": 0.9999 * spread[0] + 0.0001 * spread,
        "clusters": 0.999 * spread[rng.integers(0, 4, ROWS)] + 0.001 * spread,
        "distant": sample(name, ROWS, 2, 64, 0.002),
        "duplicates": spread[rng.integers(0, 5, ROWS)],
        "identical": spread[np.zeros(ROWS, int)],
    }[shape].astype(np.float32)


@pytest.fixture
def goal(lesions, monkeypatch):
    """A real search's goal, for the test to put its own term and vector in."""
    goals, find = [], search.find_nearest
    monkeypatch.setattr(search, "find_nearest", lambda *given: goals.append(given[1]) or find(*given))
    lesions.search(1, metric="cosine")
    return goals[0]._replace(terms=goals[0].terms.copy(), among=np.full_like(goals[0].among, 255))


@pytest.mark.parametrize("name", BY_NAME)
@pytest.mark.parametrize(
    "shape", ["spread", "line", "plane", "tight", "clusters", "distant", "duplicates", "identical"]
)
def test_no_bound_rules_out_a_row_at_its_true_distance(goal, name, shape):
    distance, rows = BY_NAME[name], hard_rows(name, shape)
    pivots = rows[choose_pivots(distance, rows)]
    to_pivots = crossed(distance.code, rows, pivots).astype(np.float32)[:, None]
    layout = build_layout(
        [PivotedTerm(distance, 1.0, pivots)], np.arange(ROWS), lambda ids: iter([to_pivots[ids]])
    )
    layout = layout._make(map(frozen, layout))
    goal.terms["width"], goal.terms["code"] = rows.shape[1], distance.code

    outlying = np.vstack([sample(name, 3, 7, 64, 0.002), sample(name, 3, 8, 64, 5)]).astype(np.float32)
    for query in [*rows[-5:], pivots[0], *outlying]:
        aim, true = goal._replace(vector=query.copy()), distances(name, rows[layout.ids], query)
        position = bounds.locate(layout, aim)
        aim.limit[:] = np.inf
        ids, fine = bounds._within_fine(layout, aim, position, np.arange(ROWS))
        assert ids.tolist() == layout.ids.tolist()
        assert (fine[:, 0] <= true + 1e-9).all()

        points = layout.lead.transpose(0, 2, 1).reshape(-1, len(position.lead))
        lead = np.linalg.norm(points.astype(float) - position.lead, axis=1)
        boxes = np.linalg.norm(position.lead.clip(*layout.boxes.swapaxes(0, 1)) - position.lead, axis=1)
        blocks = np.linalg.norm(layout.centres - position.lead, axis=1) - layout.reaches
        for row in np.argsort(true)[np.r_[:10, 10:ROWS:13]]:
            aim.limit[0] = with_rounding(aim.terms, true[row])
            radius = bounds.lead_radius(layout, aim, position)
            assert max(lead[row], boxes[row // bounds.CELL], blocks[row // bounds.CELL]) <= radius
        if shape == "line" and (query == rows[-1]).all():
            assert np.median(fine[:, 0] / (true + 1e-12)) > 0.5  # a bound of 0 would pass the rest
