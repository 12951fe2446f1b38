"""HDF5 that we write, that other programs write, and that would be misread without a check."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import dask
import dask.array as da
import h5py
import hdf5plugin
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import distml
from distml import Dataset, read_hdf5, write_hdf5
from distml.data.hdf5 import rows as source
from distml.data.hdf5.write import write_blocks

X = np.random.default_rng(0).normal(size=(40, 6))
Y = np.arange(40) % 3


def written(path="data.h5", **datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)
    return path


def test_every_field_comes_back():
    vectors = {"y": Y, "groups": Y.astype(str), "lengths": np.array([15, 25]), "ids": np.arange(40)}
    write_hdf5(
        "data.h5", Dataset(da.from_array(X, 7), **vectors, feature_names=np.array([*"abcdeé"]))
    )
    data = read_hdf5("data.h5")
    assert isinstance(data.X, da.Array)
    assert_array_equal(data.X, X)
    assert "".join(data.feature_names) == "abcdeé"
    for name, values in vectors.items():
        assert_array_equal(getattr(data, name), values)


def test_later_pieces_may_have_longer_labels_and_finer_numbers():
    labels = ["a", "bb", "chèvre", "d"]
    rows = [np.uint8([[1]]), np.float32([[0.5]]), np.float64([[0.1]]), np.uint8([[2]])]
    write_blocks("data.h5", ({"X": x, "y": [y]} for x, y in zip(rows, labels, strict=True)))
    data = read_hdf5("data.h5")
    assert (data.X.compute().ravel().tolist(), data.y.tolist()) == ([1, 0.5, 0.1, 2], labels)


def test_pieces_may_cut_sequences():
    write_blocks("data.h5", [{"X": X[:9], "y": Y}, {"X": X[9:], "lengths": [20, 20]}])
    distml.import_data("data.h5", "copy.h5")
    data = read_hdf5("copy.h5")
    assert_array_equal(data.X, X)
    assert data.lengths.tolist() == [20, 20]


@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize(
    "labels",
    [
        np.array(["cat", "dog", "007"])[Y],
        np.array(["naïve", "猫", "🙂"], object)[Y],
        np.array([b"a", b"\xff", b"ccc"])[Y],
        Y - 5,
        Y[:, None].astype(">i2"),
        Y.astype(bool),
    ],
)
def test_labels_come_back_from_a_file_a_saved_model_and_predict(labels):
    write_hdf5("data.h5", Dataset(X, labels))
    data = read_hdf5("data.h5")
    distml.save(distml.KNeighborsClassifier(1).fit(data.X, data.y), "model.h5")
    assert distml.load("model.h5").predict(X).tolist() == labels.ravel().tolist()


def test_several_files_follow_one_another():
    written("part1.h5", X=X[:25], y=Y[:25])
    written("part2.h5", X=X[25:].astype("f4"), y=Y[25:])
    data = read_hdf5("part*.h5")
    assert_allclose(data.X, X, rtol=1e-6)
    assert_array_equal(data.y, Y)
    with pytest.raises(ValueError, match=r"6 columns, but .*narrow\.h5 has 5"):
        read_hdf5(["part1.h5", written("narrow.h5", X=X[:, :5], y=Y)])


def test_a_fault_in_the_last_chunk_is_named_before_training():
    data = read_hdf5(written(X=np.vstack([X[:-1], [0, 0, np.inf, 0, 0, 0]]), y=Y))
    with (
        dask.config.set({"distml.partition-rows": 8}),
        pytest.raises(ValueError, match="row 39, column 2"),
    ):
        distml.KNeighborsClassifier().fit(data.X, data.y)
    data = read_hdf5(written(X=X, y=[*Y[:-1], np.nan]))
    with pytest.raises(ValueError, match=r"missing label.*row 39"):
        distml.KNeighborsClassifier().fit(data.X, data.y)


def test_workers_read_a_relative_path_and_an_open_dataset(client):
    written(X=X)
    assert_allclose(distml.StandardScaler().fit(read_hdf5("data.h5").X).mean_, X.mean(0))
    with h5py.File("data.h5", "r+") as file:
        assert_allclose(distml.StandardScaler().fit(file["X"]).mean_, X.mean(0))


def test_a_worker_that_cannot_see_the_file_is_named(client):
    data = read_hdf5(written(X=X))
    Path("data.h5").unlink()
    with pytest.raises(OSError, match=r"worker tcp://.* cannot see the file .*data\.h5"):
        distml.StandardScaler().fit(data.X)


def test_a_rewritten_file_is_never_stale(client):
    old = read_hdf5(written(X=X))
    distml.StandardScaler().fit(old.X)
    write_hdf5("data.h5", Dataset(X + 1))
    assert_allclose(distml.StandardScaler().fit(read_hdf5("data.h5").X).mean_, X.mean(0) + 1)
    with pytest.raises(OSError, match="has changed"):
        distml.StandardScaler().fit(old.X)


def test_a_change_during_a_fit_is_an_error():
    data = read_hdf5(written(X=X, y=Y))
    model = distml.LMNN(callback=lambda *_: write_hdf5("data.h5", Dataset(X + 1, Y)))
    with pytest.raises(OSError, match="has changed"):
        model.fit(data.X, data.y)


def test_a_file_system_without_locks_is_read(monkeypatch):
    written(X=X)
    real = h5py.File

    def without_locks(path, mode, locking=None):
        if locking is not False:
            raise OSError(errno.ENOLCK, "unable to lock file")
        return real(path, mode, locking=False)

    monkeypatch.setattr(h5py, "File", without_locks)
    assert_array_equal(read_hdf5("data.h5").X, X)


def test_a_file_that_is_being_written_says_so():
    script = "import h5py; file = h5py.File('data.h5', 'r+'); print(flush=True); input()"
    written(X=X)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as writer:
        writer.stdout.readline()
        with pytest.raises(OSError, match="being written by another program"):
            read_hdf5("data.h5")
        writer.communicate(b"\n")


def test_a_virtual_dataset_needs_its_source():
    layout = h5py.VirtualLayout(X.shape, X.dtype)
    layout[:] = h5py.VirtualSource(written("source.h5", X=X), "X", X.shape)
    with h5py.File("data.h5", "w") as file:
        file.create_virtual_dataset("X", layout)
    assert_array_equal(read_hdf5("data.h5").X, X)
    Path("source.h5").unlink()
    with pytest.raises(OSError, match=r"lacks its source 'X' in .*source\.h5"):
        read_hdf5("data.h5")


def test_a_virtual_dataset_needs_all_that_it_maps():
    def virtual(*pairs):
        layout = h5py.VirtualLayout(X.shape, X.dtype)
        for rows, mapped in pairs:
            layout[rows] = mapped
        with h5py.File("data.h5", "w") as file:
            file.create_virtual_dataset("X", layout)
        return "data.h5"

    whole = h5py.VirtualSource(written("source.h5", X=X), "X", X.shape)
    halves = (np.s_[:20], whole[20:]), (np.s_[20:], whole[:20])
    assert_array_equal(read_hdf5(virtual(*halves)).X, np.roll(X, 20, 0))
    with pytest.raises(ValueError, match="has no source"):
        read_hdf5(virtual(halves[0], halves[0]))
    written("source.h5", X=X[:39])
    for pairs in (halves, [(np.s_[:], whole)]):
        with pytest.raises(ValueError, match=r"maps more than there is.*\(39, 6\)"):
            read_hdf5(virtual(*pairs))


def test_external_storage_that_is_cut_short_is_not_zeros():
    with h5py.File("data.h5", "w") as file:
        file.create_dataset("X", data=X, external=[("a", 8, 920), ("b", 0, h5py.h5f.UNLIMITED)])
    assert_array_equal(read_hdf5("data.h5").X, X)
    os.truncate("b", 999)
    with pytest.raises(ValueError, match=r"needs 1,000 bytes of its external file .*b, which has"):
        read_hdf5("data.h5")


def matlab_file(**variables):
    with h5py.File("data.mat", "w", userblock_size=512) as file:
        for name, (kind, values, *attributes) in variables.items():
            file[name] = values.T
            file[name].attrs.update(MATLAB_class=np.bytes_(kind), **dict.fromkeys(attributes, 1))
    return "data.mat"


@pytest.mark.parametrize(
    ("words", "shape"), [("abc", (40, 1)), ("abc", (1, 40)), (["ox", "chèvre", "-1"], (40, 6))]
)
def test_matlab_char_labels_are_as_typed(words, shape):
    labels = [words[y] for y in Y]
    text = "".join(label.ljust(len(words[1])) for label in labels)
    letters = np.frombuffer(text.encode("utf-16-le"), "<u2").reshape(shape)
    data = read_hdf5(matlab_file(fea=("double", X), labels=("char", letters)))
    assert (data.y.tolist(), data.X.shape) == (labels, X.shape)


def test_matlab_objects_and_complex_numbers_are_named():
    opaque = ("categorical", np.ones((6, 1), "u4"), "MATLAB_object_decode")
    with pytest.raises(ValueError, match="'labels' is a MATLAB object"):
        read_hdf5(matlab_file(X=("double", X), labels=opaque))
    with pytest.raises(ValueError, match="'z' is complex"):
        read_hdf5(matlab_file(z=("double", X.view([("real", "f8"), ("imag", "f8")]))))


@pytest.mark.parametrize(
    ("names", "title"),
    [
        (["matrix", "row_attrs/gene", "col_attrs/cell"], "loom"),
        (["matrix/barcodes", "matrix/indptr", "matrix/data"], "10x Genomics"),
        (["X/data", "X/indices", "X/indptr", "umap"], "sparse matrix"),
    ],
)
def test_layouts_of_other_programs_are_refused_by_name(read, names, title):
    with pytest.raises(ValueError, match=title):
        read(written(**dict.fromkeys(names, X)), needs_label=False)


@pytest.mark.parametrize(
    ("chunks", "message"), [((10, 6), "4 of 4 chunks"), (None, "never written")]
)
def test_data_that_was_never_written_is_not_zeros(chunks, message):
    with h5py.File("data.h5", "w") as file:
        file.create_dataset("X", X.shape, "f8", chunks=chunks)
    with pytest.raises(ValueError, match=message):
        read_hdf5("data.h5")


def test_gzip_chunked_by_column_is_decompressed_once_a_fit(monkeypatch):
    with h5py.File("data.h5", "w") as file:
        file.create_dataset("X", data=X, chunks=(40, 1), compression="gzip")
    spans, real = [], source.read_span
    monkeypatch.setattr(source, "read_span", lambda d, *span: spans.append(span) or real(d, *span))
    with dask.config.set({"distml.partition-rows": 10}):
        model = distml.LMNN().fit(read_hdf5("data.h5").X, Y)
        assert_array_equal(model.components_, distml.LMNN().fit(X, Y).components_)
    assert spans == [(0, 40)]


def test_workers_load_the_filters_of_hdf5plugin(client):
    with h5py.File("data.h5", "w") as file:
        file.create_dataset("X", data=X.astype(">f8"), **hdf5plugin.Zstd())
    assert_allclose(distml.StandardScaler().fit(read_hdf5("data.h5").X).mean_, X.mean(0))


def test_matlab_matrices_and_cell_arrays_read_as_matlab_shows_them():
    with h5py.File("data.mat", "w", userblock_size=512) as file:
        file["measurements"] = X.T
        for index, word in enumerate(["cat", "chèvre", "ox"]):
            file[f"#refs#/{index}"] = np.frombuffer(word.encode("utf-16-le"), "<u2")[:, None]
            file[f"#refs#/{index}"].attrs["MATLAB_class"] = np.bytes_("char")
        file.create_dataset(
            "labels", data=[[file[f"#refs#/{y}"].ref for y in Y]], dtype=h5py.ref_dtype
        )
        for name, kind in (("measurements", "double"), ("labels", "cell")):
            file[name].attrs["MATLAB_class"] = np.bytes_(kind)
    data = read_hdf5("data.mat")
    assert_array_equal(data.X, X)
    assert_array_equal(data.y, np.array(["cat", "chèvre", "ox"])[Y])


def test_candidates_are_listed_where_the_choice_is_not_obvious(read):
    written(a=X, b=X, first=Y, second=Y + 1)
    with pytest.raises(ValueError, match=r"--features, from a \(40, 6\), b \(40, 6\)"):
        read("data.h5")
    with pytest.raises(ValueError, match=r"--label, from .*first \(40,\), second \(40,\)"):
        read("data.h5", features="a")
    assert_array_equal(read("data.h5", features="a", label="second").y, Y + 1)


def test_what_cannot_be_read_is_harmless_beside_our_layout():
    with h5py.File(written(X=X, y=Y, other=Y), "r+") as file:
        file.update(dict.fromkeys(["graph/data", "graph/indices", "graph/indptr"], Y))
        file.attrs["scale_factor"] = file["other"].attrs["scale_factor"] = 2
    assert_array_equal(read_hdf5("data.h5").X, X)


@pytest.mark.parametrize("vector", [np.arange(40), Y / 2, np.arange(40).astype("S")])
def test_a_lone_vector_is_the_labels_only_if_it_looks_like_them(read, vector):
    assert_array_equal(read(written(X=X, gnd=Y)).y, Y)
    with pytest.raises(ValueError, match=r"give --label, from X \(40, 6\), other"):
        read(written(X=X, other=vector))


def test_files_of_other_programs(read, real_data):
    folder = real_data / "hdf5"
    for name, options, features, label in [
        ("usps.h5", {"features": "test"}, "test/data", "test/target"),
        ("caffe_gzip.h5", {}, "data", "label"),
        ("ann_layout.hdf5", {"features": "train", "needs_label": False}, "train", None),
        ("smpl_f64be.h5", {"needs_label": False}, "TestArray", None),
    ]:
        data = read(folder / name, **options)
        with h5py.File(folder / name) as file:
            assert_array_equal(data.X, file[features][()].reshape(len(data.X), -1))
            assert_array_equal(data.y, label and file[label][()].ravel())
    table = read(folder / "pytables_native.h5", label="TDCcount", drop=("name",))
    assert table.X[3].tolist() == [768, 6561, 3, 7, 3 * 2**34, 9]
    assert read(folder / "blosc_bigendian.h5", label="i1").X.T.tolist() == [[*range(10)]] * 3
    assert read(folder / "matlab_file.mat", needs_label=False).X.tolist() == [[1, 2, 3]]


def test_an_interrupt_leaves_the_old_file_and_nothing_else():
    def pieces():
        yield {"X": X + 1}
        raise KeyboardInterrupt

    written(X=X)
    with pytest.raises(KeyboardInterrupt):
        write_blocks("data.h5", pieces())
    assert_array_equal(read_hdf5("data.h5").X, X)
    assert [path.name for path in Path().iterdir()] == ["data.h5"]


def test_a_full_disk_leaves_the_old_file_and_gives_one_line():
    script = """
import resource, sys
from distml.app.cli.main import main
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
sys.exit(main(["import", "rows.npy", "-o", "data.h5", "--no-label"]))
"""
    written(X=X)
    np.save("rows.npy", np.ones((20_000, 50)))
    result = subprocess.run([sys.executable, "-Bc", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (
        2,
        "distml: error: cannot write data.h5: File too large\n",
    )
    assert_array_equal(read_hdf5("data.h5").X, X)
    assert sorted(path.name for path in Path().iterdir()) == ["data.h5", "rows.npy"]
