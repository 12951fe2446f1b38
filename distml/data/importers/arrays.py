"""Files of plain arrays: .npy, IDX, .fvecs, .npz and safetensors."""

import logging
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from distml.core.extras import import_extra
from distml.data.dataset import Dataset
from distml.data.importers.containers import Contents, choose, only, open_shards, read_shards
from distml.data.importers.npy import StoredArray, open_array
from distml.data.layout import Layout
from distml.data.members import Member
from distml.data.paths import blamed_on
from distml.data.sparse import checked_csr

logger = logging.getLogger(__name__)

_TENSOR_TYPES = {"BOOL": "?", "BF16": "f4", "F16": "f2", "F32": "f4", "F64": "f8"}
_TENSOR_TYPES |= {f"{kind}{8 * n}": f"{kind.lower()}{n}" for kind in "IU" for n in (1, 2, 4, 8)}


@contextmanager
def _load_array(path: Path, layout: Layout) -> Iterator[Contents]:
    with ExitStack() as closing:
        array = open_array(path, closing, is_vecs=layout.format == "vecs")
        # IDX files come in pairs, named as MNIST's are.
        twin = path.with_name(path.name.replace("images", "labels").replace("idx3", "idx1"))
        if twin != path and twin.is_file() and not (layout.label or array.dtype.names):
            logger.info("the labels are in %s", twin.name)
            yield choose({"X": array, "y": open_array(twin, closing)}, layout)
        else:
            yield only(array, layout)


@contextmanager
def _load_npz(path: Path, layout: Layout) -> Iterator[Contents]:
    with zipfile.ZipFile(path) as archive, ExitStack() as closing:
        if _is_sparse(archive) and not layout.features:
            yield only(checked_csr(scipy.sparse.load_npz(path)), layout)
            return
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        arrays = {name[:-4]: StoredArray(partial(archive.open, name), closing) for name in names}
        yield choose(arrays, layout)


def _is_sparse(archive: zipfile.ZipFile) -> bool:
    return {"format.npy", "shape.npy", "data.npy"} <= set(archive.namelist())


class _Tensor:
    def __init__(self, stored: Any, whole: Any) -> None:
        self._stored, self._whole = stored, whole
        self.shape = tuple(stored.get_shape())
        self.dtype = np.dtype(_TENSOR_TYPES[stored.get_dtype()])

    def __getitem__(self, rows: slice) -> np.ndarray:
        values = self._whole() if rows == slice(None) else self._stored[rows]
        return values.astype(self.dtype, copy=False)


@contextmanager
def _load_safetensors(path: Path, layout: Layout) -> Iterator[Contents]:
    safetensors = import_extra("safetensors", "safetensors", "reading safetensors")
    import_extra("ml_dtypes", "safetensors", "reading safetensors")  # gives NumPy bfloat16
    try:
        with safetensors.safe_open(path, "numpy") as file:
            arrays: dict[str, Any] = {}
            for name in file.keys():  # noqa: SIM118  (it is no mapping)
                if (kind := (stored := file.get_slice(name)).get_dtype()) in _TENSOR_TYPES:
                    arrays[name] = _Tensor(stored, partial(file.get_tensor, name))
                else:
                    fault = f"of the type {kind}; save it as 16 or 32 bits"
                    arrays[name] = Member(tuple(stored.get_shape()), np.dtype(float), fault)
            yield choose(arrays, layout)
    except safetensors.SafetensorError as error:
        raise ValueError(f"it is damaged: {error}") from error


def open_npz(paths: list[Path], layout: Layout) -> Dataset | None:
    """Hold what `scipy.sparse.save_npz` wrote in memory."""
    with blamed_on(paths[0]), zipfile.ZipFile(paths[0]) as archive:
        is_sparse = _is_sparse(archive)
    return open_shards(_load_npz, paths, layout) if is_sparse else None


read_array = partial(read_shards, _load_array, has_names=False)
read_npz = partial(read_shards, _load_npz)
read_safetensors = partial(read_shards, _load_safetensors)
