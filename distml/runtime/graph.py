"""The translation of parts into a Dask graph, and their evaluation inside its tasks."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
from dask.delayed import Delayed
from dask.sizeof import sizeof
from dask.task_spec import DataNode, Task, TaskRef

from distml.runtime.blas import single_blas_thread
from distml.runtime.borrowing import Loan
from distml.runtime.parts import Call, Held, Mirrored, Part, Shared, Stream, Tour, inputs_of
from distml.runtime.settings import current_settings, fits, task_settings

# A value this large travels to a worker once, not once with each task.
_LARGE_VALUE_BYTES = 2**18

# So does a stream this long, or graphs would grow with the square of the rows.
_LONG_STREAM_PARTS = 8


class _Input(NamedTuple):
    key: Any


class _SharedStream(NamedTuple):
    key: Any


class _Values(Sequence):
    def __init__(self, parts: list[Part], inputs: dict[Any, Any]) -> None:
        self._parts, self._inputs = parts, inputs

    def __len__(self) -> int:
        return len(self._parts)

    def __getitem__(self, index: Any) -> Any:
        return evaluate(self._parts[index], self._inputs)

    def __iter__(self) -> Iterator[Any]:
        return (evaluate(part, self._inputs) for part in self._parts)


def evaluate(part: Part, inputs: dict[Any, Any]) -> Any:
    """Return the value of a part, given the results of the tasks that it refers to."""
    if isinstance(part, Call):
        return part.function(*[evaluate(argument, inputs) for argument in part.arguments])
    if isinstance(part, Stream):
        return _Values(part.parts, inputs)
    if isinstance(part, _SharedStream):
        return evaluate(inputs[part.key], inputs)
    if type(part) is list:
        return [evaluate(item, inputs) for item in part]
    return aligned(inputs[part.key] if isinstance(part, _Input) else part)


def aligned(value: Any) -> Any:
    """Arrays come off the network unaligned, which changes the bits that BLAS returns."""
    if isinstance(value, np.ndarray):
        is_fine = value.flags.c_contiguous and value.flags.aligned
        return value if is_fine else np.require(value, requirements=["C", "A"])
    if type(value) is tuple or (hasattr(value, "_make") and isinstance(value, tuple)):
        return getattr(value, "_make", tuple)(map(aligned, value))
    return value


class _Recipe:
    """What a task does. Dask would search a tuple for keys and graphs of its own."""

    def __init__(self, part: Part, keys: list[Any], settings: dict[str, Any]) -> None:
        self._part, self._keys, self._settings = part, keys, settings

    def __call__(self, *results: Any) -> Any:
        token = task_settings.set(self._settings)
        try:
            with single_blas_thread():
                return evaluate(self._part, dict(zip(self._keys, results, strict=True)))
        finally:
            task_settings.reset(token)


def _function_names(part: Part) -> Iterator[str]:
    if isinstance(part, Call):
        yield getattr(part.function, "__name__", "call").strip("_<>")
        for item in part.arguments[:4]:
            yield from _function_names(item)
    elif isinstance(part, Stream) and part.parts:
        yield from _function_names(part.parts[0])


class Graph:
    """The Dask tasks for some parts. Keys are never reused, so no result can be stale.

    It is made for a `client`, or to run in this process alone, or else to run anywhere.
    `arrivals` are the held values that it brings to the cluster, by their keys.
    """

    def __init__(
        self,
        parts: Sequence[Part],
        *,
        client: Any = None,
        stays_here: bool = False,
        name: str = "",
        trailing_index: tuple[int, ...] = (),
    ) -> None:
        self.tasks: dict[Any, Any] = {}
        self.arrivals: dict[Any, Held] = {}
        self._client, self._stays_here = client, stays_here
        self._token, self._settings = uuid4().hex, current_settings()
        self._shared: dict[int, tuple[str, Any]] = {}
        self._merged: set[int] = set()
        self._streams: dict[int, tuple[Stream, Stream, dict[Any, TaskRef]]] = {}
        self._is_borrowing = False
        self.name = f"{name}-{self._token}" if name else self._name(parts[0])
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
        recipe = _Recipe(self._lower(part, references), list(references), self._settings)
        self.tasks[key] = Task(key, recipe, *references.values())

    def _lower(self, part: Part, references: dict[Any, TaskRef]) -> Part:
        """Replace whatever another task supplies by an `_Input`, and note it in `references`."""
        if type(part) is Call:
            return Call(part.function, *[self._lower(item, references) for item in part.arguments])
        if type(part) is list:
            return [self._lower(item, references) for item in part]
        if isinstance(part, Stream):
            return self._lower_stream(part, references)
        if isinstance(part, Mirrored):
            return self._lower(part.there() if self._client else part.here, references)
        if isinstance(part, Held):
            return self._lower_held(part, references)
        if isinstance(part, TaskRef):
            reference = part
        elif isinstance(part, Delayed):
            reference = self._merge(part)
        elif isinstance(part, Shared) or (not self._stays_here and _is_large(part)):
            reference = self._share(part)
        else:
            return part
        references[reference.key] = reference
        return _Input(reference.key)

    def _lower_held(self, held: Held, references: dict[Any, TaskRef]) -> Part:
        if held.is_here and not self._client:
            return self._lower(held.value, references)
        if held.is_here and not held.is_on(self._client):
            reference = self._share(held.value)
            self.arrivals[reference.key] = held
            return self._lower(reference, references)
        if self._is_borrowing:
            return Call(Loan.take, Loan(held.future))
        return self._lower(held.future, references)

    def _lower_stream(self, stream: Stream, references: dict[Any, TaskRef]) -> Part:
        is_repeat = id(stream) in self._streams
        if not is_repeat:
            needs: dict[Any, TaskRef] = {}
            was_borrowing = self._is_borrowing
            self._is_borrowing |= not self._stays_here and _outgrows_a_worker(stream)
            self._streams[id(stream)] = stream, Stream(self._lower(stream.parts, needs)), needs
            self._is_borrowing = was_borrowing
        _, lowered, needs = self._streams[id(stream)]
        references.update(needs)
        if not is_repeat or self._stays_here or len(stream.parts) < _LONG_STREAM_PARTS:
            return lowered
        reference = self._share(lowered)
        references[reference.key] = reference
        return _SharedStream(reference.key)

    def _merge(self, delayed: Delayed) -> TaskRef:
        if id(delayed.dask) not in self._merged:
            self._merged.add(id(delayed.dask))
            self.tasks.update(delayed.dask)
        return TaskRef(delayed.key)

    def _share(self, part: Part) -> TaskRef:
        if id(part) not in self._shared:
            key = f"{self._name(part)}-{len(self._shared)}"
            self._shared[id(part)] = key, part  # kept alive, so that no other gets its id
            if isinstance(part, Shared):
                self._add_task(key, part)
            else:
                self.tasks[key] = DataNode(key, part)
        return TaskRef(self._shared[id(part)][0])


def _is_large(value: Any) -> bool:
    return sizeof(value) > _LARGE_VALUE_BYTES


def _outgrows_a_worker(stream: Stream) -> bool:
    if not isinstance(stream, Tour):
        return False
    return not fits(sum(item.n_bytes for item in inputs_of(stream) if isinstance(item, Held)))
