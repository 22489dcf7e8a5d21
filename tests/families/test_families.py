from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from factorcheck.families import resolve_family


def exact_divergence(x, mean, beta):
    x, mean, beta = Decimal(x), Decimal(mean), Decimal(beta)
    if beta in (0, 1):
        return float(x * (x / mean).ln() - x + mean if beta else x / mean - (x / mean).ln() - 1)
    return float((x**beta + (beta - 1) * mean**beta - beta * x * mean ** (beta - 1)) / (beta * (beta - 1)))


@pytest.mark.parametrize("beta", [0, 0.5, 1, 1.5])
def test_divergences_keep_their_digits_near_and_far(beta):
    rng = np.random.default_rng(0)
    x = 10 ** rng.uniform(-30, 30, 300)
    mean = x * np.exp(rng.choice([-1, 1], 300) * 10 ** rng.uniform(-8, 2, 300))
    expected = [exact_divergence(*pair, beta) for pair in zip(x, mean, strict=True)]
    assert_allclose(resolve_family(beta, None, "v").divergence(x, mean), expected, rtol=5e-9)


def test_kl_at_its_edges():
    x, mean = np.array([[0, 0], [0, 2], [1, 0], [1, -1], [0, -1], [np.nan, 1], [np.nan, 0], [3, 3]]).T
    assert_array_equal(resolve_family("kl", None, "v").divergence(x, mean), [0, 2, np.inf, *[np.nan] * 4, 0])


def test_other_tools_names_are_understood():
    names = ["frobenius", "Gaussian", "kullback-leibler", "itakura-saito"]
    assert [resolve_family(name, None, "v").spec for name in names] == ["squared", "squared", "kl", "is"]
