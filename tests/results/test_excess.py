import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse, stats

import factorcheck as fc
from factorcheck.stats import expected
from tests.results.twin import ALL_KNOWN, random_study, stored

DISTRIBUTIONS = [("kl", None), ("poisson", "log"), ("nb", "log"), ("nb", "identity"), ("bernoulli", None)]


def expected_by_summing(twin):
    fit, total = twin.fit, 0
    for count in range(2 if twin.loss == "bernoulli" else int(60 * fit.max())):
        if twin.loss == "nb":
            chance = stats.nbinom.pmf(count, 1 / twin.dispersion, 1 / (1 + twin.dispersion * fit))
        else:
            chance = (stats.bernoulli if twin.loss == "bernoulli" else stats.poisson).pmf(count, fit)
        total = total + chance * type(twin)(**vars(twin) | {"x": count + 0 * twin.x}).divergence(fit)
    return total


def drawn(loss, link=None, n=400, p=300, seed=0):
    """A model with depths over two decades and means over three, and data that follow it exactly."""
    rng = np.random.default_rng(seed)
    z, w = rng.gamma(1, size=(n, 3)), rng.gamma(1, size=(p, 3))
    sizes, rates = 10 ** rng.uniform(-1, 1, n), 10 ** rng.uniform(-2, 1, p)
    terms = {"dispersion": rng.uniform(0.05, 1, p)} if loss == "nb" else {}
    if loss == "bernoulli":
        model = fc.Model(z - 1, w - 1, intercepts=np.log(rates) / 2, loss=loss)
    elif link == "log":
        model = fc.Model(
            z - 1, (w - 1) / 5, intercepts=np.log(rates), loss=loss, link=link, size_factors=sizes, **terms
        )
    else:
        model = fc.Model(z * sizes[:, None], w * rates[:, None], loss=loss, link=link, **terms)
    fit = model.predictor("data")
    if fit.family.fixes_distribution:
        return model, fit.family.draw(fit.mean(), rng)
    return model, fit.mean() * rng.gamma(8, 1 / 8, (n, p)) if loss == "is" else rng.normal(fit.mean())


@pytest.mark.parametrize(
    ("loss", "link"), [("kl", None), ("poisson", "softplus"), ("nb", None), ("bernoulli", None)]
)
@pytest.mark.parametrize("storage", ["dense", "sparse"])
def test_excess_is_the_loss_over_the_sum_of_all_that_could_have_been(loss, link, storage):
    model, frames, twins = random_study(0, loss, link, known=ALL_KNOWN[: 1 if loss == "bernoulli" else 3])
    with fc.options(block_rows=7):
        residuals = fc.inspect_residuals(model, stored(frames, storage))
    twin = twins["b"]
    losses, expectations = twin.divergence(twin.fit), expected_by_summing(twin)
    for axis, table in enumerate((residuals.features, residuals.samples)):
        with np.errstate(invalid="ignore"):
            ratios = np.nansum(losses, axis) / np.nansum(expectations, axis)
        assert_allclose(table.loc["b", "excess"], ratios, rtol=1e-5)


@pytest.mark.parametrize(("loss", "link"), [*DISTRIBUTIONS, ("squared", None), ("is", None)])
def test_where_the_model_holds_excess_is_1_and_quantile_residuals_are_normal(loss, link):
    model, x = drawn(loss, link)
    residuals = fc.inspect_residuals(model, x)
    for axis, table in enumerate((residuals.features, residuals.samples)):
        assert table["excess"].mean() == pytest.approx(1, abs=0.03)
        assert abs(stats.spearmanr(table["excess"], model.predictor("data").mean().sum(axis))[0]) < 0.15
    values = residuals.matrix("data", "quantile").to_numpy()
    assert stats.kstest(values.ravel(), "norm").pvalue > 0.001
    assert abs(np.corrcoef(values[:, 1:].ravel(), values[:, :-1].ravel())[0, 1]) < 0.01


@pytest.mark.parametrize(("loss", "link"), [("kl", None), ("nb", "log"), ("squared", None)])
def test_the_worst_fitted_are_those_that_were_spoiled(loss, link):
    model, x = drawn(loss, link)
    rng, row, column = np.random.default_rng(1), np.argsort(x.sum(1))[200], np.argsort(x.sum(0))[150]
    by_row, by_column = x.copy(), x.copy()
    by_row[row], by_column[:, column] = rng.permutation(x[row]), rng.permutation(x[:, column])
    assert fc.inspect_residuals(model, by_row).worst_samples(1).index[0] == ("data", row)
    assert fc.inspect_residuals(model, by_column).worst_features(1).index[0] == ("data", column)


