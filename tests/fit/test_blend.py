import numpy as np
from numpy.testing import assert_allclose

from factorcheck.fit.blend import CAUTION, STEPS, best_shares, depths


def test_the_shares_are_those_of_a_plain_search():
    by_fit, by_depth, noise = np.random.default_rng(0).standard_t(4, (3, 200))
    wanted = 0.5 * by_fit + 0.3 * by_depth + noise

    def cost(shares):
        gains = np.square(wanted - shares[0] * by_fit - shares[1] * by_depth) - np.square(wanted)
        return gains.mean() + CAUTION * gains.std() / np.sqrt(len(gains))

    pairs = [(one / STEPS, other / STEPS) for one in range(STEPS + 1) for other in range(STEPS + 1 - one)]
    assert best_shares(wanted, by_fit, by_depth) == min(pairs, key=cost)


def test_a_depth_is_the_multiple_of_the_means_whatever_one_gross_value_says():
    means = np.linspace(0, 50, 400)
    values = np.outer([2, 0.5, 1, np.nan], means)
    values[0, ::3], values[2, 9] = np.nan, 1e9
    assert_allclose(depths(values, means, means), [2, 0.5, 1, 1], atol=0.02)
