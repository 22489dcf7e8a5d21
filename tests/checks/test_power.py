"""Noisy samples and features are named as often as the checks say."""

import numpy as np
import pytest

import factorcheck as fc
from tests.checks.studies import centred, outcome, the, warned


def counts(dispersions, loss, level=1):
    """The true model of overdispersed counts, and the counts."""
    rng = np.random.default_rng(0)
    scores, loadings = rng.gamma(4, 0.25, (400, 2)), rng.gamma(4, 0.2 * level, (len(dispersions), 2))
    values = rng.poisson(scores @ loadings.T * rng.gamma(1 / dispersions, dispersions, (400, len(loadings))))
    known = {"dispersion": dispersions, "link": "identity"} if loss == "negative_binomial" else {}
    return fc.Model(scores, loadings, loss=loss, **known), values.astype(float)


def swamped(values):
    noise = np.random.default_rng(1).gamma(0.25, 4, (len(values), 5))
    return np.hstack([(values[:, :5] * noise).round(), values[:, 5:]])


EVEN, UNEVEN = np.full(200, 0.1), np.geomspace(0.02, 20, 200)


@pytest.mark.parametrize(
    ("dispersions", "loss"), [(EVEN, "kl"), (np.geomspace(0.02, 3, 200), "negative_binomial")]
)
def test_noisy_counts_are_named_where_that_is_promised(dispersions, loss):
    model, values = counts(dispersions, loss)
    clean = fc.check(model, values)
    assert warned(clean) == []
    assert outcome(clean, "feature_misfit", "data")["power"] > 0.8
    finding = the(fc.check(model, swamped(values)), "feature_misfit")
    assert (finding.level, set(finding.features)) == ("warning", set("01234"))


def test_among_sound_counts_that_are_as_noisy_the_check_says_that_it_cannot_tell():
    model, values = counts(UNEVEN, "kl")
    result = fc.check(model, values)
    row = outcome(result, "feature_misfit", "data")
    assert (row["status"], row["power"] < 0.3) == ("low power", True)
    assert "feature_misfit" in " ".join(repr(result).split()).partition("Little power")[2]
    assert ("feature_misfit", "data") not in warned(fc.check(model, swamped(values)))


@pytest.mark.parametrize(("spread", "least", "most"), [(0, 0.95, 1), (0.35, 0.3, 0.8), (0.6, 0, 0.2)])
def test_the_power_for_samples_is_what_planting_each_in_turn_finds(spread, least, most):
    scores, loadings, _ = centred(40, widths=(80,))
    rng, model, fit = np.random.default_rng(1), fc.Model(scores, loadings), scores @ loadings["a"].T
    noise = rng.lognormal(0, spread, (40, 1)) * rng.standard_normal(fit.shape)
    stated = outcome(fc.check(model, {"a": fit + noise}), "sample_concentration", "a")["power"]
    found = 0
    for row in range(40):
        result = fc.check(model, {"a": fit + noise * np.where(np.arange(40) == row, 3, 1)[:, None]})
        found += any(own.level == "warning" and own.samples == (str(row),) for own in result.findings)
    assert least <= stated <= most
    assert stated == pytest.approx(found / 40, abs=0.15)


def test_a_few_counts_of_ordinary_dispersion_among_poisson_ones_are_no_misfit():
    model, values = counts(np.where(np.arange(200) < 5, 0.25, 1e-3), "kl", level=6)
    result = fc.check(model, values)
    assert result.residuals.features["excess"].iloc[:5].min() > 2
    assert warned(result) == []
