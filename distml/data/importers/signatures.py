"""Tell a file's format by its content, or say what it is if it cannot be read."""

import glob
import os
import re
import zipfile
from pathlib import Path

import h5py

from distml.core.names import listed
from distml.core.options import check_choice
from distml.data.hdf5.families import PACKED, format_inside
from distml.data.importers.npy import vecs_suffix
from distml.data.importers.streams import UTF16_MARKS, open_bytes
from distml.data.layout import FORMATS, Layout
from distml.data.locations import Location, file_system, is_folder, is_url, table_files
from distml.data.paths import blamed_on

_SIGNATURES = {
    "parquet": rb"PAR1[\x15\x00]",
    "arrow": rb"ARROW1|(?s:\xff{4}.{3}\0.\0{3})",
    "arff": rb"(?i)(\xef\xbb\xbf)?(\s|%[^\r\n]*+)*+@relation\s",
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
_AS_TABLE = "save it as CSV or Parquet"
_PICKLE = "a pickle, which could run code; save it as .npz or Parquet"
_UNREADABLE = {
    rb"\xd0\xcf\x11\xe0": "a spreadsheet; save it as CSV",
    rb"\x80[\x02-\x05]": _PICKLE,
    rb".{257}ustar": "a tar archive; unpack it",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7-Zip or RAR archive; unpack it",
    rb"\x28\xb5\x2f\xfd|\x04\x22\x4d\x18|\x1f\x9d": "packed by zstd, lz4 or compress; unpack it",
    rb"\x89HDF": "compressed HDF5; unpack it",
    rb"\x0e\x03\x13\x01": "HDF4; convert it with h4toh5",
    rb"RD[ABX][23]\n|X\n\0\0\0": f"R's own format; {_AS_TABLE}",
    rb"<stata_dta>|[\x69-\x73][\x01\x02]\x01\0": f"a Stata file; {_AS_TABLE}",
    rb"\$FL[23]": f"an SPSS file; {_AS_TABLE}",
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*": f"a SAS file; {_AS_TABLE}",
    rb"SQLite format 3\0|.{8}DUCK[\0-\x7f]\0": f"a database; export a table, and {_AS_TABLE}",
    rb"ORC[\0-\x08\x0b-\x1f]|ORC.{0,99}\0|Obj\x01": "ORC or Avro; save it as Parquet",
    rb"Octave-1-[LB]|# Created by Octave": "Octave's own format; save it with -v7",
    rb"FEA1": "Feather of version 1; save it again with a current library",
    rb"%PDF-": "a PDF document",
    rb"RIFF.{4}WAVE|fLaC\0|OggS\0|ID3[\x02-\x04]|NIST_1A": "audio; see `import --format speech`",
    rb"(\xef\xbb\xbf)?\s*(\{\s*\"[^\"]*\"\s*:|\[\s*[{\[])": f"JSON; {_AS_TABLE}",
    rb"(\xef\xbb\xbf)?\s*<(\?xml|(?i:!doctype|html|table[ >]))": f"XML or a web page; {_AS_TABLE}",
    rb"%%MatrixMarket": "a Matrix Market file; save it with scipy.sparse.save_npz",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the file with `git lfs pull`",
}
_VERSIONED = {
    "_delta_log": "a Delta",
    ".hoodie": "a Hudi",
    "metadata/*.metadata.json": "an Iceberg",
}
_CONTROL = re.compile(rb"[\x02-\x08\x0e-\x19]")  # the others may be delimiters or line ends
_IMAGE = re.compile(r"(?i)\.(png|jpe?g|p[bgpn]m|bmp|gif|tiff?|webp)$")


def format_of(path: Location, layout: Layout) -> str:
    """Return the format that was asked for, or else the one that the content shows."""
    if not (is_url(path) or path.is_file() or path.is_dir()):
        raise OSError(f"{path} is not a regular file; save the data to one")
    if layout.format is not None:
        check_choice("format", layout.format, tuple(FORMATS))
        return layout.format
    with blamed_on(path):
        is_file = not (is_url(path) or path.is_dir())
        return _file_format(path, layout.encoding) if is_file else _folder_format(path)


def _folder_format(folder: Location) -> str:
    if is_url(folder) and folder.endswith(".parquet") and not is_folder(folder):
        return "parquet"  # there may be thousands, and each request is slow
    system, root = file_system(folder)
    if any(system.exists(f"{root}/{name}") for name in ("zarr.json", ".zgroup", ".zarray")):
        return "zarr"
    for mark, kind in _VERSIONED.items():
        if system.glob(f"{glob.escape(root)}/{mark}"):
            raise ValueError(f"it is {kind} table, which keeps deleted rows; save it as Parquet")
    if not is_url(folder) and _has_images(folder):
        return "images"
    if not is_url(folder):  # the first parts may be empty
        return _file_format(max(table_files(folder)[:100], key=lambda part: part.stat().st_size))
    first = table_files(folder)[0] if is_folder(folder) else folder
    if system.cat_file(file_system(first)[1], start=0, end=4) != b"PAR1":
        raise ValueError("only Parquet and Zarr are read at a URL; copy it to this machine")
    return "parquet"


def _has_images(folder: Path) -> bool:
    """Stop at the first file that tells, as there may be millions."""
    for _, _, names in os.walk(folder, followlinks=True):
        if any(name.endswith(".parquet") for name in names):
            return False
        if any(map(_IMAGE.search, names)):
            return True
    return False


def _file_format(path: Path, encoding: str = "utf-8") -> str:
    if h5py.is_hdf5(path) or path.suffix.lower() in (".h5", ".hdf5", ".h5ad"):
        return "netcdf" if (inside := format_inside(path)) == PACKED else inside
    if vecs_suffix(path):
        return "vecs"
    with open_bytes(path) as file:
        start = file.read(4096)
    if path.suffix.lower() == ".mat" and b"\0" in start[:4]:  # version 4 has no signature
        return "matlab"
    if start.startswith(b"PK\x03\x04"):
        return _zip_format(path)
    _refuse_if_unreadable(path, start)
    if path.name.lower().removesuffix(".gz").endswith(".arff"):  # its comments may be very long
        return "arff"
    start = start if len(start) < 4096 else start.rstrip(b"0123456789+-.:eE")
    for name, signature in _SIGNATURES.items():
        if re.match(signature, start):
            return name
    is_wide_text = encoding != "utf-8" or start.startswith(UTF16_MARKS)
    if not is_wide_text and len(_CONTROL.findall(start)) > 2 + len(start) / 100:
        raise ValueError("it is binary, and of no format that distml knows")
    return "csv"


def _refuse_if_unreadable(path: Path, start: bytes) -> None:
    for signature, kind in _UNREADABLE.items():
        if re.match(signature, start, re.DOTALL):
            raise ValueError(f"it is {kind}")
    if path.suffix.lower() in (".pkl", ".pickle", ".joblib"):
        raise ValueError(f"it is {_PICKLE}")
    if path.suffix.lower() == ".parquet" and not start:
        raise ValueError("it is empty, so its writer did not finish")


def _zip_format(path: Path) -> str:
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    if "xl/workbook.xml" in names or "content.xml" in names:
        raise ValueError("it is a spreadsheet; save it as CSV")
    if any(name.endswith(("zarr.json", ".zarray")) for name in names):
        raise ValueError("it is Zarr in a zip; unpack it")
    if any(name.endswith("/data.pkl") for name in names):
        raise ValueError("it is PyTorch's pickle, which could run code; save it as safetensors")
    if not any(map(_IMAGE.search, names)) and not all(name.endswith(".npy") for name in names):
        raise ValueError(f"it is a zip archive of {listed(names, 3)}; unpack it")
    return "npz" if all(name.endswith(".npy") for name in names) else "images"
