"""A set of content hashes in a fifth of the memory of Python's."""

from collections.abc import Iterable

import numpy as np

from cbirdb.arrays import Array

DIGITS = 32  # 128 bits of a SHA-256 tell any two files apart
MOST_RECENT = 65_536


class Hashes:
    """A sorted array, which is never changed in place, and the newest members beside it."""

    def __init__(self, hashes: Iterable[str] = ()) -> None:
        self._sorted = np.sort(np.fromiter(map(_key, hashes), f"S{DIGITS}"))
        self._recent: set[bytes] = set()

    def __contains__(self, content_hash: object) -> bool:
        if (key := _key(str(content_hash))) in self._recent:
            return True
        place = self._sorted.searchsorted(key)
        return bool(place < len(self._sorted) and self._sorted[place] == key)

    def __or__(self, others: Iterable[str]) -> "Hashes":
        both = Hashes()
        both._sorted = self._merged([*self._recent, *map(_key, others)])
        return both

    def add(self, content_hash: str) -> None:
        self._recent.add(_key(content_hash))
        if len(self._recent) >= MOST_RECENT:
            self._sorted, self._recent = self._merged(list(self._recent)), set()

    def _merged(self, keys: list[bytes]) -> Array:
        if not keys:
            return self._sorted
        new = np.sort(np.array(keys, self._sorted.dtype))
        return np.insert(self._sorted, self._sorted.searchsorted(new), new)


def _key(content_hash: str) -> bytes:
    return content_hash.encode()[:DIGITS]
