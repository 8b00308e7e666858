"""A metric's pivot distances, laid out for search. Two lower bounds are read from them.

The lead bound is cheap: all terms' simplex coordinates, weighted, joined and cut down to a few axes.
The fine bound is tight: each term alone, in its own metric form, mapped back and then weighted.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cbirdb.arrays import Array, Ids
from cbirdb.distances import Distance, crossed, from_form, to_form
from cbirdb.index.cells import balls, boxes, in_cells, split_into_cells
from cbirdb.index.simplex import AXES, ROUNDING, fit_frame, place, principal_axes
from cbirdb.jit import kernel, simd_kernel
from cbirdb.threads import streamed

LEAD_AXES = 16
SAMPLE = 2048
# Fine coordinates are 16-bit steps, few enough that a difference of two is a 16-bit number too.
STEPS = 16000

BOUND = np.dtype(
    [
        ("code", np.int64),
        ("width", np.int64),
        ("metric_form", np.int64),
        ("hilbert_form", np.int64),
        ("step", np.float64),  # of the fine coordinates
        ("slack", np.float64),  # how far rounding can have moved a stored image's fine coordinates
        ("lead_weight", np.float64),
    ]
)


class Frames(NamedTuple):
    """What turns an image's pivot distances into its coordinates."""

    terms: Array  # BOUND records
    simplex: Array  # term x AXES x (pivots + 2)
    lead_origin: Array
    lead_axes: Array


class Layout(NamedTuple):
    """Rows are in cell order."""

    ids: Ids
    lead: Array  # cell x LEAD_AXES x row
    fine: Array  # row x term x AXES
    lead_slack: Array  # one number
    cut_axes: Array
    cut_values: Array
    boxes: Array  # round each cell
    centres: Array  # of the blocks
    reaches: Array
    pivots: Array  # a row for each pivot: the terms' vectors, end to end
    terms: Array
    simplex: Array
    lead_origin: Array
    lead_axes: Array


@dataclass(frozen=True)
class PivotedTerm:
    distance: Distance
    weight: float
    pivots: Array


@kernel
def lead_weight(form: int, weight: float, radius: float) -> float:
    """The largest c with `weight * distance >= c * form^2` wherever the left side is within the radius.

    With it, a sum of unlike terms within the radius implies one weighted Euclidean ball.
    """
    furthest = max(to_form(form, radius / weight), 1e-100)
    nearest = furthest * 1e-6
    return float(weight * min(from_form(form, nearest) / nearest**2, radius / weight / furthest**2))


@simd_kernel
def coordinates(frames: Frames, to_pivots: Array) -> tuple[Array, Array, Array]:
    """Lead and fine coordinates for pivot distances (row x term x pivot), and their rounding errors.

    The errors are the largest over the rows: one for each term, then the lead's.
    """
    rows, count = len(to_pivots), len(frames.terms)
    lead, fine = np.zeros((rows, LEAD_AXES), np.float32), np.empty((rows, count, AXES), np.int16)
    errors, joined, kept = np.zeros(count + 1), np.empty(count * AXES), np.empty(LEAD_AXES - 1)
    squares = np.empty(to_pivots.shape[2])
    for row in range(rows):
        lead_error = 0.0
        for t in range(count):
            term, point = frames.terms[t], joined[t * AXES : (t + 1) * AXES]
            error = place(term.hilbert_form, frames.simplex[t], to_pivots[row, t], squares, point)
            lead_error += term.lead_weight * error * error
            triangle = term.metric_form != term.hilbert_form
            if triangle:
                error = ROUNDING * max(to_pivots[row, t].max(), 1.0)
            for axis in range(AXES):
                value = to_pivots[row, t, axis] if triangle else point[axis]
                # Clamping only brings points closer together, so a bound stays true.
                fine[row, t, axis] = np.rint(min(max(value / term.step, -STEPS), STEPS))
                point[axis] = point[axis] * math.sqrt(term.lead_weight) - frames.lead_origin[t * AXES + axis]
            errors[t] = max(errors[t], error + term.step * math.sqrt(AXES) / 2)

        square = 0.0
        for i in range(len(joined)):
            square += joined[i] * joined[i]
        rest = square
        for axis in range(LEAD_AXES - 1):
            along = 0.0
            for i in range(len(joined)):
                along += joined[i] * frames.lead_axes[axis, i]
            kept[axis] = along
            rest -= along * along
        for axis in range(LEAD_AXES - 1):
            lead[row, axis] = kept[axis]
        lead[row, -1] = math.sqrt(max(rest, 0.0))
        errors[count] = max(errors[count], math.sqrt(lead_error) + 1e-5 * math.sqrt(square))
    return lead, fine, errors


def _fit_frames(terms: Sequence[PivotedTerm], sample: Array) -> Frames:
    typical = sum(term.weight * float(np.median(sample[:, t].min(axis=1))) for t, term in enumerate(terms))
    records, simplex, points = np.zeros(len(terms), BOUND), [], np.empty((len(sample), len(terms), AXES))
    for t, term in enumerate(terms):
        distance, form, pivots = term.distance, term.distance.hilbert_form, term.pivots.astype(np.float64)
        simplex.append(fit_frame(form, crossed(distance.code, pivots, pivots), sample[:, t].astype(float)))
        for row in range(len(sample)):
            place(form, simplex[t], sample[row, t], np.empty(len(pivots)), points[row, t])
        weight = lead_weight(form, term.weight, typical or 1.0) if term.weight else 0.0
        points[:, t] *= math.sqrt(weight)
        step = (to_form(distance.metric_form, float(sample[:, t].max())) or 1.0) / STEPS
        records[t] = (distance.code, pivots.shape[1], distance.metric_form, form, step, 0, weight)
    origin, axes = principal_axes(points.reshape(len(sample), -1), LEAD_AXES - 1)
    return Frames(records, np.stack(simplex), origin, axes.T.copy())


def build_layout(terms: Sequence[PivotedTerm], ids: Ids, read: Callable[[Ids], Iterator[Array]]) -> Layout:
    """`read` gives the pivot distances of some sorted ids in batches, each row x term x pivot."""
    chosen = np.sort(np.random.default_rng(0).choice(ids, min(SAMPLE, len(ids)), replace=False))
    frames = _fit_frames(terms, np.concatenate(list(read(chosen))))

    lead, fine = np.empty((len(ids), LEAD_AXES), np.float32), np.empty((len(ids), len(terms), AXES), np.int16)
    errors, done = np.zeros(len(terms) + 1), 0
    for some_lead, some_fine, some_errors in streamed(lambda rows: coordinates(frames, rows), read(ids), 1):
        lead[done : done + len(some_lead)], fine[done : done + len(some_lead)] = some_lead, some_fine
        errors, done = np.maximum(errors, some_errors), done + len(some_lead)
    frames.terms["slack"] = errors[:-1]

    order, cut_axes, cut_values = split_into_cells(lead)
    lead = in_cells(lead, order)
    for t in range(len(terms)):  # a term at a time, to need no second copy
        fine[:, t] = fine[:, t].take(order, axis=0)
    pivots = np.hstack([term.pivots for term in terms])
    return Layout(
        ids[order], lead, fine, errors[-1:], cut_axes, cut_values, boxes(lead), *balls(lead), pivots, *frames
    )
