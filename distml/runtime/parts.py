"""Descriptions of work.

A *part* is anything that stands for a value: the value itself, one of the classes here, a Dask
`Delayed` or future, or a list of parts. Dask loads all of a task's inputs before it starts, so
parts say which steps are fused into the task that needs them, and which are shared.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any

Part = Any


class Call:
    """`function(*arguments)`, evaluated inside each task that uses it. Arguments are parts."""

    def __init__(self, function: Callable[..., Any], *arguments: Part) -> None:
        self.function = function
        self.arguments = arguments


class Shared(Call):
    """A call that is a task of its own, evaluated once for all the tasks that use it."""


class Stream:
    """A sequence of the values of parts, each evaluated whenever it is reached."""

    def __init__(self, parts: Iterable[Part]) -> None:
        self.parts = list(parts)


class Tour(Stream):
    """A stream through all of some data, for many tasks to share.

    If no worker has room for all that it visits, tasks borrow each item from the one that has it.
    """


class Held:
    """A value that passes come back to: in this process, on a worker, or both."""

    def __init__(self, n_bytes: int, *, value: Any = None, future: Any = None) -> None:
        self.n_bytes, self.value, self.future = n_bytes, value, future

    @property
    def is_here(self) -> bool:
        return self.value is not None

    def is_on(self, client: Any) -> bool:
        future = self.future
        return future is not None and future.client is client and not future.cancelled()


class Mirrored:
    """A value of this process, and a function that gives the part for it on a cluster."""

    def __init__(self, here: Any, there: Callable[[], Part]) -> None:
        self.here, self.there = here, there


class Deferred(ABC):
    """An argument that stands for something large, which the task makes or finds for itself."""

    @abstractmethod
    def part(self) -> Part:
        """Return the part that the function receives in its place."""

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """The size of what it stands for."""

    @property
    def seconds_per_row(self) -> float:
        """A guess at the time that a function spends on it, for each row that it is given."""
        return 0.0


def as_part(argument: Any) -> Part:
    return argument.part() if isinstance(argument, Deferred) else argument


def inputs_of(part: Part) -> Iterator[Any]:
    """Yield what a part is made from on a cluster: values, `Held` ones and other tasks' results."""
    pending, seen = [part], {}
    while pending:
        if id(item := pending.pop()) in seen:
            continue
        seen[id(item)] = item  # kept alive, so that no other gets its id
        if isinstance(item, Mirrored):
            pending.append(item.there())
        elif isinstance(item, Call):
            pending += item.arguments
        elif isinstance(item, Stream):
            pending += item.parts
        elif type(item) is list:
            pending += item
        else:
            yield item
