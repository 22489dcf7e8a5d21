from types import SimpleNamespace

import numpy as np
import pytest

from factorcheck.linalg.svd import gram_svd, orthonormal, randomised_svd


def slow_svd(matrix, sketch, steps, known, krylov):
    """Build the subspace from its definition, and decompose the matrix's projection on it."""
    away = np.eye(len(matrix)) - known @ np.linalg.pinv(known)
    powers = [np.linalg.matrix_power(away @ matrix @ matrix.T, n) @ away @ sketch for n in range(steps + 1)]
    basis = np.linalg.qr(np.hstack(powers) if krylov else powers[-1])[0]
    return np.linalg.svd(basis @ basis.T @ matrix, full_matrices=False)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("as_operator", [False, True])
@pytest.mark.parametrize(
    ("steps", "n_known", "krylov"), [(0, 0, False), (3, 0, False), (2, 2, False), (2, 0, True)]
)
def test_the_pairs_are_those_of_the_stated_subspace(dtype, as_operator, steps, n_known, krylov):
    rng = np.random.default_rng(0)
    matrix, sketch, known = (rng.standard_normal((60, width)) for width in (40, 6, n_known))
    left, values, right = slow_svd(matrix, sketch, steps, known, krylov)
    given = matrix.astype(dtype)
    if as_operator:
        given = SimpleNamespace(times=given.__matmul__, transposed_times=given.T.__matmul__)
    found = randomised_svd(
        given, sketch.astype(dtype), steps, count=4, orthogonal_to=known.astype(dtype), krylov=krylov
    )
    close = 1e-4 if dtype == np.float32 else 1e-9
    assert found.left.dtype == found.right.dtype == dtype
    np.testing.assert_allclose(found.energies, values[:4] ** 2, rtol=close)
    np.testing.assert_allclose(found.left @ found.right.T, left[:, :4] * values[:4] @ right[:4], atol=close)
    np.testing.assert_allclose(found.left.T @ found.left, np.eye(4), atol=close)


@pytest.mark.parametrize(("shape", "rank"), [((50, 30), 2), ((5, 30), 5), ((50, 3), 3), ((50, 30), 0)])
def test_a_sketch_wider_than_the_rank_restores_the_matrix(shape, rank):
    rng = np.random.default_rng(1)
    matrix = rng.standard_normal((shape[0], rank)) @ rng.standard_normal((rank, shape[1]))
    found = randomised_svd(matrix, matrix @ rng.standard_normal((shape[1], 8)), 2)
    assert found.left.shape == (shape[0], 8)
    np.testing.assert_allclose(found.left @ found.right.T, matrix, atol=1e-10)


def test_gram_svd_is_exact():
    matrix = np.random.default_rng(2).standard_normal((7, 30))
    np.testing.assert_allclose(gram_svd(matrix, 3).energies, np.linalg.svd(matrix)[1][:3] ** 2)


@pytest.mark.parametrize("weakest", [1, 1e-2])
def test_orthonormal_keeps_the_span(weakest):
    rng = np.random.default_rng(3)
    columns = rng.standard_normal((40, 3)) * [1, 1, weakest] @ np.linalg.qr(rng.standard_normal((3, 3)))[0]
    basis = orthonormal(np.hstack([columns, columns[:, :1]]))
    np.testing.assert_allclose(basis.T @ basis, np.eye(3), atol=1e-10)
    np.testing.assert_allclose(basis @ (basis.T @ columns), columns, atol=1e-10)
    assert orthonormal(columns, least=0.05).shape[1] == (3 if weakest == 1 else 2)
    assert orthonormal(np.zeros((40, 2))).shape == orthonormal(np.zeros((40, 0))).shape == (40, 0)
