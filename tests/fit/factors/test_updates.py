"""The kernels and block sums beside slow, obvious versions."""

import numpy as np
import pytest
from scipy import sparse, special, stats

import factorcheck as fc
from factorcheck.fit.factors import FactorInput, kernels
from factorcheck.fit.factors.packed import triangle
from factorcheck.fit.inputs import FitInput

RANK = 4
LAYOUT = triangle(RANK)


def positive_definite(rng, count):
    roots = rng.normal(size=(count, RANK, 9))
    return roots @ roots.transpose(0, 2, 1) + np.eye(RANK)


def packed(matrices):
    return np.array([LAYOUT.pack(matrix) for matrix in matrices])


def test_inverses_and_determinants():
    matrices = positive_definite(np.random.default_rng(0), 5)
    inverses = packed(matrices)
    np.testing.assert_allclose(kernels.invert_each(inverses, LAYOUT.places), np.linalg.slogdet(matrices)[1])
    np.testing.assert_allclose(inverses[:, LAYOUT.places], np.linalg.inv(matrices))


@pytest.mark.parametrize("n_grams", [1, 30])
def test_sweep_and_expected_error(n_grams):
    rng = np.random.default_rng(1)
    grams, cross, means = (
        positive_definite(rng, n_grams),
        10 * rng.normal(size=(RANK, 30)),
        rng.normal(size=(RANK, 30)),
    )
    tau, alpha, theta = rng.uniform(0.5, 2, 30), rng.uniform(0.5, 2, RANK), rng.uniform(0.1, 0.9, RANK)
    slow, variances, divergence = means.copy(), np.empty_like(means), np.zeros(RANK)
    for k, d in np.ndindex(means.shape):
        gram = grams[d % n_grams]
        estimate = slow[k, d] + (cross[k, d] - gram[k] @ slow[:, d]) / gram[k, k]
        noise = 1 / (tau[d] * gram[k, k])
        slab = theta[k] * stats.norm.pdf(estimate, 0, np.sqrt(noise + 1 / alpha[k]))
        chance = slab / (slab + (1 - theta[k]) * stats.norm.pdf(estimate, 0, np.sqrt(noise)))
        variance = 1 / (1 / noise + alpha[k])
        mean = variance * estimate / noise
        slow[k, d], variances[k, d] = chance * mean, chance * (mean**2 + variance) - (chance * mean) ** 2
        divergence[k] += special.rel_entr([chance, 1 - chance], [theta[k], 1 - theta[k]]).sum()
        divergence[k] += chance * (alpha[k] * (mean**2 + variance) - 1 - np.log(alpha[k] * variance)) / 2
    planes, columns = np.empty((kernels.N_PLANES, RANK, 30)), np.ascontiguousarray(packed(grams).T)
    sums = kernels.sweep_loadings(cross, columns, LAYOUT.places, tau, alpha, theta, means, planes)
    np.testing.assert_allclose(means, slow, atol=1e-8)
    np.testing.assert_allclose(planes[kernels.VARIANCE], variances, atol=1e-8)
    np.testing.assert_allclose(
        sums[kernels.DIVERGENCE] - np.log(planes[kernels.NORMALISER]).sum(axis=1), divergence
    )
    explained = [
        2 * w @ cross[:, d] - np.trace(grams[d % n_grams] @ (np.outer(w, w) + np.diag(variances[:, d])))
        for d, w in enumerate(slow.T)
    ]
    np.testing.assert_allclose(
        kernels.explained_squares(cross, columns, LAYOUT.places, means, planes), explained, atol=1e-6
    )


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("missing", [0, 0.01, 0.3])
def test_score_sums_centre_each_feature_within_groups(storage, missing):
    rng = np.random.default_rng(2)
    x = np.where(rng.random((60, 12)) < missing, np.nan, rng.poisson(1, (60, 12)))
    groups, scores, covariances = np.arange(60) % 2, rng.normal(1, 1, (60, RANK)), positive_definite(rng, 60)
    with fc.options(block_rows=25):
        view = FactorInput.of(FitInput.masked(fc.read_data(storage(x)), {}, groups)).views[0]
        sums = view.score_sums(scores, packed(covariances), np.arange(60))
    for d in range(12):
        seen = ~np.isnan(x[:, d])
        both = np.column_stack([scores, x[:, d] / view.spread[d]])[seen]
        both -= np.array([both[groups[seen] == group].mean(axis=0) for group in (0, 1)])[groups[seen]]
        products = both.T @ both
        np.testing.assert_allclose(sums.cross[:, d], products[-1, :-1], atol=1e-4)
        gram = sums.grams[LAYOUT.places, d % sums.grams.shape[1]]
        np.testing.assert_allclose(gram, products[:-1, :-1] + covariances[seen].sum(axis=0), atol=1e-3)
        assert view.degrees_of_freedom[d] == pytest.approx(products[-1, -1])
