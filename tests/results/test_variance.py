from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse

import factorcheck as fc
from factorcheck.core.quantities import FACTOR_QUANTITIES, VIEW_QUANTITIES, WHOLE_VIEW_QUANTITIES
from tests.results.twin import (
    ALL_KNOWN,
    LOSSES,
    WITH_KNOWN,
    Twin,
    assert_columns,
    energy,
    random_study,
    stored,
)


def shared_of(variance):
    return (variance.factors.loc["a", "role"] == "shared").to_numpy()


@pytest.mark.parametrize(("loss", "link"), LOSSES)
@pytest.mark.parametrize("storage", ["dense", "sparse"])
@pytest.mark.parametrize(
    ("missing", "grouped", "own_scores"), [(0, False, False), (0.2, True, False), (0.6, False, True)]
)
def test_tables_equal_their_twins(loss, link, storage, missing, grouped, own_scores):
    model, frames, twins = random_study(
        1, loss, link, missing=missing, grouped=grouped, own_scores=own_scores
    )
    assert_equal_to_twins(model, frames, twins, storage)


@pytest.mark.parametrize(("loss", "link", "known"), WITH_KNOWN)
@pytest.mark.parametrize(
    ("storage", "missing", "grouped"), [("dense", 0.2, True), ("sparse", 0.2, True), ("sparse", 0, False)]
)
def test_tables_with_known_terms_equal_their_twins(loss, link, known, storage, missing, grouped):
    model, frames, twins = random_study(1, loss, link, missing=missing, grouped=grouped, known=known)
    variance = assert_equal_to_twins(model, frames, twins, storage)
    for view, twin in twins.items():
        if "covariates" in known:
            expected = dict(zip(["share", "share_beyond_depth"], np.array(twin.shares())[:, 3:], strict=True))
            assert_columns(variance.known.loc[view].iloc[-2:], expected)
        if grouped and twin.has_depth:
            with np.errstate(all="ignore"):
                across = np.nansum(twin.divergence(np.multiply(*twin.baseline(0 * twin.groups))))
            assert_allclose(variance.views.loc[view, "batch_explained"], 1 - twin.losses()[1] / across)


def assert_equal_to_twins(model, frames, twins, storage):
    grouped, own_scores = model.groups is not None, not model.has_common_scores
    with fc.options(block_rows=7):
        variance = fc.decompose(model, stored(frames, storage), active_share=0.01)
    assert variance.study.view("a").matrix.is_sparse == (storage == "sparse")
    assert list(variance.views) == [*VIEW_QUANTITIES, *WHOLE_VIEW_QUANTITIES]
    assert list(variance.factors) == list(FACTOR_QUANTITIES)
    shared = shared_of(variance)
    active = sum(twin.headline() > 0.01 for twin in twins.values())
    assert list(shared) == list((active >= 2) & (not own_scores))
    for view, twin in twins.items():
        assert_columns(variance.views.loc[view], twin.view_row(shared))
        assert_columns(variance.factors.loc[view], twin.factor_table())
        for code, group in enumerate(["early", "late"] if grouped else []):
            own = replace(twin, x=np.where((twin.groups == code)[:, None], twin.x, np.nan))
            assert_columns(variance.groups.loc[view, group], own.view_row(shared))
    return variance


@pytest.mark.parametrize("seed", range(8))
def test_identities(seed):
    model, frames, twins = random_study(seed, signed=seed % 2, missing=seed / 12, outliers=seed % 3 == 0)
    variance = fc.decompose(model, stored(frames, "sparse" if seed > 3 else "dense"))
    for totals, factors in ((variance.views, variance.factors), (variance.pooled, variance.pooled_factors)):
        sums = factors.groupby(level=0, sort=False).sum(numeric_only=True)
        assert_allclose(sums["share"] + totals["offset"], totals["r2"])
        assert_allclose(sums["deviance_share"], sums["share"])
        assert_allclose(totals[["shared_share", "specific_share", "offset"]].sum(axis=1), totals["r2"])
        assert_allclose(
            totals[["reconstruction_fraction", "fit_residual_cross", "offset"]].sum(axis=1), totals["r2"]
        )
        whole = totals["reconstruction_fraction"]
        assert_allclose(sums["energy_fraction"] + totals["factor_cross"], whole)
        assert_allclose(sums["sequential"], whole)
        assert_allclose(
            totals[["shared_fraction", "specific_fraction", "shared_specific_cross"]].sum(axis=1), whole
        )
    order = np.random.default_rng(seed).permutation(3)
    increments = variance.sequential([model.factors[k] for k in order])
    assert_allclose(increments.loc["b"], twins["b"].sequential(order), atol=1e-12)
    assert_allclose(increments.sum(axis=1), variance.views["reconstruction_fraction"])


