import numpy as np
import pytest
from numpy.testing import assert_allclose

import factorcheck as fc
from factorcheck.families import Family, resolve_family
from factorcheck.families.base import FAMILIES
from factorcheck.families.links import LOG


@pytest.fixture
def gamma():
    """All that a new loss has to define."""

    class Gamma(Family):
        label, links = "gamma", (LOG,)

        def divergence(self, x, eta):
            return x * np.exp(-eta) - np.log(x) + eta - 1

        def variance(self, mean):
            return mean**2

    yield Gamma
    del FAMILIES["gamma"]


def test_a_new_family_is_checked_projected_and_saved(gamma, tmp_path):
    rng = np.random.default_rng(0)
    scores, loadings = rng.normal(size=(60, 2)), rng.normal(0, 0.5, (200, 2))
    x = np.exp(scores @ loadings.T) * rng.gamma(20, 1 / 20, (60, 200))
    fc.Model(scores, loadings, loss="gamma").save(tmp_path / "model.h5")
    model = fc.read_model(tmp_path / "model.h5")
    assert type(model.losses["data"]) is gamma
    loss = model.losses["data"].divergence
    explained = 1 - loss(x, scores @ loadings.T).sum() / loss(x, np.log(x.mean(axis=0))).sum()
    assert fc.check(model, x).variance.views.loc["data", "deviance_explained"] == pytest.approx(explained)
    assert_allclose(fc.project(model, x), scores, atol=0.15)


@pytest.mark.parametrize(
    ("loss", "link"),
    [
        ("squared", None),
        ("kl", None),
        ("is", None),
        (1.5, None),
        ("bernoulli", None),
        ("poisson", "softplus"),
    ],
)
def test_the_derivatives_are_those_of_the_divergence(loss, link):
    family, step = resolve_family(loss, link, "v"), 1e-4
    x, eta = np.random.default_rng(1).uniform(0.2, 0.9, (2, 20))
    slope = (family.divergence(x, eta + step) - family.divergence(x, eta - step)) / (2 * step)
    assert_allclose(family.descent(x, eta), -slope, atol=1e-5)
    mean = family.mean(eta)
    curvature = (family.descent(mean, eta - step) - family.descent(mean, eta + step)) / (2 * step)
    assert_allclose(family.information(eta), curvature, rtol=1e-5)
    assert_allclose(family.link(mean), eta)
