"""Arrays as other programs save them, each written by that program's own library."""

import gzip
import os
import pickle
import shutil
from pathlib import Path

import anndata
import dask
import h5py
import ml_dtypes
import netCDF4
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import scipy.io
import scipy.sparse
import xarray
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file

import distml
from distml.app.cli.main import main
from distml.data.layout import Expected

pytestmark = pytest.mark.filterwarnings(
    "ignore:::(anndata|zarr|xarray|tables)", "ignore:(?s).*pickle"
)

X = np.random.default_rng(0).integers(4, size=(12, 5)) * np.arange(1.0, 6)
Y = np.repeat([3, 5, 7], 4)
WORDS = np.repeat(["ox", "chèvre", "b cell"], 4)
NAMES = [f"r{row}" for row in range(12)]
TABLE = pd.DataFrame(X, columns=list("abcde")).assign(label=WORDS)


def cells(matrix=None):
    kinds = pd.Categorical(WORDS, pd.Index(sorted(set(WORDS.tolist())), object))
    obs = pd.DataFrame({"cell_type": kinds, "batch": Y}, pd.Index(NAMES, object))
    return anndata.AnnData(
        scipy.sparse.csr_matrix(X) if matrix is None else matrix,
        obs,
        pd.DataFrame(index=pd.Index(list("abcde"), object)),
        obsm={"X_umap": X[:, :2] + 0.5},
    )


def labelled(values=X, labels=WORDS):
    coordinates = {"y": np.arange(12) / 2, "band": list("abcde")}
    return xarray.Dataset({"v": (("y", "band"), values), "kind": ("y", labels)}, coordinates)


def vecs(rows):
    return b"".join(np.int32(len(row)).tobytes() + row.tobytes() for row in rows)


def zarr_group(path, **options):
    group = zarr.open_group(path, mode="w", **options)
    group.create_array("X", data=X, chunks=(5, 2))
    group.create_array("y", shape=12, dtype=str)[:] = WORDS


def with_labels(write):
    def write_both(path):
        write(path)
        Path("labels.txt").write_text("\n".join(WORDS), "utf-8")

    return write_both


