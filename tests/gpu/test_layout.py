"""Views are compared with NumPy's, on layouts that describe NumPy's own memory."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from cuda.gpu._memory.layout import described

seeded = settings(max_examples=300, derandomize=True, deadline=None, database=None)


def layout_of(array):
    return described(array.ctypes.data, array.shape, array.strides, array.dtype)


@st.composite
def views(draw):
    shape = draw(arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=6))
    base = np.arange(np.prod(shape, dtype=int), dtype="i4").reshape(shape)
    view = base[(..., *(slice(None, None, draw(st.sampled_from([1, 1, 1, 2, -1]))) for _ in shape))]
    return view.transpose(draw(st.permutations(range(len(shape)))))


def assert_same(layout, view):
    assert (layout.shape, layout.dtype) == (view.shape, view.dtype)
    assert (layout.is_c_contiguous, layout.is_f_contiguous) == (view.flags.c_contiguous, view.flags.f_contiguous)
    if view.size:
        assert layout.address == view.ctypes.data
        assert (layout.address + layout.low, layout.address + layout.high) == np.lib.array_utils.byte_bounds(view)
        assert all(n == 1 or a == b for n, a, b in zip(view.shape, layout.strides, view.strides, strict=True))


@seeded
@given(views(), st.data())
def test_indexing(view, data):
    key = data.draw(arrays.basic_indices(view.shape, allow_newaxis=True))
    items = key if isinstance(key, tuple) else (key,)
    assert_same(layout_of(view).select(key), view[items if ... in items else (*items, ...)])


@seeded
@given(views(), st.sampled_from("CF"), st.data())
def test_reshape_gives_a_view_exactly_when_numpy_does(view, order, data):
    shape, left = [], view.size
    for _ in range(data.draw(st.integers(0, 3))):
        shape.append(data.draw(st.sampled_from([n for n in range(1, left + 1) if left % n == 0] or [2])))
        left //= shape[-1]
    expected = view.reshape([*shape, -1], order=order)
    if view.size and not np.shares_memory(expected, view):
        with pytest.raises(ValueError, match="Reshape a copy"):
            layout_of(view).reshape([*shape, -1], order)
    else:
        assert_same(layout_of(view).reshape([*shape, -1], order), expected)


@seeded
@given(views(), st.sampled_from(["u1", "f4", "i8"]))
def test_reinterpreting(view, dtype):
    try:
        expected = view.view(dtype)
    except ValueError:
        with pytest.raises(ValueError, match=r"contiguous last axis|whole number"):
            layout_of(view).reinterpret(np.dtype(dtype))
    else:
        assert_same(layout_of(view).reinterpret(np.dtype(dtype)), expected)


def test_fields():
    records = np.zeros(3, np.dtype([("tag", "u1"), ("matrix", "f8", (2, 3))], align=True))
    assert_same(layout_of(records).select("matrix"), records["matrix"])


@pytest.mark.parametrize(
    ("key", "error"),
    [(3, IndexError), (-4, IndexError), ((0, 0), IndexError), ([0], TypeError), (True, TypeError), ("x", KeyError)],
)
def test_bad_index(key, error):
    with pytest.raises(error):
        layout_of(np.zeros(3)).select(key)
