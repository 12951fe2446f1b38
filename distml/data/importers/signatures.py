"""Tell a file's format by its content, or say what it is if it cannot be read."""

import re
import zipfile
from pathlib import Path

import h5py

from distml.core.options import check_choice
from distml.data.hdf5.families import format_inside
from distml.data.importers.npy import vecs_suffix
from distml.data.importers.streams import open_bytes
from distml.data.layout import FORMATS, Layout
from distml.data.locations import Location, file_system, is_url
from distml.data.paths import blamed_on

_SIGNATURES = {
    "parquet": rb"PAR1[\x15\x00]",
    "npy": rb"\x93NUMPY",
    "matlab": rb"(?s).{124}(\0\x01IM|\x01\0MI)",
    "netcdf": rb"CDF[\x01\x02\x05]",
    "safetensors": rb'(?s).{4}\0{4}\{\s*"',
    "idx": rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x08]",
    "images": rb"(?s)\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF.{4}WEBP|BM.{4}\0{4}"
    rb"|P[1-6]\s+(#[^\n]*\n\s*)*\d+\s+\d+\s",
    "libsvm": rb"(\xef\xbb\xbf)?(\s*(#.*|[-+.\d]+ *\r?)\n)*"  # comments, and rows of zeros
    rb"\s*\S+([ \t]+(qid|\d+):[-+.\w]+)+[ \t]*([#\r\n]|\Z)",
}
_UNREADABLE = {
    rb"\xd0\xcf\x11\xe0": "it is a spreadsheet; save it as CSV",
    rb"\x80[\x02-\x05]": "it is a pickle, which could run code; save it as .npz or Parquet",
    rb"(?s).{257}ustar": "it is a tar archive; unpack it",
    rb"\x89HDF": "it is compressed HDF5; unpack it",
}


def format_of(path: Location, layout: Layout) -> str:
    """Return the format that was asked for, or else the one that the content shows."""
    if not (is_url(path) or path.is_file() or path.is_dir()):
        raise OSError(f"{path} is not a regular file; save the data to one")
    if layout.format is not None:
        check_choice("format", layout.format, tuple(FORMATS))
        return layout.format
    with blamed_on(path):
        return _folder_format(path) if is_url(path) or path.is_dir() else _file_format(path)


def _folder_format(folder: Location) -> str:
    system, root = file_system(folder)
    if any(system.exists(f"{root}/{name}") for name in ("zarr.json", ".zgroup", ".zarray")):
        return "zarr"
    if is_url(folder):
        raise ValueError("it is a URL; copy it to this machine")
    return "images"


def _file_format(path: Path) -> str:
    if h5py.is_hdf5(path) or path.suffix.lower() in (".h5", ".hdf5", ".h5ad"):
        return format_inside(path)
    if vecs_suffix(path):
        return "vecs"
    with open_bytes(path) as file:
        start = file.read(4096)
    if path.suffix.lower() == ".mat" and b"\0" in start[:4]:  # version 4 has no signature
        return "matlab"
    if start.startswith(b"PK\x03\x04"):
        return _zip_format(path)
    for signature, advice in _UNREADABLE.items():
        if re.match(signature, start):
            raise ValueError(advice)
    start = start if len(start) < 4096 else start.rstrip(b"0123456789+-.:eE")
    return next((name for name, pattern in _SIGNATURES.items() if re.match(pattern, start)), "csv")


def _zip_format(path: Path) -> str:
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    if "xl/workbook.xml" in names or "content.xml" in names:
        raise ValueError("it is a spreadsheet; save it as CSV")
    if any(name.endswith(("zarr.json", ".zarray")) for name in names):
        raise ValueError("it is Zarr in a zip; unpack it")
    return "npz" if all(name.endswith(".npy") for name in names) else "images"
