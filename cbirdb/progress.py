"""How long jobs tell whoever is watching how far they are."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Step = TypeVar("Step")

# Called with the stage's name, the steps done and the steps in all.
Progress = Callable[[str, int, int], None]


def silent(stage: str, done: int, total: int) -> None:
    """The progress of a job that nobody watches."""


def counted(steps: Iterable[Step], progress: Progress, stage: str, total: int) -> Iterator[Step]:
    """The steps, each reported as it is taken."""
    for done, step in enumerate(steps, 1):
        progress(stage, done, total)
        yield step
