import numpy as np
import pytest
from scipy import optimize, sparse

import factorcheck as fc
from factorcheck.families import resolve_family
from factorcheck.linalg.solver import Constraints, solve_scores
from factorcheck.linalg.terms import TransposedTerm
from factorcheck.matrix.base import InMemory
from factorcheck.model.predictor import Predictor
from factorcheck.study.intercepts import best_intercepts
from factorcheck.study.prepare import prepare

LOSSES = [("squared", None), ("bernoulli", None), ("poisson", "log"), ("poisson", "softplus")]


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("loss", "link"), LOSSES)
def test_each_features_coefficients_are_those_of_a_general_optimiser(loss, link, storage):
    rng, family = np.random.default_rng(0), resolve_family(loss, link, "x")
    x = np.where(rng.random((80, 5)) < 0.1, np.nan, rng.random((80, 5)) < 0.4)
    known = Predictor.of(family, rng.normal(size=(80, 3)), rng.normal(size=(5, 3)) / 3, rng.normal(size=5))
    regressors = np.column_stack([np.ones(80), rng.normal(size=80)])
    term = TransposedTerm.of(InMemory(storage(x)), known, regressors)
    with fc.options(block_rows=30):
        found = solve_scores([term], 5, Constraints(False, np.zeros(2), np.zeros(2))).scores

    def cost(coefficients, column):
        return np.nansum(family.divergence(x[:, column], known.eta()[:, column] + regressors @ coefficients))

    expected = [optimize.minimize(cost, np.zeros(2), (column,)).x for column in range(5)]
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("reach", [1, 30, 900])
def test_poisson_intercepts_match_their_closed_form_even_where_means_underflow(reach):
    rng = np.random.default_rng(1)
    x, groups = rng.poisson(3, (40, 4)).astype(float), np.arange(40) % 2
    scores, loadings = -rng.random((40, 1)), np.full((4, 1), float(reach))
    scores[:2] = 0.01
    model = fc.Model(scores, loadings, loss="poisson", link="log", groups=groups)
    means = np.exp(scores @ loadings.T)
    expected = [np.log(x[groups == g].sum(axis=0) / means[groups == g].sum(axis=0)) for g in (0, 1)]
    np.testing.assert_allclose(best_intercepts(prepare(model, x).views["data"]), expected, atol=1e-8)
