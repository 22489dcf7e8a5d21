import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from factorcheck.core.vectors import (
    add_scaled,
    dot,
    load,
    padded,
    padded_width,
    positive_part,
    shape_tag,
    store,
)


@numba.njit
def every_operation(left, right, scales, tag):
    sums, positive, dots = np.empty_like(left), np.empty_like(left), np.empty(len(left), left.dtype)
    for row in range(len(left)):
        one, other = load(left, row, tag), load(right, row, tag)
        store(sums, row, add_scaled(one, scales[row], other))
        store(positive, row, positive_part(one))
        dots[row] = dot(one, other)
    return sums, positive, dots


@pytest.mark.parametrize(("dtype", "rank"), [(np.float32, 3), (np.float32, 70), (np.float64, 17)])
def test_the_intrinsics_agree_with_numpy(dtype, rank):
    rng = np.random.default_rng(rank)
    left, right = (padded(rng.normal(size=(9, rank)), dtype) for _ in range(2))
    scales = rng.normal(size=9)
    sums, positive, dots = every_operation(left, right, scales, shape_tag(left.shape[1]))
    rounding = 100 * np.finfo(dtype).eps
    assert_allclose(sums, left + scales[:, None] * right, atol=rounding)
    assert_array_equal(positive, np.maximum(left, 0))
    assert_allclose(dots, (left.astype(float) * right).sum(axis=1), atol=rounding)


def test_rows_that_are_not_contiguous_do_not_compile():
    values = np.zeros((8, 8), order="F")
    with pytest.raises(numba.TypingError):
        every_operation(values, values, np.zeros(8), shape_tag(8))


def test_padding_keeps_the_values_and_starts_on_a_cache_line():
    assert [padded_width(rank) for rank in (1, 8, 9, 64, 65)] == [8, 8, 16, 64, 96]
    wide = padded(np.arange(6.0).reshape(2, 3), np.float32)
    assert_array_equal(wide, [[0, 1, 2, 0, 0, 0, 0, 0], [3, 4, 5, 0, 0, 0, 0, 0]])
    assert wide.ctypes.data % 64 == 0
