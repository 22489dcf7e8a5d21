"""Draws have the fit as their mean, and the real data's ids, gaps and kind of noise."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import factorcheck as fc


def positive(n=400, p=60, level=5.0, seed=0):
    rng = np.random.default_rng(seed)
    scores, loadings = rng.gamma(2, 0.5, (n, 3)), rng.gamma(2, level / 6, (p, 3))
    return rng, scores, loadings, scores @ loadings.T


def drawn(model, values, seed=0):
    return fc.replicate(model, values, seed=seed).to_frame().to_numpy()


def test_ids_gaps_and_metadata_are_kept_and_the_seed_decides():
    study = fc.simulate(60, (30, 20, 10), 2, types=["gaussian", "counts", "binary"], missing=0.2, absent=0.2)
    first, again, other = (fc.replicate(study.model, study.data, seed=seed) for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first.metadata, study.data.metadata)
    for view in study.data.views:
        pd.testing.assert_frame_equal(first.to_frame(view).isna(), study.data.to_frame(view).isna())
        assert first.to_frame(view).equals(again.to_frame(view))
        assert not first.to_frame(view).equals(other.to_frame(view))


@pytest.mark.parametrize("dispersion", [0, 0.1, 1.0])
@pytest.mark.parametrize("level", [0.3, 30])
def test_counts_get_the_dispersion_of_their_residuals(dispersion, level):
    rng, scores, loadings, mean = positive(1500, level=level)
    counts = rng.poisson(mean * rng.gamma(1 / dispersion, dispersion, mean.shape) if dispersion else mean)
    values = drawn(fc.Model(scores, loadings, loss="kl"), counts)
    assert (values == values.round()).all()
    assert np.mean((values - mean) ** 2 / (mean + dispersion * mean**2)) == pytest.approx(1, abs=0.08)


def test_heavy_tails_and_unequal_variances_are_kept():
    rng, scores, loadings, mean = positive(2000)
    spread = np.geomspace(0.1, 10, 60)
    noise = rng.standard_t(5, mean.shape) * spread
    left = drawn(fc.Model(scores, loadings), mean + noise + 3) - mean
    np.testing.assert_allclose(left.std(axis=0), noise.std(axis=0), rtol=0.15)
    assert stats.kurtosis((left / spread).ravel()) > 2
    assert abs((left / spread).mean()) < 0.02
    assert abs(np.corrcoef((left / spread).ravel(), (noise / spread).ravel())[0, 1]) < 0.02


@pytest.mark.parametrize(("loss", "form"), [("kl", np.asarray), ("squared", np.log1p), ("kl", np.sqrt)])
def test_sparse_data_stay_as_sparse_and_keep_their_depths(loss, form):
    rng, _, _, mean = positive(4100, 300, level=0.1)
    values = form(rng.poisson(mean).astype(float))
    model = fc.fit_nmf(sparse.csr_array(values), 3, loss=loss, n_starts=1)
    copy = fc.replicate(model, sparse.csr_array(values))
    assert copy["data"].matrix.is_sparse
    assert copy["data"].matrix.stored == pytest.approx(np.count_nonzero(values), rel=0.05)
    assert np.corrcoef(copy.to_frame().sum(axis=1), values.sum(axis=1))[0, 1] > 0.85


@pytest.mark.parametrize("loss", ["is", 0.5, "squared"])
def test_the_mean_of_draws_is_the_fit(loss):
    rng, scores, loadings, mean = positive(60, 20)
    values = mean * rng.gamma(40, 1 / 40, mean.shape)
    draws = np.array([drawn(fc.Model(scores, loadings, loss=loss), values, seed) for seed in range(40)])
    assert draws.min() > 0 or loss == "squared"
    assert np.median(np.abs(draws.mean(axis=0) / mean - 1)) < 0.03


def root_mean_squares(model, values, n_draws=8):
    """Of each feature's residuals, in draws over that in the data."""
    fit = model.fitted().to_numpy()
    squares = np.mean([np.square(drawn(model, values, seed) - fit) for seed in range(n_draws)], axis=(0, 1))
    return np.sqrt(squares / np.square(values - fit).mean(axis=0))


@pytest.mark.parametrize("power", [0, 0.5, 1])
def test_amounts_with_many_zeros_keep_the_size_of_their_residuals(power):
    rng = np.random.default_rng(0)
    scores = rng.gamma(0.6, 8, (200, 1)) * (rng.random((200, 1)) < 0.6)
    loadings = rng.uniform(1, 2, (30, 1))
    mean = scores @ loadings.T
    values = np.maximum(mean + 0.25 * mean**power * rng.standard_normal(mean.shape), 0) * (mean > 0)
    model = fc.Model(scores + 0.01, loadings)
    np.testing.assert_allclose(root_mean_squares(model, values), 1, atol=0.25)


def test_real_lipids_keep_the_size_of_their_residuals(shared_data):
    values = pd.read_csv(shared_data / "real/nutrimouse/lipid.csv.gz", index_col=0).to_numpy()
    model = fc.fit_factors(values, 4, loss="squared", n_starts=1)
    *others, largest = np.sort(root_mean_squares(model, values))
    np.testing.assert_allclose(others, 1, atol=0.3)
    # One lipid is fitted to well within its least detected value, which no draw with that mean can be.
    assert largest < 1.7
    assert np.mean(drawn(model, values) == 0) == pytest.approx(np.mean(values == 0), abs=0.03)


def test_arrays_without_ids_can_be_checked_again():
    rng, scores, loadings, mean = positive(50, 20)
    model = fc.Model(scores, loadings, loss="kl")
    assert fc.decompose(model, fc.replicate(model, rng.poisson(mean))).views["r2"].iloc[0] > 0.3