KIND, CELL_TYPE, FILE = {"label": "kind"}, {"label": "cell_type"}, {"label": "labels.txt"}
CASES = {
    "char.mat": (lambda p: scipy.io.savemat(p, {"fea": X, "gnd": WORDS}, do_compression=True), {}),
    "cell.mat": (lambda p: scipy.io.savemat(p, {"s": {"X": X, "y": WORDS.astype(object)}}), {}),
    "sparse.mat": (lambda p: scipy.io.savemat(p, {"X": scipy.sparse.csc_array(X), "y": WORDS}), {}),
    "4.mat": (with_labels(lambda p: scipy.io.savemat(p, {"X": X}, format="4")), FILE),
    "4.nc": (lambda p: labelled().to_netcdf(p, engine="netcdf4"), KIND),
    "3.nc": (lambda p: labelled().to_netcdf(p, format="NETCDF3_CLASSIC"), KIND),
    "3.nc.gz": (lambda p: p.write_bytes(gzip.compress(labelled().to_netcdf(engine="scipy"))), KIND),
    "turned.nc": (lambda p: labelled().transpose().to_netcdf(p), KIND),
    "xarray.zarr": (lambda p: labelled().transpose().to_zarr(p), KIND),
    "2.zarr": (lambda p: zarr_group(p, zarr_format=2), {}),
    "3.zarr": (zarr_group, {}),
    "one.zarr": (with_labels(lambda p: zarr.save_array(p, X)), FILE),
    "csr.h5ad": (lambda p: cells().write_h5ad(p), CELL_TYPE),
    "csc.h5ad": (lambda p: cells(scipy.sparse.csc_matrix(X)).write_h5ad(p), CELL_TYPE),
    "dense.h5ad": (lambda p: cells(X).write_h5ad(p), CELL_TYPE),
    "cells.zarr": (lambda p: cells().write_zarr(p), CELL_TYPE),
    "fixed.h5": (lambda p: TABLE.astype({"label": object}).to_hdf(p, key="df"), {}),
    "table.h5": (
        lambda p: TABLE.astype({"label": "category"}).to_hdf(p, key="a/b", format="table"),
        {},
    ),
    "x.fvecs": (with_labels(lambda p: p.write_bytes(vecs(X.astype("<f4")))), FILE),
    "x.bvecs.gz": (with_labels(lambda p: p.write_bytes(gzip.compress(vecs(X.astype("u1"))))), FILE),
    "sparse.npz": (
        with_labels(lambda p: scipy.sparse.save_npz(p, scipy.sparse.coo_array(X))),
        FILE,
    ),
    "x.safetensors": (
        with_labels(lambda p: safetensors.numpy.save_file({"e": X.astype(ml_dtypes.bfloat16)}, p)),
        FILE,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_each_format_gives_the_rows_opened_or_imported(name, read):
    write, options = CASES[name]
    write(Path(name))
    distml.import_data(name, "copy.h5", **options)
    with dask.config.set({"distml.memory-budget": "1kB", "distml.partition-rows": 5}):
        large = read(name, **options)
    for data in (read(name, **options), read("copy.h5"), large):
        assert_array_equal(data.X, X)
        assert data.y.tolist() == WORDS.tolist()


@pytest.mark.parametrize("name", [name for name in CASES if not name.endswith("zarr")])
def test_a_cut_file_is_an_error_that_names_it(name, read):
    write, options = CASES[name]
    write(Path(name))
    os.truncate(name, Path(name).stat().st_size - 30)
    with pytest.raises((ValueError, OSError), match=name):
        read(name, **options)


@pytest.mark.parametrize("method", ["to_netcdf", "to_zarr"])
def test_packed_values_are_physical_and_gaps_are_gaps(method, read):
    physical = np.where(np.eye(12, 5), np.nan, X + 45.7)
    packing = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 40, "_FillValue": -32767}
    getattr(labelled(physical), method)("packed", encoding={"v": packing})
    data = read("packed", **KIND)
    assert_allclose(data.X, physical)
    assert data.schema.has_gaps
    assert (data.ids[1], data.feature_names.tolist()) == (0.5, list("abcde"))


def test_netcdf_marks_more_than_fill_values_but_a_white_pixel_is_no_gap(read):
    with netCDF4.Dataset("data.nc", "w") as file:
        file.createDimension("row", 2), file.createDimension("column", 2)
        for name, kind in (("unwritten", "i2"), ("ranged", "i2"), ("pixels", "u1")):
            file.createVariable(name, kind, ("row", "column"))[0] = [1, 255]
        file["ranged"][1], file["ranged"].valid_max = [3, 4], np.int16(100)
        file.createVariable("label", "i4", "row")[0] = 1
    values = {
        name: read("data.nc", features=name, needs_label=False)
        for name in ("unwritten", "ranged", "pixels")
    }
    assert_array_equal(values["unwritten"].X, [[1, 255], [np.nan, np.nan]])
    assert_array_equal(values["ranged"].X, [[1, np.nan], [3, 4]])
    assert_array_equal(values["pixels"].X[0], [1, 255])
    with pytest.raises(ValueError, match=r"missing value.* row 1"):
        read("data.nc", features="pixels")


def test_packed_hdf5_is_never_taken_as_stored(read):
    with h5py.File("data.h5", "w") as file:
        file["X"], file["y"] = X.astype("i2"), Y
        file["X"].attrs["scale_factor"] = 0.5
        with pytest.raises(ValueError, match="scale_factor"):
            distml.PCA().fit(file["X"])
    assert_array_equal(read("data.h5").X, X / 2)
    with pytest.raises(ValueError, match=r"scale_factor.*`distml\.read_data`"):
        distml.read_hdf5("data.h5")


def test_anndata_has_names_other_matrices_and_no_guessed_label(read):
    cells().write_h5ad("cells.h5ad")
    data = read("cells.h5ad", **CELL_TYPE, groups="batch", drop=("b",))
    assert (data.ids.tolist(), data.feature_names.tolist()) == (NAMES, list("acde"))
    assert_array_equal(data.groups, Y)
    assert_array_equal(read("cells.h5ad", **CELL_TYPE, features="X_umap").X, X[:, :2] + 0.5)
    later = read("cells.h5ad", expected=Expected(2, ("e", "a"), data.label_name))
    assert (later.X.tolist(), later.y.tolist()) == (X[:, [4, 0]].tolist(), WORDS.tolist())
    with pytest.raises(ValueError, match=r"is AnnData; open it with `distml\.read_data`"):
        distml.read_hdf5("cells.h5ad")
    with pytest.raises(ValueError, match="give --label, from the columns of obs: 'cell_type', 'b"):
        read("cells.h5ad")


@pytest.mark.parametrize("name", ["cells.h5ad", "data.npz", "data.h5"])
def test_a_model_remembers_its_arrays(name):
    counted = cells(-X)
    counted.layers["counts"] = X
    counted.write_h5ad("cells.h5ad")
    np.savez("data.npz", counts=X, cell_type=WORDS, batch=Y)
    with h5py.File("data.h5", "w") as file:
        file.update(counts=X, cell_type=WORDS.astype(object), batch=Y)
    options = ["--features", "counts", "--label", "cell_type", "--id", "batch", "-k", "1"]
    assert main(["train", "knn", name, *options, "-o", "model.h5"]) == 0
    assert main(["evaluate", "model.h5", name]) == 0
    assert main(["predict", "model.h5", name, "-o", "out.csv"]) == 0
    assert pd.read_csv("out.csv").T.to_numpy().tolist() == [Y.tolist(), WORDS.tolist()]


def test_the_index_of_a_pandas_frame_is_no_feature(read):
    TABLE.set_axis(pd.Index(np.arange(12) * 2, name="plot")).to_hdf("data.h5", key="one")
    TABLE[:3].to_hdf("data.h5", key="other")
    data = read("data.h5", features="one")
    assert (data.feature_names.tolist(), data.ids[1]) == (list("abcde"), 2)
    with pytest.raises(ValueError, match="give --features, from the frames 'one', 'other'"):
        read("data.h5")


def test_no_file_runs_code(read):
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    TABLE.assign(note=Trap()).to_hdf("column.h5", key="df")
    TABLE.to_hdf("attribute.h5", key="df")
    with h5py.File("attribute.h5", "r+") as file:
        file.attrs["TITLE"] = np.bytes_(pickle.dumps(Trap(), 0))
    zarr.create_array("x.zarr", data=X, zarr_format=2, compressors={"id": "pickle"})
    Path("x.zarr/0.0").write_bytes(pickle.dumps(Trap()))
    for name in ("column.h5", "attribute.h5", "x.zarr"):
        with pytest.raises(ValueError, match="pickle"):
            read(name, needs_label=False)
    assert not Path("ran").exists()
    assert pickle.loads(pickle.dumps(Path("a"))) == Path("a")


def test_workers_read_zarr_in_place_and_never_take_lost_chunks_for_zeros(client):
    zarr_group("data.zarr")
    data = distml.read_data(Path("data.zarr").resolve().as_uri())
    assert_allclose(distml.StandardScaler().fit(data.X).mean_, X.mean(0))
    zarr.open("data.zarr")["X"][0] = 9
    with pytest.raises(OSError, match="has changed"):
        distml.StandardScaler().fit(data.X)
    shutil.rmtree("data.zarr")
    with pytest.raises(OSError, match=r"worker tcp://.* cannot see Zarr"):
        data.X.compute()


def test_zarr_is_read_at_a_url(s3_url):
    zarr_group(url := f"{s3_url}/data.zarr")
    data = distml.read_data(url)
    assert_array_equal(distml.KNeighborsClassifier(1).fit(data.X, data.y).predict(X), WORDS)
    zarr.open(url)["X"][0] = 9
    with pytest.raises(OSError, match="has changed"):
        distml.StandardScaler().fit(data.X)


@pytest.mark.parametrize("method", ["to_netcdf", "to_zarr"])
@pytest.mark.parametrize("is_table", [False, True])
def test_train_fills_the_gaps_and_remembers_the_label(method, is_table, capsys, read):
    values = np.where(np.eye(12, 5), np.nan, Y[:, None] + X / 1000)
    data = labelled(values).assign(other=("y", Y))
    if is_table:
        data = data["v"].to_dataset("band").assign(kind=data["kind"])
    for name in set(data) - {"kind", "other"}:
        data[name].encoding["_FillValue"] = -999
    getattr(data, method)("data")
    assert main(["train", "knn", "data", "--label", "kind", "-k", "1", "-o", "model.h5"]) == 0
    assert main(["evaluate", "model.h5", "data"]) == 0
    assert "error 0.00% (0 of 12 rows" in capsys.readouterr().out
    assert_allclose(read("data", **KIND).X, values)
    assert distml.load("model.h5").feature_names_in_.tolist() == list("abcde")


def test_float16_stays_float16_on_disk():
    np.savez("data.npz", X=X.astype("f2"), y=Y)
    safetensors.numpy.save_file({"X": X.astype("f2"), "y": Y}, "data.safetensors")
    for name in ("data.npz", "data.safetensors"):
        distml.import_data(name, "data.h5")
        assert distml.read_hdf5("data.h5").X.dtype == np.float16


@pytest.fixture
def shards():
    for number in range(12):
        np.save(f"x_{number}.npy", X[number : number + 1].repeat(2, 0))
        np.save(f"y_{number:02}.npy", [number, number])


def test_shards_of_labels_go_with_shards_of_rows(shards, read):
    data = read("x_*.npy", label="y_*.npy")
    assert (data.X[::2].tolist(), data.y[::2].tolist()) == (X.tolist(), list(range(12)))
    with pytest.raises(ValueError, match="2 entries, for the 24 rows of the 12 files"):
        read("x_*.npy", label="y_00.npy")
    with pytest.raises(ValueError, match=r"y_01\.npy does not go with .*x_2\.npy"):
        read("x_2.npy", "x_3.npy", label="y_0[12].npy")
    as_a_shell_lists = sorted(range(12), key=str)
    data = read(*(f"x_{number}.npy" for number in as_a_shell_lists), label="y_*.npy")
    assert data.y[::2].tolist() == as_a_shell_lists
    with pytest.raises(ValueError, match="12 files of rows, but 10 to go with them"):
        read("x_*.npy", label="y_0*.npy")


@pytest.mark.parametrize(
    ("name", "write", "labels"),
    [
        ("y.txt", lambda p, y: p.write_text("\r\n".join(y) + "\r\n\r\n", "utf-16"), WORDS),
        ("y.txt", lambda p, y: p.write_text("\n".join(y)), np.repeat(["007", "NA", "a, b"], 4)),
        ("y.txt", lambda p, y: np.savetxt(p, y, header="digit"), Y),
        ("y.csv", lambda p, y: pd.Series(y, name="species").to_csv(p), WORDS),
        ("y.csv", lambda p, y: pd.Series(y).to_csv(p, index=False), np.repeat([*"abc"], 4)),
        ("y.csv.gz", lambda p, y: pd.DataFrame({"id": 1, "class": y}).to_csv(p, sep=";"), Y),
    ],
)
def test_a_text_file_of_labels_serves_all_shards(shards, read, name, write, labels):
    write(Path(name), labels.repeat(2))
    assert read("x_*.npy", label=name).y[::2].tolist() == labels.tolist()


def test_text_that_is_not_just_labels_is_refused(shards, read):
    np.savetxt("y.txt", [9, *Y.repeat(2)], "%d")
    with pytest.raises(ValueError, match="25 entries, for the 24 rows"):
        read("x_*.npy", label="y.txt")
    Path("y.txt").write_text("".join(f"{row}.jpg {row % 3}\n" for row in range(24)))
    with pytest.raises(ValueError, match="have a name and a label"):
        read("x_*.npy", label="y.txt")


def test_libsvm_shards_have_all_the_columns_of_any(read):
    Path("1.svm").write_text("1 1:5\n")
    Path("2.svm").write_text("2 0:1 3:7\n")
    distml.import_data("*.svm", "copy.h5")
    for data in (read("*.svm"), read("copy.h5")):
        assert data.X.tolist() == [[0, 5, 0, 0], [1, 0, 0, 7]]


@pytest.mark.parametrize("names", [None, tuple("abcde"), tuple("01234"), tuple("12345")])
@pytest.mark.parametrize("zero_based", [True, False])
@pytest.mark.parametrize("empty", [[], [0], [4]])
def test_libsvm_columns_are_never_shifted_against_a_model(read, names, zero_based, empty):
    rows = X * ~np.isin(np.arange(5), empty)
    dump_svmlight_file(rows, Y, "test.svm", zero_based=zero_based)
    is_indexed, fits_both = names and names[0].isdecimal(), empty == [0 if zero_based else 4]
    counts_alike = is_indexed and (names[0] == "0") == zero_based
    if counts_alike or not (is_indexed or fits_both):
        assert_array_equal(read("test.svm", expected=Expected(5, names)).X, rows)
    elif not (is_indexed and fits_both):  # that file is also a right one for the model
        with pytest.raises(ValueError, match=r"count.* from 0.*:0"):
            read("test.svm", expected=Expected(5, names))
