import numpy as np
import pytest

import factorcheck as fc
from factorcheck.linalg.matching import cosines


@pytest.fixture
def programmes(random):
    loadings = random.gamma(0.3, 3, (120, 4))
    return random.poisson(random.gamma(0.4, 1, (200, 4)) @ loadings.T), loadings


@pytest.mark.parametrize("loss", ["squared", "auto"])
def test_planted_factors_are_found_by_every_start(programmes, loss):
    x, loadings = programmes
    model = fc.fit_nmf(x, 4, loss=loss, consensus=6)
    assert list(model.support.index) == model.factors
    assert (model.support == 1).all()
    assert cosines(loadings, model.loadings["data"].to_numpy()).max(axis=1).min() > 0.98
    np.testing.assert_allclose(fc.project(model, x), model.scores, atol=1e-4)


def test_factors_of_noise_have_little_support(random):
    assert fc.fit_nmf(random.poisson(3, (150, 150)), 6, consensus=8).support.mean() < 0.6


def test_support_follows_its_factor_into_the_final_order(random):
    x = random.poisson(3, (150, 150))
    x[:20, :20] += 60
    model = fc.fit_nmf(x, 6, loss="kl", consensus=8)
    assert model.support[model.loadings["data"].iloc[:20].sum().idxmax()] == 1
    assert model.support.min() < 1


def test_specific_factors_stay_specific(planted):
    model = fc.fit_nmf(planted[1], 3, specific_rank=2, loss="kl", consensus=4)
    assert [own.any().sum() for own in model.loadings.values()] == [5, 5]
    assert model.support.min() > 0.7


def test_a_single_fit_has_no_support(counts):
    assert fc.fit_nmf(counts, 2).support is None


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"consensus": 1}, "2 or more"),
        ({"consensus": True}, "2 or more"),
        ({"consensus": 3, "n_starts": 2}, "Give one"),
    ],
)
def test_refusals(counts, keywords, message):
    with pytest.raises(fc.InputError, match=message):
        fc.fit_nmf(counts, 2, **keywords)