def test_squared_error_of_counts_does_not_blame_the_deep_samples():
    model, x = drawn("kl")
    samples = fc.inspect_residuals(fc.Model(model.scores, model.loadings["data"]), x).samples
    assert stats.spearmanr(samples["rmse"], x.sum(axis=1))[0] > 0.9
    assert abs(stats.spearmanr(samples["excess"], x.sum(axis=1))[0]) < 0.15


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_a_sample_that_lacks_the_quiet_features_is_not_worse_for_it(convert):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 400)) * np.repeat([1, 10], 200)
    x[:50, :200], x[50] = np.nan, np.nan
    excess = fc.inspect_residuals(fc.Model(np.zeros(200), np.zeros(400)), convert(x)).samples["excess"]
    assert_allclose(
        [excess.iloc[:50].mean(), excess.iloc[50], excess.iloc[51:].mean()], [1, np.nan, 1], atol=0.04
    )


def test_kl_of_fractions_is_judged_by_peers_in_any_unit():
    model, x = drawn("kl")
    tables = [
        fc.inspect_residuals(fc.Model(model.scores * unit, model.loadings, loss="kl"), x * unit).samples[
            "excess"
        ]
        for unit in (0.001, 70.3)
    ]
    assert_allclose(*tables)
    assert tables[0].mean() == pytest.approx(1, abs=0.03)


def test_a_large_sparse_view_is_sampled_closely(monkeypatch):
    model, x = drawn("kl", n=900, p=2100)
    x[3] = np.nan
    exact = fc.inspect_residuals(model, sparse.csr_array(x))
    monkeypatch.setattr(expected, "EXACT_ENTRIES", 0)
    monkeypatch.setattr(expected, "SAMPLED_ROWS", 100)
    sampled = fc.inspect_residuals(model, sparse.csr_array(x))
    assert not exact.samples["excess"].equals(sampled.samples["excess"])
    assert_allclose(sampled.samples["excess"], exact.samples["excess"], rtol=0.04)
    assert_allclose(sampled.features["excess"], exact.features["excess"], rtol=0.12)


@pytest.mark.parametrize("loss", ["kl", "squared"])
def test_quantile_residuals_follow_the_seed_and_not_the_selection(loss):
    model, frames, twins = random_study(1, loss)
    whole = fc.inspect_residuals(model, frames).matrix("a", "quantile")
    chosen = {"samples": ["s9", "s2"], "features": ["a7", "a0", "a3"]}
    part = fc.inspect_residuals(model, stored(frames, "sparse")).matrix("a", "quantile", **chosen)
    assert_frame_equal(part, whole.loc[chosen["samples"], chosen["features"]])
    assert (whole.isna() == np.isnan(twins["a"].x)).all(axis=None)
    assert not whole.equals(fc.inspect_residuals(model, frames, seed=1).matrix("a", "quantile"))


def test_quantile_residuals_keep_growing_in_the_far_tails():
    model = fc.Model([1, 1, 1, 900], [1.0], loss="kl")
    values = fc.inspect_residuals(model, [1, 50, 500, 0]).matrix("data", "quantile").to_numpy().ravel()
    assert values[3] < -40 < -1 < values[0] < 2 < 15 < values[1] < 60 < values[2] < np.inf


def test_one_rare_mutation_makes_no_outlier(shared_data):
    residuals = fc.inspect_residuals(shared_data / "models" / "mofapy2_c_bernoulli" / "model.hdf5")
    assert (residuals.samples["excess"].xs("H096", level="sample") < 1).all()


def test_features_of_zeros_are_neither_the_worst_nor_a_pattern():
    model, x = drawn("poisson", "log", n=100)
    intercepts, x[:, :100] = model.intercepts["data"].to_numpy().copy(), 0
    intercepts[:100], intercepts[0] = -6, 3
    residuals = fc.inspect_residuals(model.with_terms(intercepts=intercepts), x)
    assert set(residuals.worst_features(300).loc["data"].index) & set(range(100)) == {0}
    assert not residuals.source.panel(residuals.study.view("data")).values[:, :100].any()
