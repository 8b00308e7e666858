"""The paper's four selections, on 533 images and all 15,552 candidates, beside a compiled brute force.

The times are CPU time over all threads.

python bench/selection.py [STEPS]
"""

import sys
import time

import numpy as np
from common import print_table
from reference_selection import forward_selection as brute_force
from skin_paper import MIX_GROUPS, class_mix

from cbirdb.learning.candidates import Candidates
from cbirdb.learning.selected import PATIENCE, SELECTION_WC, color_distances
from cbirdb.learning.selection import Task, forward_selection


def ours(color, labels, cases, values, *settings):
    return list(forward_selection(Task.of(color, labels, cases), values, *settings))


def rows(steps):
    mix = class_mix()
    groups = np.column_stack([mix.labels[:, np.isin(mix.classes, part)].any(axis=1) for part in MIX_GROUPS])
    runs = {"flat": (mix, mix.labels), "A": (mix, groups)}
    runs |= {f"B{i + 1}": (mix.take(inside), mix.labels[inside]) for i, inside in enumerate(groups.T)}
    totals = np.zeros(2)
    for name, (examples, labels) in runs.items():
        task, values = (
            (color_distances(examples, "gaussian"), labels, examples.cases),
            Candidates.of(examples).values,
        )
        seconds, chosen = [], []
        for select in (brute_force, ours):
            select(*task, values[:, :2].copy(), SELECTION_WC, 1)  # compiles
            started = time.process_time()
            chosen.append(select(*task, values, SELECTION_WC, steps, PATIENCE))
            seconds.append(time.process_time() - started)
        totals += seconds
        yield name, *seconds, seconds[0] / seconds[1], chosen[0] == chosen[1]
    yield "all", *totals, totals[0] / totals[1], ""


if __name__ == "__main__":
    steps = int(sys.argv[1]) if sys.argv[1:] else 3
    print_table(["set", "brute force, s", "cbirdb, s", "ratio", "same values"], rows(steps))
