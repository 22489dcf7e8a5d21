import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from factorcheck.families import resolve_family
from factorcheck.model.predictor import Predictor


def entry_by_entry(predictor):
    fitted = np.empty((len(predictor.scores), len(predictor.loadings)))
    for i, j in np.ndindex(fitted.shape):
        eta = predictor.scores[i] @ predictor.loadings[j] + predictor.intercepts[predictor.groups[i], j]
        eta += (
            sum(part[i, j] for part in predictor.parts) + predictor.covariates[i] @ predictor.coefficients[j]
        )
        multiple = predictor.size_factors[i] * predictor.scales[predictor.groups[i], j]
        fitted[i, j] = multiple * predictor.family.mean(np.array(eta))
    return fitted


@pytest.fixture(params=[("squared", None), ("poisson", "log"), ("poisson", "softplus"), ("bernoulli", None)])
def predictor(request):
    rng = np.random.default_rng(0)
    return Predictor.of(
        resolve_family(*request.param, "v"),
        rng.normal(size=(7, 2)),
        rng.normal(size=(5, 2)),
        rng.normal(size=(3, 5)),
        [0, 0, 2, 1, 1, 2, 0],
        parts=(rng.normal(size=(7, 5)),),
        covariates=rng.normal(size=(7, 3)),
        coefficients=rng.normal(0, 0.3, (5, 3)),
        size_factors=rng.uniform(0.5, 1, 7),
        scales=rng.uniform(0.5, 1, (3, 5)),
        outliers=sparse.csr_array(np.eye(7, 5) * 1e-3),
    )


def test_every_way_to_read_the_fit_agrees(predictor):
    expected, rows, columns = entry_by_entry(predictor), np.array([6, 2, 3]), np.array([4, 0, 1])
    assert_allclose(predictor.mean(), expected)
    assert_allclose(predictor.mean(slice(3, 5)), expected[3:5])
    assert_allclose(predictor.select(rows, columns).mean(), expected[np.ix_(rows, columns)])
    assert_allclose(predictor.family.mean(predictor.eta_at(rows, columns)), expected[rows, columns])


def test_the_outlier_term_adds_on_the_scale_of_the_data(predictor):
    expected = entry_by_entry(predictor) + predictor.outliers.toarray()
    assert_allclose(predictor.mean(slice(1, 4), with_outliers=True), expected[1:4])
