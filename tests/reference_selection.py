"""Forward selection by brute force: for every candidate and every query, S to every other image."""

import numba
import numpy as np


@numba.njit(error_model="numpy", cache=True)
def score(color, hits, worth, weight, squares, value):
    """The hits in all top tens, each at its query's worth. Of equally near images, a miss comes first."""
    total, similarity = 0, np.empty(len(value), np.float32)
    nearest, found = np.empty(10, np.float32), np.empty(10, np.bool_)
    for query in range(len(value)):
        for other in range(len(value)):
            gap = value[query] - value[other]
            similarity[other] = color[query, other] + weight * np.sqrt(squares[query, other] + gap * gap)
        nearest[:], found[:] = np.inf, False
        for other in range(len(value)):
            s = similarity[other]
            if s > nearest[9]:
                continue
            hit, place = hits[query, other], 10
            while place and (s < nearest[place - 1] or (s == nearest[place - 1] and found[place - 1] > hit)):
                place -= 1
                if place < 9:
                    nearest[place + 1], found[place + 1] = nearest[place], found[place]
            if place < 10:
                nearest[place], found[place] = s, hit
        total += worth[query] * found.sum()
    return total


def forward_selection(color, labels, cases, values, wc, most, patience=0):
    """The columns chosen. Each class counts the same, and a query never finds its own case."""
    findable = cases[:, None] != cases
    hits = (labels[:, None] & labels).any(axis=2) & findable
    worth = labels @ (2**24 // np.maximum(labels.sum(axis=0), 1))
    color = np.float32(wc) * np.where(findable, color, np.inf).astype(np.float32)
    squares, columns, chosen = np.zeros_like(color), np.ascontiguousarray(values.T), []
    task = color, hits, worth, np.float32(1 - wc), squares
    best = score(*task, np.zeros(len(cases), np.float32))
    kept = 0
    while len(chosen) < most and len(chosen) - kept <= patience:
        scores = [-1 if i in chosen else score(*task, column) for i, column in enumerate(columns)]
        chosen.append(scores.index(max(scores)))
        squares += (columns[chosen[-1], :, None] - columns[chosen[-1]]) ** 2
        if max(scores) > best:
            best, kept = max(scores), len(chosen)
    return chosen[:kept]
