"""The standardised view beside the same matrix made dense and centred outright."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import factorcheck as fc
from factorcheck.matrix.base import InMemory
from factorcheck.matrix.blocks import Partial
from factorcheck.matrix.side_by_side import SideBySide
from factorcheck.matrix.standardised import StandardisedView

pytestmark = [
    pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array]),
    pytest.mark.parametrize("missing", [0, 0.3]),
]


def counts(rng, missing):
    return np.where(rng.random((60, 12)) < missing, np.nan, rng.poisson(1, (60, 12)))


@pytest.mark.parametrize("n_groups", [1, 3])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_products_are_those_of_the_centred_matrix(storage, missing, n_groups, dtype):
    rng = np.random.default_rng(0)
    x, groups, scales = counts(rng, missing), np.arange(60) % n_groups, rng.uniform(1, 2, 12)
    x[:, 0] += 1e9
    means = np.array([np.nanmean(x[groups == group], axis=0) for group in range(n_groups)])
    zeros = np.array([(x[groups == group] == 0).sum(axis=0) for group in range(n_groups)])
    matrix = InMemory(storage(x))
    with fc.options(block_rows=25):
        view = StandardisedView.of(
            matrix, dtype, scales, means=means, unstored=zeros * matrix.is_sparse, groups=groups
        )
    slow = np.nan_to_num((x - means[groups]) / scales)
    left, right = rng.normal(size=(60, 3)), rng.normal(size=(12, 3))
    tolerance = 300 * np.finfo(dtype).eps
    assert_allclose(view.times(right), slow @ right, atol=tolerance)
    assert_allclose(view.transposed_times(left), slow.T @ left, atol=tolerance)


@pytest.mark.parametrize("sparse_below", [0, 1])
def test_filled_gaps_and_tiles(storage, missing, sparse_below):
    rng = np.random.default_rng(1)
    x, fill = counts(rng, missing), rng.random(12)
    with fc.options(block_rows=25):
        view = StandardisedView.of(InMemory(storage(x)), np.float64, 2.0, sparse_below=sparse_below)
    slow = np.where(np.isnan(x), fill, x / 2)
    left, right = (rng.normal(size=(size, 3)) for size in x.shape)
    assert_allclose(view.times(right, fill), slow @ right)
    assert_allclose(view.transposed_times(left, fill), slow.T @ left)

    def marked(block):
        values = np.empty(block.shape)
        for span, tile, gaps in block.tiles():
            assert not tile.take(gaps).any()
            values[span] = tile
            values[span].put(gaps, np.nan)
        return Partial(rows={"x": values})

    assert_allclose(view.blocks.fold(marked).rows["x"], x / 2)


@pytest.mark.parametrize("is_filled", [False, True])
def test_views_side_by_side(storage, missing, is_filled):
    rng = np.random.default_rng(2)
    x, rows = counts(rng, missing), [np.arange(60), rng.permutation(60)[:40]]
    parts = x[:, :5], x[rows[1], 5:]
    x[np.delete(rows[0], rows[1]), 5:] = np.nan
    fill, by_column, by_row = rng.random(12), rng.random((12, 1)), rng.random((60, 1))
    views = [StandardisedView.of(InMemory(storage(part)), float) for part in parts]
    joined = SideBySide(views, rows, 60, by_column, by_row, fill if is_filled else None)
    slow = np.where(np.isnan(x), fill if is_filled else 0, x) * by_row * by_column.T
    left, right = (rng.normal(size=(size, 3)) for size in x.shape)
    assert_allclose(joined.times(right), slow @ right)
    assert_allclose(joined.transposed_times(left), slow.T @ left)
