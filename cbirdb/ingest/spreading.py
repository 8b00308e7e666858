"""Describing images as a job that this machine's cores or a cluster's workers can take."""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from typing import Generic, Protocol, TypeVar

from cbirdb.describing import Describer, Description
from cbirdb.threads import streamed

Item = TypeVar("Item")
Result = TypeVar("Result")


def one_by_one(function: Callable[[Item], Result], share: list[Item]) -> list[Result]:
    return list(map(function, share))


def _as_it_is(item: Item) -> Item:
    return item


@dataclass(frozen=True)
class Work(Generic[Item, Result]):
    describer: Describer
    begin: Callable[[list[Item]], list[Result]]  # all but the encoders' part
    description_of: Callable[[Result], Description | None]
    failure_of: Callable[[Result], tuple[str, str] | None]  # the path and the cause
    for_sending: Callable[[Item], Item] = _as_it_is

    def completed(self, begun: Iterable[Result]) -> Iterable[Result]:
        return self.describer.completed(begun, self.description_of)


class Spread(Protocol):
    def __call__(
        self, work: Work[Item, Result], shares: Iterable[list[Item]], ahead: int, /
    ) -> Generator[Result, None, None]:
        """The result of each item, in order. Closing it drops the work that is queued."""


def on_cores(
    work: Work[Item, Result], shares: Iterable[list[Item]], ahead: int
) -> Generator[Result, None, None]:
    with closing(streamed(work.begin, shares, ahead)) as begun:
        yield from work.completed(chain.from_iterable(begun))
