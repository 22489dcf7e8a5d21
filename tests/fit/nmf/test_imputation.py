import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import factorcheck as fc


@pytest.mark.parametrize("loss", ["auto", "kl", "squared"])
@pytest.mark.parametrize("dispersion", [1, 2])
def test_a_model_of_complete_counts_fills_new_gaps_better_than_the_means(loss, dispersion):
    random = np.random.default_rng(301)
    scores = random.gamma(0.5, 1, (600, 5)) * random.lognormal(0, 0.5, (600, 1))
    mean = scores @ (random.gamma(0.5, 1, (5, 200)) * random.lognormal(0, 1, 200))
    old, new = np.split(random.poisson(random.gamma(1 / dispersion, dispersion * mean)).astype(float), 2)
    gaps = random.random(new.shape) < 0.1
    imputed = fc.impute(fc.fit_nmf(old, 5, loss=loss), np.where(gaps, np.nan, new))["data"].to_numpy()
    ours, means = (np.linalg.norm((fit - mean[300:])[gaps]) for fit in (imputed, old.mean(axis=0)))
    assert ours < means


def test_a_well_determined_model_of_complete_data_has_no_prior():
    random = np.random.default_rng(0)
    values = random.random((200, 3)) @ random.random((3, 100)) + 0.01 * random.random((200, 100))
    assert not fc.fit_nmf(values, 3, loss="squared").objective.gap_priors


def noisy(seed, shape=(60, 40), dispersion=2):
    """Counts with a tenth missing, and their means."""
    random = np.random.default_rng(seed)
    scores = random.gamma(0.5, 1, (shape[0], 5)) * random.lognormal(0, 0.5, (shape[0], 1))
    mean = scores @ (random.gamma(0.5, 1, (5, shape[1])) * random.lognormal(0, 1, shape[1]))
    counts = random.poisson(random.gamma(1 / dispersion, dispersion * mean))
    return np.where(random.random(shape) < 0.1, np.nan, counts), mean


def error_over_the_means(model, x, truth):
    gaps, imputed = np.isnan(x), fc.impute(model, x)["data"].to_numpy()
    ours, means = (np.linalg.norm((own - truth)[gaps]) for own in (imputed, np.nanmean(x, axis=0)))
    return ours / means


@pytest.mark.parametrize("loss", ["auto", "kl", "squared"])
def test_few_and_very_noisy_counts_are_imputed_better_than_by_the_means(loss):
    cases = [noisy(seed) for seed in range(6)]
    errors = [error_over_the_means(fc.fit_nmf(x, 5, loss=loss), x, mean) for x, mean in cases]
    assert max(errors) < 1
    assert np.median(errors) < 0.9


@pytest.mark.parametrize("is_complete", [False, True])
def test_an_inflated_fit_is_not_what_is_imputed(shared_data, is_complete):
    counts = pd.read_csv(shared_data / "real/infant_gut/genera.csv.gz", index_col=0).to_numpy(float)
    x = np.where(np.random.default_rng(0).random(counts.shape) < 0.1, np.nan, counts)
    old, new = (counts[::2], slice(1, None, 2)) if is_complete else (x, slice(None))
    assert error_over_the_means(fc.fit_nmf(old, 6, loss="nb"), x[new], counts[new]) < 1


def test_a_well_determined_fit_is_imputed_as_it_is():
    random = np.random.default_rng(0)
    x = random.random((200, 3)) @ random.random((3, 100)) + 0.01 * random.random((200, 100))
    x[gaps := random.random(x.shape) < 0.1] = np.nan
    model = fc.fit_nmf(x, 3)
    assert_allclose(fc.impute(model, x)["data"].to_numpy()[gaps], model.fitted().to_numpy()[gaps], atol=1e-4)


def test_a_sample_is_imputed_alike_whatever_comes_with_it_and_in_any_order(tmp_path):
    x = pd.DataFrame(noisy(0)[0]).rename(index="s{}".format, columns="f{}".format)
    x.iloc[:5, 7] = np.nan
    fc.fit_nmf(x, 5, loss="kl").save(tmp_path / "model.h5")
    model = fc.read_model(tmp_path / "model.h5")
    assert model.objective.blends["data"].of_fit < 1
    whole = fc.impute(model, x)["data"]
    some = fc.impute(model, x.iloc[4::-1, ::-1])["data"]
    assert_allclose(some, whole.loc[some.index, some.columns], rtol=1e-4)
    assert (whole >= 0).all(axis=None)


@pytest.mark.parametrize(
    "keywords", [{"outliers": True}, {"groups": np.arange(60) % 2}, {"specific_rank": 1}]
)
def test_views_that_lack_samples_are_blended_too(keywords):
    x = pd.DataFrame(noisy(1)[0]).rename(index="s{}".format)
    data = {"a": x.iloc[:, :25], "b": x.iloc[10:, 25:]}
    model = fc.fit_nmf(data, 3, loss="kl", **keywords)
    assert set(model.objective.blends) == {"a", "b"}
    imputed = fc.impute(model, data, groups=keywords.get("groups"))["b"]
    assert_allclose(imputed[:10], model.fitted("b")[:10], rtol=1e-2, atol=1e-2)
    assert np.isfinite(imputed).all(axis=None)


def test_large_data_are_validated_on_their_subsample(monkeypatch):
    monkeypatch.setattr("factorcheck.fit.nmf.problem.SUBSAMPLE_ENTRIES", 10_000)
    monkeypatch.setattr("factorcheck.fit.nmf.problem.SUBSAMPLE_ROWS", 300)
    x, mean = noisy(2, (1600, 40))
    assert error_over_the_means(fc.fit_nmf(sparse.csr_array(x), 5, loss="squared"), x, mean) < 0.9


def test_a_hypermutated_tumour_does_not_talk_the_blend_out_of_a_good_fit(shared_data):
    (path,) = (shared_data / "real/breast_signatures").glob("catalogue*")
    counts, errors = pd.read_csv(path, sep="\t", index_col=0).T.to_numpy(float), []
    for seed in range(50, 55):
        x = np.where(np.random.default_rng(seed).random(counts.shape) < 0.1, np.nan, counts)
        errors.append(error_over_the_means(fc.fit_nmf(x, 4), x, counts))
    assert np.median(errors) < 0.6


def test_an_exact_fit_does_not_run_away_at_its_gaps():
    x = np.log1p([[0, np.nan, 4, np.nan], [0, 0, 0, 12], [np.nan, 0, 2, np.nan]])
    assert fc.fit_nmf(x, 2).fitted().to_numpy().max() < 2 * np.nanmax(x)


def test_samples_of_a_tenth_of_the_depth_are_not_imputed_at_the_usual_one(shared_data):
    counts = pd.read_csv(shared_data / "real/infant_gut/genera.csv.gz", index_col=0).to_numpy(int)
    random = np.random.default_rng(0)
    gaps, shallow = random.random(counts.shape) < 0.1, random.binomial(counts, 0.1)
    model = fc.fit_nmf(np.where(gaps, np.nan, counts), 5)
    assert model.objective.blends["data"].of_fit < 1
    imputed = fc.impute(model, np.where(gaps, np.nan, shallow))["data"].to_numpy()
    # The plain means give ten times the truth. The blend keeps a margin of two, and a prior on the depth.
    assert 0.6 < imputed[gaps].sum() / shallow[gaps].sum() < 2.5