@pytest.mark.parametrize("loss", ["squared", "kl"])
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_units_factor_scale_row_order_and_blocks_change_nothing(loss, unit):
    model, frames, _ = random_study(3, loss)
    scale = np.array([1e-6, 1, 1e5])
    other = fc.Model(
        model.scores.iloc[::-1] * scale,
        {view: loadings * unit / scale for view, loadings in model.loadings.items()},
        intercepts={view: intercepts * unit for view, intercepts in model.intercepts.items()},
        groups=model.groups,
        loss=loss,
    )
    expected = fc.decompose(model, frames)
    with fc.options(block_rows=1, threads=3):
        actual = fc.decompose(
            other, stored({view: x.sort_index() * unit for view, x in frames.items()}, "sparse")
        )
    assert_frame_equal(actual.factors, expected.factors, rtol=1e-9)
    assert_frame_equal(actual.pooled, expected.pooled, rtol=1e-9)


def test_threads_change_no_bit():
    model, frames, _ = random_study(4, "kl")
    tables = []
    for threads in (1, 4):
        with fc.options(threads=threads, block_rows=3):
            tables.append(fc.decompose(model, frames).factors)
    assert_frame_equal(*tables, check_exact=True)


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_a_near_perfect_fit_keeps_its_digits(convert):
    rng = np.random.default_rng(0)
    z, w = rng.gamma(1, size=(40, 2)) * (rng.random((40, 2)) < 0.5), rng.gamma(1, size=(12, 2))
    x = z @ w.T * (1 + 1e-9 * rng.standard_normal((40, 12)))
    model = fc.Model(z, w)
    assert_allclose(fc.decompose(model, convert(x)).views["residual_ss"], energy(x - z @ w.T), rtol=1e-5)
    residuals = fc.inspect_residuals(model, convert(x))
    assert_allclose(residuals.features["residual_ss"], np.square(x - z @ w.T).sum(axis=0), rtol=1e-4)


def test_huge_factors_that_cancel_keep_the_totals():
    rng = np.random.default_rng(0)
    z, w, x = rng.standard_normal((30, 2)), rng.standard_normal((8, 2)), rng.standard_normal((30, 8))
    plain = fc.decompose(fc.Model(z[:, :1], w[:, :1]), x).views
    padded = fc.decompose(fc.Model(z[:, [0, 1, 1]], w[:, [0, 1, 1]] * [1, 1e7, -1e7]), x).views
    columns = ["r2", "reconstruction_fraction", "fit_residual_cross"]
    assert_allclose(padded[columns], plain[columns], rtol=1e-6)


def test_unobserved_rows_and_columns_cannot_swamp_the_rest():
    rng = np.random.default_rng(0)
    z, w, x = rng.standard_normal((30, 2)), rng.standard_normal((8, 2)), rng.standard_normal((30, 8))
    z[0], w[0], x[0], x[:, 0] = 1e9, 1e9, np.nan, np.nan
    expected = fc.decompose(fc.Model(z[1:], w[1:]), x[1:, 1:]).factors
    assert_frame_equal(fc.decompose(fc.Model(z, w), x).factors, expected, rtol=1e-9)


def test_dependent_and_negligible_components_add_nothing():
    rng = np.random.default_rng(0)
    z, w = rng.standard_normal((30, 3)), rng.standard_normal((8, 3))
    model = fc.Model(z[:, [2, 0, 0, 1]] * [1e-9, 1, 3, 1], w[:, [2, 0, 0, 1]])
    variance = fc.decompose(model, rng.standard_normal((30, 8)))
    increments = variance.factors["sequential"].to_numpy()
    assert list(increments == 0) == [True, False, True, False]
    assert_allclose(increments.sum(), variance.views["reconstruction_fraction"])


def test_fitted_matrices_give_the_tables_of_their_factors():
    model, frames, twins = random_study(5, signed=True)
    parts = [
        {view: model.scores[names] @ model.loadings[view][names].T for view in twins}
        for names in (["Factor1", "Factor2"], ["Factor3"])
    ]
    by_parts = fc.Model.from_fitted(*parts, intercepts=model.intercepts, groups=model.groups)
    declared = fc.Model(
        model.scores,
        model.loadings,
        intercepts=model.intercepts,
        groups=model.groups,
        shared=["Factor1", "Factor2"],
    )
    actual, expected = fc.decompose(by_parts, frames), fc.decompose(declared, frames)
    assert list(actual.factors.loc["a"].index) == ["shared", "specific"]
    by_rank = ["factor_cross", "noise_share"]
    assert_frame_equal(actual.views.drop(columns=by_rank), expected.views.drop(columns=by_rank))
    for part in ("shared", "fitted"):
        assert_frame_equal(
            actual.cross_covariance("a", "b", part=part), expected.cross_covariance("a", "b", part=part)
        )
    assert_frame_equal(
        fc.inspect_residuals(by_parts, frames).features, fc.inspect_residuals(model, frames).features
    )
    assert actual.agreement["correlation"].isna().all()


