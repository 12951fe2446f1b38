import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from distml.app.speech.phones import TO_48
from distml.app.speech.segments import Segment, phones_at, read_segments


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.phn", "0 160 sil\n160 480 ж\n"),
        ("a.PHN", "\ufeff0\t160\tsil\r\n\r\n  160  480  ж "),
        ("a.phn", "0 160 sil\r160 480 ж\r"),
        ("a.lab", "#\n0.01 125 sil\n0.03 125 ж\n"),
        ("a.LAB", "separator ;\nnfields 1\n# \n\t1e-2 26 sil ; stress 0 ;\n0.0300 26 ж\n"),
    ],
)
def test_spellings_of_the_same_labels(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert read_segments(tmp_path / name, 16000) == [(0, 160, "sil"), (160, 480, "ж")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.phn", b"", "holds no labels"),
        ("a.phn", b"0 160 aa\n\n160 320", "line 3: expected a start sample"),
        ("a.phn", b"0.0 0.01 aa", "line 1: expected a start sample"),
        ("a.phn", b"0 160 aa\n100 320 b", "line 2: time runs backwards"),
        ("a.phn", b"160 0 aa", "line 1: time runs backwards"),
        ("a.phn", b"0 160 aa\n160 320 xx", "line 2: unknown phone 'xx'"),
        ("a.phn", b"0 160 \xe6", "not UTF-8"),
        ("a.lab", b"0 100000 aa", "not a Festival label file"),
        ("a.lab", b"#\n", "holds no labels"),
        ("a.lab", b"#\n0,01 125 aa", "line 2: expected an end time"),
        ("a.lab", b"#\nnan 125 aa", "line 2: expected an end time"),
        ("a.lab", b"#\n1e308 125 aa", "line 2: expected an end time"),
        ("a.lab", b"#\n0.00 0.01 aa", "line 2: expected an end time"),
        ("a.lab", b"#\n0.2 125 aa\n0.1 125 b", "line 3: time runs backwards"),
    ],
)
def test_bad_labels_name_the_file_and_line(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        read_segments(tmp_path / name, 16000, TO_48)


@given(
    st.lists(
        st.tuples(st.integers(0, 3), st.integers(0, 5), st.sampled_from(["a", "bb", None])),
        min_size=1,
        max_size=8,
    )
)
def test_phones_at_samples_agree_with_a_loop(steps):
    segments, end = [], 0
    for gap, length, phone in steps:
        segments.append(Segment(end + gap, end + gap + length, phone))
        end += gap + length
    samples = np.arange(end + 3)
    expected = [(t, s.phone) for t in samples for s in segments if s.start <= t < s.end and s.phone]
    assert list(zip(*phones_at(segments, samples), strict=True)) == expected
