"""The float32 kernels beside SciPy's probabilities and numerical derivatives."""

import numpy as np
import pytest
from scipy import stats

from factorcheck.families import Family, resolve_family
from factorcheck.families.links import LOG
from factorcheck.families.negative_binomial import NegativeBinomial


def terms(method, x, eta):
    descent, curvature, sums = (
        x.T.astype(np.float32, "C"),
        eta.T.astype(np.float32, "C"),
        np.zeros((3, x.shape[1])),
    )
    method(descent, curvature, sums)
    return descent.T, curvature.T, sums


@pytest.mark.parametrize("level", [-4, 0, 4, 14])
def test_negative_binomial(level):
    rng = np.random.default_rng(level + 4)
    dispersion = np.array([1e-5, 0.01, 0.3, 2, 40])
    family = NegativeBinomial(LOG, dispersion=dispersion)
    eta = rng.normal(level, 1, (2001, 5)).astype(np.float32).astype(float)
    x = family.draw(np.exp(eta), rng).astype(np.float32).astype(float)
    x[::7] = np.nan

    def loss(nudge):
        size = 1 / (dispersion * np.exp(nudge))
        own = stats.nbinom.logpmf(x, size, size / (size + np.exp(eta)))
        return np.nansum(stats.poisson.logpmf(x, x) - own, axis=0)

    descent, curvature, (total, slope, information) = terms(family.newton_terms, x, eta)
    second = np.nan_to_num(family.descent(x, eta - 1e-5) - family.descent(x, eta + 1e-5)) / 2e-5
    np.testing.assert_allclose(curvature, second, rtol=1e-4, atol=1e-9)
    assert (np.abs(descent - np.nan_to_num(family.descent(x, eta))) < 1e-5 * (1 + second)).all()
    np.testing.assert_allclose(total, loss(0), rtol=2e-3, atol=0.05)
    np.testing.assert_allclose(slope, (loss(0.01) - loss(-0.01)) / 0.02, atol=0.3)
    if level >= 0:
        np.testing.assert_allclose(
            information[2:], (loss(0.1) - 2 * loss(0) + loss(-0.1))[2:] / 0.01, rtol=0.3
        )


@pytest.mark.parametrize(("loss", "link"), [("poisson", "log"), ("bernoulli", None)])
def test_kernels_agree_with_the_general_method(loss, link):
    rng, family = np.random.default_rng(0), resolve_family(loss, link, "view")
    eta = rng.normal(0, 3, (301, 4)).astype(np.float32).astype(float)
    x = np.where(rng.random(eta.shape) < 0.1, np.nan, family.draw(family.mean(eta), rng))
    fast, slow = (
        terms(family.newton_terms, x, eta),
        terms(lambda *own: Family.newton_terms(family, *own), x, eta),
    )
    np.testing.assert_allclose(fast[0], slow[0], rtol=1e-5, atol=2e-3)
    np.testing.assert_allclose(fast[1], slow[1], rtol=1e-5)
    np.testing.assert_allclose(fast[2][0], slow[2][0], rtol=1e-4)