def test_common_samples_equal_data_cut_to_them():
    model, frames, _ = random_study(6)
    cut = {view: x.loc[frames["b"].index] for view, x in frames.items()}
    actual, expected = fc.decompose(model, frames, samples="common"), fc.decompose(model, cut)
    assert_frame_equal(actual.views, expected.views)
    assert_frame_equal(actual.score_correlation, expected.score_correlation)


@pytest.mark.parametrize(
    ("loss", "link", "part"), [("squared", None, "shared"), ("poisson", "log", "fitted")]
)
def test_cross_covariance_and_its_strongest_pairs(loss, link, part):
    model, frames, twins = random_study(7, loss, link, signed=True)
    model = model.with_terms(shared=["Factor1", "Factor3"])
    variance = fc.decompose(model, frames)
    fits = [
        pd.DataFrame(twin.fit if part == "fitted" else twin.z[:, ::2] @ twin.w[:, ::2].T)[3:]
        for twin in twins.values()
    ]
    left, right = (fit - fit.groupby(twins["a"].groups[3:]).transform("mean") for fit in fits)
    table = variance.cross_covariance("a", "b", part=part)
    assert_allclose(table, left.T @ right / (23 - 2))
    assert table.attrs["n_samples"] == 23
    chosen = variance.cross_covariance("a", "b", part=part, features=["a4", "a1"], other_features="b2")
    assert_frame_equal(chosen, table.loc[["a4", "a1"], ["b2"]])
    top, expected = (
        variance.top_covariances("a", "b", part=part, n=5),
        table.stack().sort_values(key=abs)[::-1][:5],
    )
    assert list(zip(top["feature"], top["other_feature"], strict=True)) == list(expected.index)
    assert_allclose(top["covariance"], expected)


@pytest.mark.parametrize("grouped", [False, True])
def test_the_fitted_covariance_has_the_known_terms(grouped):
    model, frames, twins = random_study(7, "kl", grouped=grouped, known=ALL_KNOWN)
    fits = [pd.DataFrame(twin.fit[3:]) for twin in twins.values()]
    left, right = (fit - fit.groupby(twins["a"].groups[3:]).transform("mean") for fit in fits)
    table = fc.decompose(model, frames).cross_covariance("a", "b", part="fitted")
    assert_allclose(table, left.T @ right / (22 - grouped))


def test_strongest_covariances_over_many_tiles():
    rng = np.random.default_rng(0)
    z, w = rng.standard_normal((12, 3)), {view: rng.standard_normal((2500, 3)) for view in "ab"}
    variance = fc.decompose(fc.Model(z, w), {view: z @ own.T for view, own in w.items()})
    expected = np.sort(np.abs(w["a"] @ np.cov(z.T) @ w["b"].T), axis=None)[::-1][:30]
    assert_allclose(variance.top_covariances("a", "b", n=30)["covariance"].abs(), expected)


def test_an_infinite_loss_is_nan_with_its_count():
    model = fc.Model([0, 1, 2, 3], [1, 1], loss="kl")
    x = np.array([[1, 2], [1, 0], [2, 2], [3, 4]])
    for data in (x, sparse.csr_array(x)):
        variance, residuals = fc.decompose(model, data), fc.inspect_residuals(model, data)
        assert np.isnan(
            variance.views.loc["data", ["deviance_explained", "shared_share", "deviance_offset"]]
        ).all()
        assert np.isfinite(variance.views["r2"]).all()
        assert list(residuals.samples["divergence"].isna()) == [True, False, False, False]
        assert all(
            result.notes["message"].str.contains("at 2 entries").any() for result in (variance, residuals)
        )


@pytest.mark.parametrize("loss", ["kl", 0.5, 1.5])
def test_the_secant_is_the_slope_where_the_fit_meets_the_mean(loss):
    x = np.array([[1.0, 0, 0], [3, 0, 2], [2, 0, 0], [6, 0, 2]])
    z, w = np.array([[1.0, 1], [2, 1], [1, 2], [4, 2]]), np.array([[1.0, 1], [0, 0], [0.25, 0.5]])
    nudged = Twin(x[:, ::2], z * (1 + 1e-7), w[::2], np.zeros((1, 2)), np.zeros(4, int), loss, None)
    for data in (x, sparse.csr_array(x)):
        shares = fc.decompose(fc.Model(z, w, loss=loss), data).factors["deviance_share"]
        assert_allclose(shares, nudged.deviances()[1], rtol=1e-5)
