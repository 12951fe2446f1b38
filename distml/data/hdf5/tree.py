"""Nested values in an HDF5 file, without pickle: a JSON tree that refers to numeric datasets."""

import json
from collections.abc import Iterable
from typing import Any

import h5py
import numpy as np
from isal import isal_zlib
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from distml.catalog import ESTIMATORS, resolve
from distml.core.stored import restored, restored_from_format_1, stored_state
from distml.data.hdf5.files import sent_to_disk
from distml.data.hdf5.rows import dataset_rows
from distml.data.rows import Rows
from distml.runtime.settings import fits

# Text is padded to its longest entry, so a short file could ask for any amount of memory.
_MAX_TEXT_BYTES = 2**30


def write_tree(file: h5py.Group, value: Any) -> None:
    """Store plain values, containers, arrays, rows and our estimators."""
    tree = json.dumps(_encode(value, file.create_group("arrays")))
    file.create_dataset("tree", data=np.frombuffer(tree.encode(), np.uint8), fletcher32=True)


def read_tree(file: h5py.Group) -> Any:
    """Rebuild what `write_tree` stored. No code that the file chooses is run."""
    return _decode(json.loads(file["tree"][()].tobytes()), dict(file["arrays"]))


def _encode(value: Any, arrays: h5py.Group) -> Any:
    match value:
        case np.generic():
            return {"scalar": _encode(value.item(), arrays), "dtype": value.dtype.str}
        case None | bool() | int() | float() | str():
            return value
        case bytes():
            return {"bytes": value.hex()}
        case list():
            return [_encode(item, arrays) for item in value]
        case tuple():
            return {"tuple": _encode(list(value), arrays)}
        case dict():
            return {"dict": _encode([list(item) for item in value.items()], arrays)}
        case np.ndarray() if value.dtype.kind in "biuf" and value.size > 1:
            return _store("array", value, [value], arrays)
        case np.ndarray() if value.dtype.kind in "biufOSU":
            items = _encode(value.ravel().tolist(), arrays)
            return {"items": items, "dtype": value.dtype.str, "shape": value.shape}
        case Rows():
            return _store("rows", value, value.blocks(), arrays)
        case np.random.RandomState():
            return {"random_state": _encode(value.get_state(), arrays)}
        case BaseEstimator() if _estimator_class(type(value).__name__) is type(value):
            state = _encode(stored_state(value), arrays)
            return {"estimator": type(value).__name__, "stored": state}
    kind = f"{type(value).__module__}.{type(value).__name__}"
    raise ValueError(f"cannot save a {kind}: a model file holds distml's estimators and plain data")


def _store(kind: str, whole: Any, blocks: Iterable[np.ndarray], arrays: h5py.Group) -> Any:
    """Stream blocks into a new dataset. HDF5's own checksum would take longer than the writing."""
    name, row, checksum = str(len(arrays)), 0, 0
    file, dataset = arrays.file, arrays.create_dataset(name, whole.shape, whole.dtype)
    for block in blocks:
        block = np.ascontiguousarray(block, whole.dtype)
        checksum = isal_zlib.crc32(block.data, checksum)
        with sent_to_disk(file):
            dataset[row : row + len(block)] = block
        row += len(block)
    return {kind: name, "crc32": checksum}


def _checked(values: Any, node: dict[str, Any]) -> Any:
    """An entry without a CRC refers to a dataset that HDF5 checks, by Fletcher-32."""
    if "crc32" in node:
        checksum = 0
        for block in values.blocks() if isinstance(values, Rows) else [values]:
            checksum = isal_zlib.crc32(block.data, checksum)
        if checksum != node["crc32"]:
            raise ValueError(f"an array of shape {values.shape} fails its checksum")
    return values


def _decode(node: Any, arrays: dict[str, h5py.Dataset]) -> Any:
    """Each dataset is taken out of `arrays` when used, so that none can be multiplied."""
    match node:
        case None | bool() | int() | float() | str():
            return node
        case list():
            return [_decode(item, arrays) for item in node]
        case {"scalar": item, "dtype": dtype}:
            return _array([_decode(item, arrays)], dtype)[0]
        case {"bytes": digits}:
            return bytes.fromhex(digits)
        case {"tuple": items}:
            return tuple(_decode(items, arrays))
        case {"dict": items}:
            return dict(_decode(items, arrays))
        case {"array": name}:
            return _checked(arrays.pop(name)[...], node)
        case {"items": items, "dtype": dtype, "shape": shape}:
            return _array(_decode(items, arrays), dtype).reshape(shape)
        case {"rows": name}:
            dataset = arrays.pop(name)
            if fits(dataset.nbytes):
                return Rows.from_array(_checked(dataset[()], node))
            return _checked(dataset_rows(dataset), node)
        case {"random_state": state}:
            generator = np.random.RandomState()
            generator.set_state(_decode(state, arrays))
            return generator
        case {"estimator": name, "stored": state} if kind := _estimator_class(name):
            return restored(kind, _decode(state, arrays))
        case {"estimator": name, "state": state} if kind := _estimator_class(name):
            return restored_from_format_1(kind, _decode(state, arrays))
    raise ValueError(f"unknown entry {str(node)[:60]}")


def _array(items: list[Any], spelled_type: str) -> np.ndarray:
    dtype = np.dtype(str(spelled_type))
    if dtype.kind not in "biufOSU" or dtype.itemsize * len(items) > _MAX_TEXT_BYTES:
        raise ValueError(f"{len(items):,} values of type {dtype} are not allowed")
    return np.fromiter(items, dtype, len(items))


def _estimator_class(name: str) -> Any:
    if name == "Pipeline":
        return Pipeline
    return resolve(name) if name in ESTIMATORS else None
