import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import factorcheck as fc

X = np.array([[8, 1, 3], [2, 2, 0], [1, 9, 6], [5, 14, 5]], float)
CASE_17 = {
    "intercepts": [0.7, 1.2, 0.5],
    "loss": "negative_binomial",
    "link": "log",
    "dispersion": [0.5, 0.1, 0.25],
    "size_factors": [1, 0.5, 1.5, 2],
    "covariates": [0, 0, 1, 1],
    "coefficients": [0.2, 0.3, 0.6],
}


def model(**changes):
    return fc.Model([1.5, 0.5, -1.5, -0.5], [0.8, -0.5, 0], **CASE_17 | changes)


def test_the_fit_and_its_loss_are_those_of_case_17():
    assert_allclose(model().fitted().iloc[0], [6.685894, 1.568312, 1.648721], atol=1e-6)
    predictor = model().predictor("data")
    assert predictor.family.divergence(X, predictor.eta()).sum() == pytest.approx(2.240911, abs=1e-6)


def test_a_dispersion_of_zero_is_poisson():
    own, poisson = (
        model(dispersion=0).predictor("data"),
        model(loss="poisson", dispersion=None).predictor("data"),
    )
    assert_allclose(own.family.divergence(X, own.eta()), poisson.family.divergence(X, poisson.eta()))


def test_terms_are_paired_by_id():
    scores, loadings = pd.DataFrame({"F": [1.0, 2]}, ["a", "b"]), pd.DataFrame({"F": [1.0, 0]}, ["x", "y"])
    fit = fc.Model(
        scores,
        loadings,
        size_factors=pd.Series({"b": 10, "a": 1}),
        covariates=pd.DataFrame({"age": [1, 0], "dose": [0, 1]}, ["b", "a"]),
        coefficients=pd.DataFrame({"dose": [3, 0], "age": [5, 0]}, ["y", "x"]),
    )
    assert_allclose(fit.fitted(), [[1, 3], [20, 50]])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dispersion": None}, "needs `dispersion`"),
        ({"dispersion": -1}, "negative"),
        ({"loss": "poisson"}, "no view has"),
        ({"link": None}, 'needs link="log" or link="identity"'),
        ({"size_factors": [0, -0.7, 0.4, 0.7]}, "not as logarithms"),
        ({"size_factors": [1, 2]}, "expected 4 samples"),
        ({"coefficients": None}, "go together"),
        ({"coefficients": np.ones((3, 2))}, "features x the covariates"),
        ({"loss": "bernoulli", "link": None, "dispersion": None}, "out of its range"),
    ],
)
def test_bad_terms(changes, message):
    with pytest.raises(fc.InputError, match=message):
        model(**changes)


def test_numbered_batches_each_get_their_own_effect():
    rng = np.random.default_rng(0)
    known = pd.DataFrame({"batch": np.tile([1, 2, 10], 20), "dose": np.repeat([1, 2, 4], 20)})
    data = rng.normal(size=(60, 30)) + np.outer(known["batch"] == 2, rng.normal(0, 3, 30))
    model = fc.fit_factors(data, covariates=known)
    assert model.covariate_columns == {"batch": ["batch[2]", "batch[10]"], "dose": ["dose"]}
    assert fc.decompose(model, data).headline["known"].item() > 0.5
    assert fc.project(model, data[:3], covariates=known[:3].astype(float)).shape == (3, len(model.factors))
