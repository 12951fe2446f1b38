"""How a data file is to be read, where the file itself does not say."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import NamedTuple

from distml.data.schema import Schema


class Format(NamedTuple):
    """A format's functions, as "module:name" in `importers`, and the options that they follow.

    `reader(path, layout)` yields pieces. With `reads_shards` it gets a list of paths instead.
    `opener(paths, layout)` returns a `Dataset` that is read in place, or None if it cannot be.
    """

    reader: str
    options: tuple[str, ...]
    opener: str | None = None
    reads_shards: bool = False


_COLUMNS = ("features", "label", "groups", "id", "sequences", "drop")
_TABLE = (*_COLUMNS, "categories", "missing", "date_format")
_DIALECT = ("delimiter", "decimal", "skip_rows", "header", "encoding")

FORMATS = {
    "hdf5": Format("hdf5:read_in_pieces", _COLUMNS, opener="hdf5:open_in_place"),
    "csv": Format("text.reader:read_csv", (*_TABLE, *_DIALECT), reads_shards=True),
    "parquet": Format("parquet:read_parquet", _TABLE, "parquet:open_in_place", reads_shards=True),
    "arrow": Format("typed:read_arrow", _TABLE),
    "arff": Format("arff:read_arff", (*_TABLE, "encoding")),
    "npy": Format("arrays:read_array", _COLUMNS[1:], reads_shards=True),
    "npz": Format("arrays:read_npz", _COLUMNS, "arrays:open_npz", reads_shards=True),
    "idx": Format("arrays:read_array", _COLUMNS[1:], reads_shards=True),
    "vecs": Format("arrays:read_array", _COLUMNS[1:], reads_shards=True),
    "safetensors": Format("arrays:read_safetensors", _COLUMNS, reads_shards=True),
    "matlab": Format("matlab:read_matlab", _COLUMNS, "matlab:open_matlab", reads_shards=True),
    "netcdf": Format("netcdf:read_netcdf", _COLUMNS, reads_shards=True),
    "zarr": Format("zarr:read_zarr", _COLUMNS, "zarr:open_zarr", reads_shards=True),
    "anndata": Format("anndata:read_anndata", _COLUMNS, "anndata:open_anndata", reads_shards=True),
    "pandas": Format("pandas_hdf:read_pandas", _TABLE),
    "libsvm": Format(
        "libsvm:read_libsvm", ("drop", "encoding"), "libsvm:open_libsvm", reads_shards=True
    ),
    "images": Format("images:read_images", ("features", "resize", "gray")),
}
CORPORA = ("timit", "speech")


@dataclass(frozen=True)
class Expected:
    """The columns that a model was trained on, or else those of the files before this one.

    A model takes gaps only if its `schema` has any. With `knows_counters`, none of its features
    only numbers the rows.
    """

    n_features: int
    feature_names: tuple[str, ...] | None = None
    label: str | None = None
    drop: tuple[str, ...] = ()
    schema: Schema = field(default_factory=Schema)
    classes: tuple[str, ...] = ()
    is_model: bool = True
    matrix: str | None = None  # of AnnData, if it was not X
    knows_counters: bool = True


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Options of reading. Each is a flag of the same name, and None means "work it out".

    Attributes
    ----------
    format : str
        One of `FORMATS`. By default the file's first bytes and its name tell.
    features : str
        The dataset of rows, or the group that holds it, in a file of arrays. In a table, the
        columns to use, with commas between them.
    label, groups, id : str
        The column or dataset of labels, of groups and of the rows' names. A column is a name, or
        a number from 1. For arrays, each may also be a file or a pattern of files.
    sequences : str
        A column of a table. A new sequence starts wherever its value changes.
    drop : tuple of str
        Columns to leave out.
    categories, missing : tuple of str
        Columns to read as categories whatever they hold, and further words that mark a gap.
    date_format : str
        Of dates that are text, as `strptime` takes it.
    delimiter, decimal, skip_rows, header, encoding
        The dialect of a text table.
    resize, gray
        The size of images, such as "32x32", and whether to leave out their colour.
    needs_label : bool
        Whether rows without labels are an error, so that a likely column is taken for them.
    may_have_label : bool
        Whether, if none is needed, a column that is plainly of labels is still set aside.
    expected : Expected
        What a model needs of the columns.
    """

    format: str | None = None
    features: str | None = None
    label: str | None = None
    groups: str | None = None
    id: str | None = None
    sequences: str | None = None
    drop: tuple[str, ...] = ()
    categories: Sequence[str] = ()
    missing: Sequence[str] = ()
    date_format: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    skip_rows: int | None = None
    header: bool | None = None
    encoding: str = "utf-8"
    resize: str | None = None
    gray: bool = False
    needs_label: bool = True
    may_have_label: bool = False
    expected: Expected | None = None

    def __post_init__(self) -> None:
        for name in ("drop", "categories", "missing"):  # in Python, one word needs no list
            given = getattr(self, name) or ()
            words = [given] if isinstance(given, str | int | float) else given
            object.__setattr__(self, name, tuple(map(str, words)))
        for name in ("features", "label", "groups", "id", "sequences"):  # nor a number its quotes
            if isinstance(given := getattr(self, name), Integral) and not isinstance(given, bool):
                object.__setattr__(self, name, str(given))
        if isinstance(self.resize, tuple | list):
            object.__setattr__(self, "resize", "x".join(map(str, self.resize)))

    @property
    def gap_words(self) -> tuple[str, ...]:
        """Return the marks of a gap that were named, now or in training."""
        before = self.expected.schema.missing if self.expected else ()
        return tuple(dict.fromkeys([*before, *self.missing]))
