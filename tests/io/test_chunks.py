"""Our own reading of chunks gives what h5py wrote, and leaves the unusual to HDF5."""

import zlib
from pathlib import Path

import dask
import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from distml import PCA, read_hdf5
from distml.data.hdf5 import chunks
from distml.data.hdf5.rows import dataset_rows
from distml.runtime.compute import compute

X = np.random.default_rng(0).integers(100, size=(3000, 6)).astype("f8")
GZIP = {"compression": "gzip"}


def write(data=X, file_options=None, **options):
    with h5py.File("data.h5", "w", **(file_options or {})) as file:
        file.create_dataset("X", data=data, **options)
        return chunks.locate(file["X"])


@settings(max_examples=150)
@given(st.data())
def test_any_span_of_any_chunking(data):
    shape = data.draw(st.lists(st.integers(1, 9), min_size=2, max_size=4))
    dtype = data.draw(st.sampled_from(["u1", ">i2", "f2", "<f4", ">f8", "i8"]))
    values = np.random.default_rng(0).integers(200, size=shape).astype(dtype)
    options = data.draw(st.sampled_from([{}, GZIP, GZIP | {"shuffle": True}, None]))
    if options is not None:
        sizes = tuple(data.draw(st.integers(1, size + 2)) for size in shape)
        limits = tuple(data.draw(st.sampled_from([None, size + 2])) for size in shape)
        options = options | {"chunks": sizes, "maxshape": limits}
    start = data.draw(st.integers(0, shape[0] - 1))
    stop = data.draw(st.integers(start + 1, shape[0]))
    partition = {"distml.partition-rows": data.draw(st.integers(1, 9))}
    write(values, {"libver": data.draw(st.sampled_from(["earliest", "latest"]))}, **options or {})
    with pytest.MonkeyPatch.context() as patch, dask.config.set(partition):
        patch.setattr(chunks, "_SMALLEST_CHUNK_BYTES", 0)
        with h5py.File("data.h5") as file:
            [block] = compute([dataset_rows(file["X"]).span(start, stop)])
    assert_array_equal(block, values[start:stop].reshape(stop - start, -1))


@pytest.mark.parametrize(
    "options", [{}, {"chunks": (700, 4)}, GZIP | {"chunks": (700, 6), "shuffle": True}]
)
def test_the_usual_kinds_need_no_h5py_once_open(monkeypatch, options):
    write(**options)
    data = read_hdf5("data.h5")
    monkeypatch.delattr(h5py, "File")
    assert_array_equal(data.X, X)


@pytest.mark.parametrize(
    "options",
    [
        {"file_options": {"userblock_size": 512}, "chunks": (700, 6)},
        {"chunks": (700, 6), "fletcher32": True},
        {"chunks": (700, 6), "compression": "lzf"},
        {"chunks": (700, 6), "scaleoffset": 2},
        {"file_options": {"libver": "latest"}, "chunks": (700, 2), "maxshape": (3000, None)},
        {"external": "raw.bin"},
        {"data": X > 50},
    ],
)
def test_other_kinds_are_left_to_hdf5(options):
    assert write(**options) is None
    assert_array_equal(read_hdf5("data.h5").X, options.get("data", X))


def test_an_hdf5_that_cannot_list_chunks_reads_them_itself():
    class WithoutChunkIter(h5py.h5d.DatasetID):
        chunk_iter = property()

    write(chunks=(700, 6), **GZIP)
    with h5py.File("data.h5") as file:
        h5py.h5i.inc_ref(real := file["X"].id)
        assert_array_equal(dataset_rows(h5py.Dataset(WithoutChunkIter(real.id))).to_numpy(), X)


def test_integers_that_fill_only_some_of_their_bits():
    kind = h5py.h5t.STD_I16LE.copy()
    kind.set_precision(12)
    kind.set_offset(4)
    with h5py.File("data.h5", "w") as file:
        h5py.h5d.create(file.id, b"X", kind, h5py.h5s.create_simple(X.shape))
        file["X"][...] = X
    assert_array_equal(read_hdf5("data.h5").X, X)


def test_a_chunk_that_skipped_a_filter():
    write(chunks=(1000, 6), shuffle=True, **GZIP)
    with h5py.File("data.h5", "r+") as file:
        file["X"].id.write_direct_chunk((1000, 0), zlib.compress(X[1000:2000]), filter_mask=1)
    assert_array_equal(read_hdf5("data.h5").X, X)


def test_a_damaged_chunk_is_an_error():
    offset, size = write(chunks=(1000, 6), **GZIP).places[1, 0]
    content = bytearray(Path("data.h5").read_bytes())
    content[offset + size // 2] ^= 1
    Path("data.h5").write_bytes(content)
    with pytest.raises(OSError, match=r"dataset 'X' of .*data\.h5 is damaged"):
        read_hdf5("data.h5").X.compute()


def test_a_chunk_of_the_wrong_size_is_an_error():
    write(chunks=(1000, 6), **GZIP)
    with h5py.File("data.h5", "r+") as file:
        file["X"].id.write_direct_chunk((0, 0), zlib.compress(X[:10]))
    with pytest.raises(OSError, match="inflates to 480 bytes, not 48,000"):
        read_hdf5("data.h5").X.compute()


def test_the_bits_do_not_depend_on_the_chunks():
    noise = np.random.default_rng(0).normal(size=X.shape)
    write(noise, chunks=(330, 4), **GZIP)
    with dask.config.set({"distml.partition-rows": 800}):
        lazy = read_hdf5("data.h5").X
        assert_array_equal(PCA().fit_transform(lazy), PCA().fit_transform(noise))
