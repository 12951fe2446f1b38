"""The HDF5 that pandas' `to_hdf` writes, read by pandas."""

import pickle
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow as pa

from distml.core.extras import import_extra
from distml.core.names import listed
from distml.data.importers.pieces import Piece
from distml.data.importers.streams import BLOCK_BYTES
from distml.data.importers.typed import read_batches
from distml.data.layout import Layout
from distml.runtime.settings import fits

# pandas pickles a frame's text and its description. These are all that it needs for that.
_HARMLESS = re.compile(
    r"numpy(\._?core\.multiarray)? (_reconstruct|ndarray|dtype|scalar)"
    r"|datetime (date|datetime|time|timedelta|timezone)|decimal Decimal|pytz _(UTC|p)"
    r"|pandas\.(_libs\.tslibs|tseries)\.offsets [A-Z][A-Za-z]+|pandas\._libs\.missing NA"
    r"|copy_?reg _reconstructor|(builtins|__builtin__) object|tables\.(leaf|filters) Filters"
)
_refused: ContextVar[list[str] | None] = ContextVar("refused", default=None)


def read_pandas(path: Path, layout: Layout) -> Iterator[Piece]:
    """Yield the rows of one frame in pieces. `layout.features` is its key."""
    import_extra("tables", "pandas", "reading pandas' HDF5")
    pandas = import_extra("pandas", "pandas", "reading pandas' HDF5")
    with ExitStack() as closing:
        with _only_harmless_pickles():
            store = closing.enter_context(pandas.HDFStore(path, "r"))
            keys = [key.strip("/") for key in store if not re.search("/meta/.*/meta$", key)]
        wanted = (layout.features or "").strip("/")
        if wanted in keys:
            layout = replace(layout, features=None)
        elif len(keys) != 1:
            raise ValueError(f"give --features, from the frames {listed(keys)}")
        frames = _frames(store, wanted if wanted in keys else keys[0], path.stat().st_size)
        yield from read_batches(map(_batch, frames), layout)


def _frames(store: Any, key: str, n_bytes: int) -> Iterator[Any]:
    """Yield a frame whole if it is small, as pandas may unpickle all its text for each part."""
    with _only_harmless_pickles():
        frame = store.select(key, stop=None if fits(8 * n_bytes) else 1)
    if frame.ndim != 2:
        raise ValueError(f"{key!r} is a Series, and a frame is needed")
    if fits(8 * n_bytes):
        yield frame
        return
    step = max(1, 16 * BLOCK_BYTES // (8 * frame.shape[1]))
    for start in count(0, step):
        with _only_harmless_pickles():
            frame = store.select(key, start=start, stop=start + step)
        if frame.empty:
            return
        yield frame


def _batch(frame: Any) -> pa.RecordBatch:
    try:
        return pa.RecordBatch.from_pandas(frame.rename(columns=str))
    except pa.ArrowTypeError as error:
        raise ValueError(f"a column mixes types: {error.args[-1]}") from error


@contextmanager
def _only_harmless_pickles() -> Iterator[None]:
    """Keep a file from running code. PyTables hides the errors of some pickles, so keep a list."""
    _watch_pickles()
    refused: list[str] = []
    token = _refused.set(refused)
    try:
        yield
    finally:
        _refused.reset(token)
        if refused:
            raise ValueError(
                f"it has a pickle that calls {refused[0]}, which could run code; if you trust it, "
                "read it with pandas and save it as Parquet"
            )


@cache
def _watch_pickles() -> None:
    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        refused = _refused.get() if event == "pickle.find_class" else None
        if refused is not None and not _HARMLESS.fullmatch(" ".join(arguments)):
            refused.append(".".join(arguments))
            raise pickle.UnpicklingError(refused[-1])

    sys.addaudithook(audit)
