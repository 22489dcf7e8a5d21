import numpy as np
import pytest

import factorcheck as fc
from factorcheck.fit.nmf import NmfFitter
from factorcheck.fit.nmf.merging import merged
from factorcheck.fit.nmf.problem import Factors


def test_a_split_factor_and_an_empty_one_merge_without_loss(random, counts):
    problem = NmfFitter(fc.read_data(counts), {}, loss="kl")._problem
    scores, loadings = random.gamma(0.5, 1, (len(problem.samples), 5)), random.gamma(0.5, 1, (40, 5))
    loadings[:, 3], scores[:, 1] = 2 * loadings[:, 0], 0
    fewer = merged(problem, Factors(scores, [loadings]), 3)
    assert fewer.scores.shape[1] == 3
    # The empty factor goes into any other, which leaves that as it was.
    np.testing.assert_allclose(fewer.scores @ fewer.loadings[0].T, scores @ loadings.T)


@pytest.mark.parametrize("seed", [13, 14])
def test_kl_reaches_the_optimum_on_real_cells(shared_data, seed):
    import anndata

    x = anndata.read_h5ad(shared_data / "real/pbmc_facs/counts.h5ad").X
    x = x[:, np.asarray((x > 0).sum(axis=0)).ravel() >= 20]
    assert fc.fit_nmf(x, 10, loss="kl", view_weights="none", seed=seed).fit.trace[-1] < 5_116_000
