"""Exact large-margin metric learning on Dask, from HDF5 larger than memory."""

from typing import Any

from distml.catalog import PUBLIC, resolve

__version__ = "0.2.0"
__all__ = list(PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in PUBLIC:
        raise AttributeError(f"module 'distml' has no attribute {name!r}")
    return resolve(name)


def __dir__() -> list[str]:
    return __all__
