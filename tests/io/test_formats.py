"""Every format gives the same rows, and a damaged file of any format gives a message."""

import gzip
import shutil
import struct
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.datasets import dump_svmlight_file

import distml
from distml.data.importers import containers
from distml.data.layout import Expected

X = np.random.default_rng(0).integers(1, 255, (12, 6)).astype(np.uint8)
Y = np.repeat([3, 5, 7], 4)
TABLE = pd.DataFrame(X, columns=list("abcdef")).assign(label=Y)


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def write_images(folder="images", extension="png"):
    for index, (row, label) in enumerate(zip(X, Y, strict=True)):
        Path(folder, str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(row.reshape(2, 3)).save(f"{folder}/{label}/{index:02}.{extension}")


@pytest.fixture
def files():
    TABLE.to_csv("t.csv.gz", index=False)
    TABLE.to_parquet("t.parquet")
    TABLE.to_feather("t.arrow")
    with pa.ipc.new_stream("stream.arrow", (table := pa.table(TABLE)).schema) as stream:
        stream.write(table)
    TABLE.astype({"label": "category"}).set_axis([9, *range(11)]).to_parquet("index.parquet")
    pd.DataFrame({"embedding": list(X), "label": Y}).to_parquet("lists.parquet")
    np.save("x.npy", X.reshape(12, 2, 3))
    np.save("y.npy", Y[:, None])
    np.save("fortran.npy", np.asfortranarray(TABLE.to_numpy(">f8")))
    np.save("records.npy", TABLE.to_records(index=False))
    np.savez_compressed("t.npz", X=X, y=Y)
    np.savez("keras.npz", x_train=X, y_train=Y, x_test=X[:5], y_test=Y[:5])
    Path("t-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(X.reshape(12, 2, 3))))
    Path("t-labels-idx1-ubyte.gz").write_bytes(gzip.compress(idx(Y.astype(np.uint8))))
    dump_svmlight_file(X.astype(float), Y, "zero.svm", comment="a comment")
    dump_svmlight_file(X.astype(float), Y, "one.txt", zero_based=False)
    with h5py.File("records.h5", "w") as file:
        file["table"] = TABLE.to_records(index=False)
    write_images()
    shutil.make_archive("images", "zip", ".", "images")


CASES = {
    "t.csv.gz": {},
    "t.parquet": {},
    "t.arrow": {},
    "stream.arrow": {},
    "index.parquet": {},
    "lists.parquet": {},
    "x.npy": {"label": "y.npy"},
    "fortran.npy": {"label": "7"},
    "records.npy": {},
    "t.npz": {},
    "keras.npz": {"features": "x_train"},
    "t-images-idx3-ubyte.gz": {},
    "zero.svm": {},
    "one.txt": {},
    "records.h5": {},
    "images": {},
    "images.zip": {},
}


@pytest.mark.parametrize("name", CASES)
def test_each_format_imports_the_same_rows(files, monkeypatch, name):
    monkeypatch.setattr(containers, "BLOCK_BYTES", 30)
    assert distml.import_data(name, "out.h5", **CASES[name]) == X.shape
    with h5py.File("out.h5") as file:
        assert_array_equal(file["X"], X)
        assert_array_equal(file["y"], Y)
        assert file["X"].chunks


@pytest.mark.parametrize(
    "name", [name for name in CASES if name not in ("images", "zero.svm", "one.txt")]
)
def test_a_cut_file_is_named_and_the_old_output_is_kept(files, name):
    Path("out.h5").write_text("old")
    content = Path(name).read_bytes()
    for size in (5, len(content) // 2, len(content) - 30):
        Path(name).write_bytes(content[:size])
        with pytest.raises((ValueError, OSError), match=name):
            distml.import_data(name, "out.h5", **CASES[name])
    assert Path("out.h5").read_text() == "old"


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("x.npy", {}, "give --label"),
        ("x.npy", {"label": "x.npy"}, "must be one column"),
        ("y.npy", {"format": "parquet"}, "y.npy.*[Pp]arquet"),
        ("keras.npz", {}, r"--features, from x_train \(12, 6\), y_train"),
        ("keras.npz", {"features": "x_test", "label": "y_train"}, "y has 12 entries"),
        ("t.parquet", {"label": "kind"}, "no column 'kind'; the columns are 'a', 'b'"),
        ("images", {"resize": "big"}, "--resize must be like"),
    ],
)
def test_wrong_options_are_explained(files, read, name, options, message):
    with pytest.raises(ValueError, match=message):
        read(name, **options)


@pytest.mark.parametrize("name", ["t.parquet", "records.npy", "t.npz", "records.h5", "one.txt"])
def test_a_changed_byte_is_never_a_traceback(files, name):
    content, messages = Path(name).read_bytes(), []
    for place in range(0, 200, 8):
        Path(name).write_bytes(content[:place] + b"(" + content[place + 1 :])
        try:
            distml.import_data(name, "out.h5")
        except (ValueError, OSError) as error:
            messages.append(str(error))
    assert messages
    assert all(name in message for message in messages)


def test_a_models_labels_are_not_taken_for_other_rows(read):
    np.savez("t.npz", x_train=X, y_train=Y, x_test=X, y_test=Y[::-1])
    with pytest.raises(ValueError, match="give --label"):
        read("t.npz", features="x_test", expected=Expected(6, None, "y_train"))


def test_columns_of_a_matrix_are_dropped_by_number(files, read):
    assert_array_equal(read("t.npz", drop=("1", "6")).X, X[:, 1:5])


def test_pickles_are_never_loaded(read):
    np.savez("t.npz", X=X, y=Y.astype(object))
    TABLE.to_pickle("t.pkl")
    for name in ("t.npz", "t.pkl"):
        with pytest.raises(ValueError, match="pickle"):
            read(name)


def test_libsvm_columns_line_up_with_the_model_when_some_are_all_zero(read):
    Path("test.svm").write_text("+1 1:5\n-1\n")
    data = read("test.svm", expected=Expected(3, ("0", "1", "2")))
    assert (data.X.tolist(), data.y.tolist()) == ([[0, 5, 0], [0, 0, 0]], [1, -1])
    Path("test.svm").write_text("1 1:5\n2 1:x\n")
    with pytest.raises(ValueError, match="line 2"):
        read("test.svm")


def test_declared_sizes_past_the_limits_are_refused_unread(read):
    Path("wide.idx").write_bytes(struct.pack(">HBB3I", 0, 8, 3, 1, 2**16, 2**16))
    Path("wide.svm").write_text("1 1:1 2000000000:1\n")
    with h5py.File("tall.h5", "w") as file:
        file.create_dataset("X", (2**40, 4), "f4", chunks=(1024, 4))
    for name in ("wide.idx", "wide.svm", "tall.h5"):
        with pytest.raises(ValueError, match="and the limit is"):
            read(name)


def test_images_keep_their_names_and_other_files_are_reported(read, caplog):
    write_images(extension="pgm")
    Path("images/3/notes.txt").touch()
    Path("images/3/._00.pgm").touch()
    assert read("images").ids[:2].tolist() == ["3/00.pgm", "3/01.pgm"]
    assert "'3/notes.txt'" in caplog.text


def test_odd_images_are_named_with_the_option_that_helps(read):
    write_images()
    Image.new("RGB", (9, 9), (80, 80, 80)).save("images/7/odd.png")
    with pytest.raises(ValueError, match=r"7/odd\.png is 9x9.*--resize 3x2"):
        read("images")
    with pytest.raises(ValueError, match=r"7/odd\.png.*--gray"):
        read("images", resize="3x2")
    assert_array_equal(read("images", resize="3x2", gray=True).X, [*X, [80] * 6])
    Path("images/7/odd.png").write_text("no image")
    with pytest.raises(ValueError, match=r"7/odd\.png is damaged"):
        read("images")


@pytest.mark.parametrize(("mode", "ink"), [("RGBA", 0), ("LA", 0), ("P", 0), ("RGBA", 255)])
def test_a_drawing_on_nothing_is_the_drawing(read, mode, ink):
    alpha = np.uint8([[255, 0, 255], [0, 0, 255]])
    image = Image.fromarray(np.dstack([np.full((2, 3, 3), ink, np.uint8), alpha]))
    image.convert(mode).save("drawing.png")
    pixels = read("drawing.png", gray=True, needs_label=False).X
    assert_array_equal(pixels[0], np.where(alpha, ink, 255 - ink).ravel())


@pytest.mark.parametrize("extension", ["tif", "gif"])
def test_each_page_is_a_row(read, extension):
    Path("images/7").mkdir(parents=True)
    first, *others = (Image.fromarray(row.reshape(2, 3)) for row in X)
    first.save(f"images/7/a.{extension}", save_all=True, append_images=others)
    data = read("images", gray=True)
    assert_array_equal(data.X, X)
    assert (data.y.tolist(), data.ids[1]) == ([7] * 12, f"7/a.{extension}[2]")


def test_train_and_test_folders_are_not_merged(read):
    write_images("all/train")
    write_images("all/test")
    with pytest.raises(ValueError, match="'test', 'train'; choose one with --features"):
        read("all")
    assert_array_equal(read("all", features="train").X, X)


def test_a_missing_extra_names_its_install_command(read, monkeypatch):
    write_images()
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    with pytest.raises(ImportError, match=r"pip install '\.\[images\]'"):
        read("images")


def test_real_digits_and_faces(read, real_data):
    digits = read(real_data / "mnist/t10k-images-idx3-ubyte.gz")
    assert (digits.X.shape, digits.y[:5].tolist()) == ((10_000, 784), [7, 2, 1, 0, 4])
    faces = read(real_data / "orl/att_faces.zip")
    assert (faces.X.shape, len(set(faces.y))) == ((400, 92 * 112), 40)
