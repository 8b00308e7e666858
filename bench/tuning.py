"""Filtered searches under Hellinger, and a peer's fastest settings that find 99% of their answers."""

import math
import time
from dataclasses import dataclass

import numpy as np
from search import METRICS, K, read_matrix

RECALL = 0.99
PATIENCE = 8  # seconds for one setting
TRIAL = 7  # queries after which a setting that is too slow is dropped


@dataclass(frozen=True)
class Question:
    """The images nearest to a row, outside its tile, whose `draw` is in a range."""

    row: int
    low: float
    share: float

    @property
    def condition(self):
        return f"draw >= {self.low!r} AND draw < {self.low + self.share!r}" if self.share < 1 else None


class Crops:
    """What the peers are given: the colour histograms' square roots, whose L2 order is Hellinger's."""

    def __init__(self, con):
        self.ids, histograms = read_matrix(con, METRICS["hellinger"])
        self.roots = np.sqrt(histograms, out=histograms)
        sql = "SELECT tile::INTEGER AS tile, draw FROM cbir_metadata ORDER BY cbir_id"
        self.tile, self.draw = map(np.asarray, con.sql(sql).fetchnumpy().values())
        by_tile = np.argsort(self.tile, kind="stable")
        self._members = np.split(by_tile, np.cumsum(np.bincount(self.tile)))

    def __len__(self):
        return len(self.ids)

    def questions(self, share, rows, seed):
        lows = np.random.default_rng(seed).uniform(0, 1 - share, len(rows)).tolist()
        return [Question(row, low, share) for row, low in zip(rows, lows, strict=True)]

    def in_range(self, question, rows=slice(None)):
        return (self.draw[rows] >= question.low) & (self.draw[rows] < question.low + question.share)

    def own_tile(self, question):
        return self._members[self.tile[question.row]]

    def spare(self, question):
        """How many more to fetch, for those of the query's own tile to be dropped afterwards."""
        return int(self.in_range(question, self.own_tile(question)).sum())

    def allowed(self, question, rows):
        """The first K of these that answer the question."""
        return rows[(self.tile[rows] != self.tile[question.row]) & self.in_range(question, rows)][:K]

    def misses(self, question, found, exact):
        """A row that ties with the last of the exact ones is no miss."""
        found, exact = (
            np.linalg.norm(self.roots[rows].astype(float) - self.roots[question.row], axis=1)
            for rows in (self.allowed(question, np.asarray(found, int)), exact)
        )
        return max(len(exact) - int((found <= exact.max(initial=0) + 1e-6).sum()), 0)


def attempt(crops, search, answers, to_beat=math.inf, misses_allowed=math.inf):
    """The milliseconds of each search, and the recall. It stops once the setting has lost."""
    times, misses = [], 0
    for question, exact in answers.items():
        started = time.perf_counter()
        found = search(question)
        times.append((time.perf_counter() - started) * 1000)
        misses += crops.misses(question, found, exact)
        too_slow = len(times) > 1 and min(times) > 10 * to_beat
        too_slow |= len(times) >= TRIAL and np.median(times) > 1.5 * to_beat
        if too_slow or misses > misses_allowed or sum(times) > PATIENCE * 1000:
            break
    return times, 1 - misses / (K * len(times))


def tune(crops, peer, share, answers):
    """Each of a peer's ladders runs from least effort to most. The fastest rung that suffices wins."""
    best, fastest = None, math.inf
    for ladder in peer.ladders(share):
        for settings in ladder:
            times, recall = attempt(
                crops, peer.searcher(**settings), answers, fastest, (1 - RECALL) * K * len(answers)
            )
            if np.median(times) < fastest and recall >= RECALL:
                best, fastest = settings, np.median(times)
            if recall >= RECALL or (len(times) >= TRIAL and np.median(times) > fastest):
                break
    return best
