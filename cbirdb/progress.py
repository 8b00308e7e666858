"""How long jobs tell whoever is watching how far they are."""

from collections.abc import Callable

# Called with the stage's name, the steps done and the steps in all.
Progress = Callable[[str, int, int], None]


def silent(stage: str, done: int, total: int) -> None:
    """The progress of a job that nobody watches."""
