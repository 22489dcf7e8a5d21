import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from factorcheck.families import resolve_family
from factorcheck.families.links import IDENTITY
from factorcheck.families.negative_binomial import NegativeBinomial

KL, BERNOULLI = resolve_family("kl", None, "v"), resolve_family("bernoulli", None, "v")
DISPERSION = np.array([0, 1e-4, 0.03, 0.5, 4, 60])
DISPERSED = NegativeBinomial(IDENTITY, dispersion=DISPERSION)


def distribution(mean, dispersion):
    return stats.nbinom(1 / dispersion, 1 / (1 + dispersion * mean)) if dispersion else stats.poisson(mean)


@pytest.mark.parametrize("family", [KL, resolve_family("poisson", "log", "v")])
def test_case_18_expected_loss_of_small_counts(family):
    found = family.expected_loss(np.array([0.01, 0.1, 1, 10, 1e7, 1e14, 0, -1, np.nan]))
    assert_allclose(found, [0.046121, 0.237049, 0.573403, 0.509414, 0.5, 0.5, 0, np.nan, np.nan], atol=1e-6)


def test_expected_loss_is_the_sum_over_all_counts():
    means = np.exp(np.random.default_rng(0).uniform([-26] * 6, 5, (30, 6)))
    found = DISPERSED.expected_loss(means)
    for (row, column), mean in np.ndenumerate(means):
        dispersion, x = DISPERSION[column], np.arange(400 + 30 * mean * (1 + DISPERSION[column]))
        losses = DISPERSED.select(np.full(len(x), column)).divergence(x, np.full(len(x), mean))
        exact = distribution(mean, dispersion).pmf(x) @ losses
        assert abs(found[row, column] - exact) < 1e-6
        # SciPy's probabilities lose their digits at smaller means.
        assert mean < 1e-4 or found[row, column] == pytest.approx(exact, rel=1e-5)


def test_cumulative_probabilities():
    x, mean = np.array([-1, 0, 1, 7, 40, np.nan])[:, None], np.array([0.2, 3, 30, 3, 0.2, 9])
    expected = [distribution(*pair).cdf(x[:, 0]) for pair in zip(mean, DISPERSION, strict=True)]
    assert_allclose(DISPERSED.cumulative(x, mean), np.transpose(expected), rtol=1e-9)
    assert_allclose(KL.cumulative(x, mean), stats.poisson.cdf(x, mean))
    assert_allclose(BERNOULLI.cumulative(x, np.array([0.2])), stats.bernoulli.cdf(x, 0.2))
    assert_array_equal(DISPERSED.cumulative(x[:3], np.zeros(6))[:, 3], [0, 1, 1])


@pytest.mark.parametrize("family", [KL, DISPERSED.select([0, 1, 2, 3, 4, 4]), BERNOULLI])
def test_draws_have_the_familys_mean_variance_and_loss(family):
    mean = np.tile([0.9, 0.5, 0.3, 0.7, 0.8, 0.1], (100_000, 1))
    x = family.draw(mean, np.random.default_rng(0))
    assert_allclose(x.mean(axis=0), mean[0], rtol=0.04)
    assert_allclose(x.var(axis=0), family.variance(mean[0]), rtol=0.1)
    losses = family.divergence(x, family.link(mean))
    assert_allclose(losses.mean(axis=0), family.expected_loss(mean[0]), rtol=0.03)
    assert np.isnan(family.draw(np.full(6, np.nan), np.random.default_rng(0))).all()
