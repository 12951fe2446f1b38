"""Other programs' formats that are HDF5 inside, and that only their own libraries can read."""

from pathlib import Path
from typing import Any

import h5py

from distml.data.hdf5.datasets import packing_of
from distml.data.hdf5.files import open_hdf5
from distml.data.paths import blamed_on

TITLES = {"anndata": "AnnData", "netcdf": "netCDF", "pandas": "pandas' HDF5"}
# Plain HDF5, some dataset of which has netCDF's attributes for packed or missing values.
PACKED = "packed"

_TO_ANNDATA = "read it with scanpy, and save it as .h5ad"
# By an attribute of any group or dataset.
_MARKS = {"pandas_type": "pandas", "_NCProperties": "netcdf", "_Netcdf4Dimid": "netcdf"}
_REFUSED = {
    "LOOM_SPEC_VERSION": f"it is a loom file; {_TO_ANNDATA}",
    "mudata-version": "it is a MuData file; save one of its modalities as .h5ad",
    "format-url": "it is a BIOM table; convert it to text with `biom convert`",
    "keras_version": "it is a Keras model, and data is needed here",
    "OCTAVE_NEW_FORMAT": "it is in Octave's own HDF5 layout; save it with -v7",
    "julia_type": "it is a Julia file; save it as .npz or Arrow",
}
# By the names in any group.
_REFUSED_GROUPS = {
    ("matrix", "row_attrs", "col_attrs"): _REFUSED["LOOM_SPEC_VERSION"],
    ("barcodes", "indptr"): f"it is a matrix from 10x Genomics; {_TO_ANNDATA}",
    ("assays", "cell.names"): "it is an h5Seurat file; convert it to .h5ad",
}


def format_inside(path: Path) -> str:
    """Return one of `TITLES`, `PACKED` or "hdf5". Raise for what we cannot read."""
    with open_hdf5(path) as file, blamed_on(path):
        is_early_anndata = path.suffix.lower() == ".h5ad" and "obs" in file
        if is_early_anndata or file.attrs.get("encoding-type") in ("anndata", b"anndata"):
            return "anndata"
        return _format_of_node(file) or file.visititems(_visited) or "hdf5"


def _visited(name: str, node: Any) -> str | None:
    return None if name.startswith("#") else _format_of_node(node)  # MATLAB's many cells


def _format_of_node(node: Any) -> str | None:
    marks = set(node.attrs)
    faults = [advice for mark, advice in _REFUSED.items() if mark in marks]
    if isinstance(node, h5py.Group):
        faults += [v for names, v in _REFUSED_GROUPS.items() if all(name in node for name in names)]
    if faults:
        raise ValueError(faults[0])
    known = [name for mark, name in _MARKS.items() if mark in marks]
    is_packed = isinstance(node, h5py.Dataset) and packing_of(node.attrs)
    return known[0] if known else PACKED if is_packed else None
