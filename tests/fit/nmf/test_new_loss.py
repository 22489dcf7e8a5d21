"""A family that defines only its divergence and variance can be fitted."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import xlogy

import factorcheck as fc
from factorcheck.families import Family, resolve_family
from factorcheck.families.base import FAMILIES

SIZE = 3


@pytest.fixture
def overdispersed():
    class Overdispersed(Family):
        label = "negative binomial of a known size"

        def divergence(self, x, eta):
            return xlogy(x, x) - xlogy(x, eta) - (x + SIZE) * np.log((x + SIZE) / (eta + SIZE))

        def variance(self, mean):
            return mean + mean**2 / SIZE

    yield Overdispersed()
    del FAMILIES["overdispersed"]


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_the_fit_minimises_the_divergence(overdispersed, storage):
    rng = np.random.default_rng(0)
    mean = rng.gamma(1, 2, (80, 3)) @ rng.gamma(1, 2, (3, 60))
    x = np.where(rng.random(mean.shape) < 0.1, np.nan, rng.negative_binomial(SIZE, SIZE / (SIZE + mean)))
    own, kl = (
        fc.fit_nmf(storage(x), 3, loss=loss, view_weights="none", tolerance=1e-9)
        for loss in ("overdispersed", "kl")
    )
    fits = np.asarray(own.fitted()), np.asarray(kl.fitted()), mean
    best, *others = (np.nansum(overdispersed.divergence(x, fit)) for fit in fits)
    prior = own.objective.gap_priors["data"]
    misses = np.isnan(x) * (prior.means - fits[0])
    assert own.fit.trace[-1] == pytest.approx(best + np.sum(prior.weights * misses**2) / 2, rel=1e-6)
    assert best < min(others)
    loadings = own.loadings["data"].to_numpy()
    gradient = (
        np.nan_to_num(overdispersed.descent(x, fits[0])) + prior.weights * misses
    ).T @ own.scores.to_numpy()
    assert_allclose(gradient * loadings, 0, atol=0.01)


@pytest.mark.parametrize("beta", [-1, 0, 0.5, 1, 1.5, 2, 3])
def test_the_quick_forms_of_a_beta_are_the_general_ones(beta):
    family = resolve_family(beta, None, "v")
    x, fit, other = np.random.default_rng(1).uniform(0.2, 5, (3, 20))
    rising = family.rising_gradient(fit)
    assert_allclose(rising, Family.rising_gradient(family, fit))
    assert_allclose(x / fit * rising - rising, family.descent(x, fit))
    assert_allclose(
        family.fit_dependent_loss(x, fit, rising) - family.fit_dependent_loss(x, other),
        family.divergence(x, fit) - family.divergence(x, other),
    )
    assert_allclose(family.divergence(3 * x, 3 * fit), 3**family.degree * family.divergence(x, fit))
    assert_allclose(family.variance(fit), fit**family.variance_power)
