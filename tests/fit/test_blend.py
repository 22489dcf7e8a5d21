from itertools import product

import numpy as np
from numpy.testing import assert_allclose

from factorcheck.fit.blend import CAUTION, STEPS, best_shares, depths


def test_the_shares_are_those_of_a_plain_search():
    *predictions, noise = np.random.default_rng(0).standard_t(4, (4, 200))
    wanted = np.array([0.5, 0.3, 0.7]) @ predictions + noise

    def cost(shares):
        gains = np.square(wanted - shares @ predictions) - np.square(wanted)
        return gains.mean() + CAUTION * gains.std() / np.sqrt(len(gains))

    steps = [own for own in product(range(STEPS + 1), repeat=3) if own[0] + max(own[1:]) <= STEPS]
    assert_allclose(best_shares(wanted, np.array(predictions)), min(np.array(steps) / STEPS, key=cost))


def test_a_depth_is_the_multiple_of_the_means_whatever_one_gross_value_says():
    means = np.linspace(0, 50, 400)
    values = np.outer([2, 0.5, 1, np.nan], means)
    values[0, ::3], values[2, 9] = np.nan, 1e9
    assert_allclose(depths(values, means, means), [2, 0.5, 1, 1], atol=0.02)
