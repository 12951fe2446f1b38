"""Descriptions of work, and their translation into a Dask graph.

A *part* is anything that stands for a value: the value itself, a `Call`, a `Stream`, a Dask
`Delayed` or future, or a list of parts. Dask loads all of a task's inputs before it starts,
so parts say which steps are fused into the task that needs them, and which are shared.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
from dask.delayed import Delayed
from dask.sizeof import sizeof
from dask.task_spec import DataNode, Task, TaskRef

from distml.runtime.blas import single_blas_thread
from distml.runtime.settings import current_settings, task_settings

Part = Any

# A value this large travels to a worker once, not once with each task.
_LARGE_VALUE_BYTES = 2**18

# So does a stream this long, or graphs would grow with the square of the rows.
_LONG_STREAM_PARTS = 8


class Call:
    """`function(*arguments)`, evaluated inside each task that uses it. Arguments are parts."""

    def __init__(self, function: Callable[..., Any], *arguments: Part) -> None:
        self.function = function
        self.arguments = arguments


class Shared(Call):
    """A call that is a task of its own, evaluated once for all the tasks that use it."""


class Stream:
    """An iterable over the values of parts, each evaluated whenever it is reached.

    It goes round from the part at `first`. Streams over the same list share one description.
    """

    def __init__(self, parts: Iterable[Part], first: int = 0) -> None:
        self.parts, self.first = parts if type(parts) is list else list(parts), first


class _Input(NamedTuple):
    key: Any


class _SharedStream(NamedTuple):
    key: Any
    first: int


class _Values:
    def __init__(self, parts: list[Part], inputs: dict[Any, Any]) -> None:
        self._parts, self._inputs = parts, inputs

    def __iter__(self) -> Iterator[Any]:
        return (evaluate(part, self._inputs) for part in self._parts)


def evaluate(part: Part, inputs: dict[Any, Any]) -> Any:
    """Return the value of a part, given the results of the tasks that it refers to."""
    if isinstance(part, Call):
        return part.function(*(evaluate(argument, inputs) for argument in part.arguments))
    if isinstance(part, Stream):
        return _Values(part.parts[part.first :] + part.parts[: part.first], inputs)
    if isinstance(part, _SharedStream):
        return evaluate(Stream(inputs[part.key].parts, part.first), inputs)
    if type(part) is list:
        return [evaluate(item, inputs) for item in part]
    return aligned(inputs[part.key] if isinstance(part, _Input) else part)


def aligned(value: Any) -> Any:
    """Arrays come off the network unaligned, which changes the bits that BLAS returns."""
    if isinstance(value, np.ndarray):
        return np.require(value, requirements=["C", "A"])
    if type(value) is tuple or (hasattr(value, "_make") and isinstance(value, tuple)):
        return getattr(value, "_make", tuple)(map(aligned, value))
    return value


def _run(recipe: tuple[Part, list[Any], dict[str, Any]], *results: Any) -> Any:
    part, keys, settings = recipe
    token = task_settings.set(settings)
    try:
        with single_blas_thread():
            return evaluate(part, dict(zip(keys, results, strict=True)))
    finally:
        task_settings.reset(token)


def _function_names(part: Part) -> Iterator[str]:
    if isinstance(part, Call):
        yield getattr(part.function, "__name__", "call").strip("_<>")
        inner = part.arguments
    else:
        inner = tuple(
            part.parts if isinstance(part, Stream) else part if type(part) is list else ()
        )
    for item in inner[:4]:
        yield from _function_names(item)


class Graph:
    """The Dask tasks for some parts. Keys are never reused, so no result can be stale."""

    def __init__(self, parts: Sequence[Part], trailing_index: tuple[int, ...] = ()) -> None:
        self.tasks: dict[Any, Any] = {}
        self.values: dict[str, Any] = {}
        self._token = uuid4().hex
        self._settings = current_settings()
        self._shared: dict[int, str] = {}
        self._merged: set[int] = set()
        self._streams: dict[int, tuple[Stream, dict[Any, TaskRef]]] = {}
        self.name = self._name(parts[0])
        self.keys: list[Any] = [(self.name, index, *trailing_index) for index in range(len(parts))]
        for key, part in zip(self.keys, parts, strict=True):
            self._add_task(key, part)

    def _name(self, part: Part) -> str:
        """Dask places tasks by the past durations of their name, so it must tell jobs apart."""
        return f"{'_'.join(islice(_function_names(part), 3)) or 'value'}-{self._token}"

    def _add_task(self, key: Any, part: Part) -> None:
        references: dict[Any, TaskRef] = {}
        if isinstance(part, Shared):
            part = Call(part.function, *part.arguments)
        recipe = (self._lower(part, references), list(references), self._settings)
        self.tasks[key] = Task(key, _run, recipe, *references.values())

    def _lower(self, part: Part, references: dict[Any, TaskRef]) -> Part:
        """Replace whatever another task supplies by an `_Input`, and note it in `references`."""
        if type(part) is Call:
            return Call(part.function, *self._lower(list(part.arguments), references))
        if isinstance(part, Stream):
            return self._lower_stream(part, references)
        if type(part) is list:
            return [self._lower(item, references) for item in part]
        if isinstance(part, TaskRef):
            reference = part
        elif isinstance(part, Delayed):
            reference = self._merge(part)
        elif isinstance(part, Shared) or sizeof(part) > _LARGE_VALUE_BYTES:
            reference = self._share(part)
        else:
            return part
        references[reference.key] = reference
        return _Input(reference.key)

    def _lower_stream(self, stream: Stream, references: dict[Any, TaskRef]) -> Part:
        is_repeat = id(stream.parts) in self._streams
        if not is_repeat:
            needs: dict[Any, TaskRef] = {}
            self._streams[id(stream.parts)] = Stream(self._lower(stream.parts, needs)), needs
        lowered, needs = self._streams[id(stream.parts)]
        references.update(needs)
        if not is_repeat or len(stream.parts) < _LONG_STREAM_PARTS:
            return Stream(lowered.parts, stream.first)
        reference = self._share(lowered)
        references[reference.key] = reference
        return _SharedStream(reference.key, stream.first)

    def _merge(self, delayed: Delayed) -> TaskRef:
        if id(delayed.dask) not in self._merged:
            self._merged.add(id(delayed.dask))
            self.tasks.update(delayed.dask)
        return TaskRef(delayed.key)

    def _share(self, part: Part) -> TaskRef:
        if id(part) not in self._shared:
            key = self._shared[id(part)] = f"{self._name(part)}-{len(self._shared)}"
            if isinstance(part, Shared):
                self._add_task(key, part)
            else:
                self.tasks[key], self.values[key] = DataNode(key, part), part
        return TaskRef(self._shared[id(part)])
