"""Size factors that were fitted with the scores are no baseline: the samples' totals are."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import nbinom

import factorcheck as fc


@pytest.fixture
def microbes(shared_data):
    """So erratic that the fitted size factors span thousands of times what the totals do."""
    return pd.read_csv(shared_data / "wild/biom_feature-table.tsv", sep="\t", skiprows=1, index_col=0).T


def plain_shares(model, x):
    """The explained fraction and the factors' shares, entry by entry."""
    family, is_seen = model.losses["data"], ~np.isnan(x)
    depths = model.depths["data"].to_numpy()
    start = np.log(np.outer(depths, np.nansum(x, axis=0) / (depths @ is_seen)))
    end = np.log(model.fitted().to_numpy())
    before, after = (family.divergence(x, eta) for eta in (start, end))
    secants, scores = (before - after) / (end - start), model.scores.to_numpy()
    corrections = np.log(model.size_factors["data"].to_numpy() / depths)
    slopes = np.linalg.lstsq(np.column_stack([scores, np.ones(len(x))]), corrections)[0]
    shares = []
    for own, loadings, slope in zip(scores.T, model.loadings["data"].to_numpy().T, slopes, strict=False):
        part = np.where(is_seen, np.outer(own, loadings + slope), np.nan)
        shares.append(np.nansum(secants * (part - np.nanmean(part, axis=0))) / np.nansum(before))
    return 1 - np.nansum(after) / np.nansum(before), shares


@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_shares_are_those_of_a_plain_sum(has_gaps, store):
    rng = np.random.default_rng(0)
    logs = rng.normal(size=(80, 2)) @ rng.normal(0, 0.8, (2, 40)) + rng.normal(2, 1, 40)
    x = rng.poisson(np.exp(logs) * rng.lognormal(0, 0.5, (80, 1))).astype(float)
    x[:30, :15] = np.nan if has_gaps else x[:30, :15]
    model = fc.fit_factors(x, 2, loss="negative_binomial")
    variance, (explained, shares) = fc.decompose(model, store(x)), plain_shares(model, x)
    assert variance.headline["explained"].item() == pytest.approx(explained)
    assert variance.factors["headline_share"].to_numpy() == pytest.approx(shares)


def test_the_baseline_is_the_same_for_every_fit(microbes):
    fits = [fc.fit_factors(microbes, rank, loss="poisson") for rank in (1, 4)]
    fits.append(fc.fit_factors(microbes, 2, loss="poisson", size_factors=microbes.sum(axis=1)))
    by_depth = [fc.decompose(own, microbes).views["depth_explained"].item() for own in fits]
    assert by_depth == pytest.approx([by_depth[2]] * 3)
    assert by_depth[2] > 0


def test_a_large_offset_under_a_link_is_explained(shared_data):
    x = pd.read_csv(shared_data / "real/citeseq/adt.csv.gz", index_col=0)
    variance = fc.decompose(fc.fit_factors(x, 8, loss="poisson"), x)
    offset = variance.headline["offset"].item()
    assert f"{offset:.1%}" in variance.notes.query("topic == 'offset'")["message"].item()


def test_compare_ranks_count_models_as_their_likelihoods_do(microbes):
    models = {
        "one": fc.fit_factors(microbes, 1),
        "more": fc.fit_factors(microbes, 4),
        "nmf": fc.fit_nmf(microbes, 5, loss="negative_binomial"),
    }
    likelihoods = []
    for model in models.values():
        dispersion = np.maximum(model.dispersion["data"].to_numpy(), 1e-8)
        chances = 1 / (1 + dispersion * model.fitted().to_numpy())
        likelihoods.append(nbinom.logpmf(microbes.to_numpy(), 1 / dispersion, chances).sum())
    explained = fc.compare(models, microbes).views["explained_beyond_depth"]
    assert list(np.argsort(explained.to_numpy())) == list(np.argsort(likelihoods))


@pytest.mark.parametrize(("n_kept", "least_share"), [(30, 0.8), (200, 0.4)])
def test_depth_is_that_of_all_features_not_of_the_fitted_ones(tmp_path, n_kept, least_share):
    rng = np.random.default_rng(0)
    logs = np.outer(rng.normal(size=100), np.arange(1000) < 30) + 2
    x = pd.DataFrame(rng.poisson(np.exp(logs))).rename(index="s{}".format, columns="g{}".format)
    fc.fit_factors(x, 1, top_features=n_kept).save(tmp_path / "model.h5")
    model, totals = fc.read_model(tmp_path / "model.h5"), x.sum(axis=1)
    assert model.predictor("data").known_depths == pytest.approx(totals / totals.median())
    for variance in (fc.decompose(model, x), fc.check_new(model, x).variance):
        assert variance.views["depth_explained"].item() < 0.2
        assert variance.factors["headline_share"].item() > least_share
