import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse

import factorcheck as fc
from factorcheck.families.kullback_leibler import KULLBACK_LEIBLER
from factorcheck.linalg import solver
from factorcheck.linalg.terms import LossTerm
from factorcheck.matrix.base import InMemory
from factorcheck.model.objective import Objective
from factorcheck.model.predictor import Predictor

nan = np.nan
W = np.array([[1.0, 0], [1, 1], [0, 2]])
STORAGES = [np.asarray, sparse.csr_array]


def topics(scores):
    return [note.topic for note in scores.attrs["notes"]]


@pytest.mark.parametrize("storage", STORAGES)
def test_least_squares_with_the_models_intercepts(storage):
    model = fc.Model(np.eye(2), W, intercepts=[10, 20, 30])
    new = np.array([[12, 21, 28], [13, 20, 30], [12, nan, 28], [12, nan, nan], [nan, 21, nan], [nan] * 3])
    expected = [[2, -1], [5 / 3, -1 / 3], [2, -1], [2, nan], [nan, nan], [nan, nan]]
    scores = fc.project(model, storage(new))
    np.testing.assert_allclose(scores, expected, atol=1e-12)
    assert topics(scores) == ["undetermined", "unobserved"]
    assert "not determined by the observed features" in scores.attrs["notes"][0].message
    for row in range(5):
        np.testing.assert_allclose(fc.project(model, storage(new[[row]])), [expected[row]], atol=1e-12)


def test_non_negative_scores_are_refitted_not_clipped():
    model = fc.Model(np.eye(2), W, nonnegative=True)
    np.testing.assert_allclose(fc.project(model, np.array([[4, 1, 0]])), [[2.5, 0]], atol=1e-12)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("nonnegative", [False, True])
def test_agrees_with_scipy_row_by_row(storage, nonnegative, monkeypatch):
    rng = np.random.default_rng(0)
    loadings, b = rng.random((40, 8)) * np.logspace(-6, 6, 8), rng.normal(size=40)
    x = np.where(rng.random((60, 40)) < 0.3, nan, rng.poisson(1, (60, 40)))
    monkeypatch.setattr(solver, "BATCH_ENTRIES", 25 * 64)
    with fc.options(block_rows=7):
        scores = fc.project(fc.Model(np.eye(8), loadings, intercepts=b, nonnegative=nonnegative), storage(x))
    size = np.linalg.norm(loadings, axis=0)
    for row, found in zip(x, scores.to_numpy(), strict=True):
        seen = ~np.isnan(row)
        solve = optimize.nnls if nonnegative else np.linalg.lstsq
        np.testing.assert_allclose(
            found * size, solve((loadings / size)[seen], (row - b)[seen])[0], atol=1e-9
        )


def test_one_feature_too_few_is_always_noticed():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(300, 500))
    x[np.argsort(rng.random(x.shape), axis=1) >= 9] = nan
    assert fc.project(fc.Model(np.eye(10), rng.normal(size=(500, 10))), x).isna().all(axis=None)


def test_only_the_repeated_factors_are_undetermined():
    loadings = np.random.default_rng(2).normal(size=(20, 3))[:, [0, 1, 1, 2]]
    scores = fc.project(fc.Model(np.eye(4), loadings), (loadings @ [1, 2, 3, 4])[None])
    np.testing.assert_allclose(scores, [[1, nan, nan, 4]])


def drawn(loss, link, rng):
    """A model's parts, and data with gaps that suit its loss."""
    if link or loss == "bernoulli":
        loadings, b = rng.normal(size=(80, 4)) / 2, rng.normal(size=80)
        eta = rng.normal(size=(12, 4)) @ loadings.T + b
        x = rng.poisson(np.exp(eta)) if link else rng.random(eta.shape) < 1 / (1 + np.exp(-eta))
    else:
        loadings, b = rng.gamma(0.5, size=(80, 4)) + 0.01, np.zeros(80)
        mean = (rng.gamma(0.5, size=(12, 4)) + np.array([0.3, 0, 0, 0])) @ loadings.T
        x = rng.poisson(mean) if loss in ("kl", 1.5, 3) else rng.gamma(4, mean / 4)
    return loadings, b, np.where(rng.random(x.shape) < 0.2, nan, x)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(
    ("loss", "link"),
    [
        *((name, None) for name in ("kl", "is", 0.5, 1.5, 3, "bernoulli")),
        ("poisson", "log"),
        ("poisson", "softplus"),
    ],
)
def test_every_loss_reaches_its_optimum(loss, link, storage):
    loadings, b, x = drawn(loss, link, np.random.default_rng(3))
    bounded = not b.any()
    model = fc.Model(np.eye(4), loadings, intercepts=b, loss=loss, link=link, nonnegative=bounded)
    scores = fc.project(model, storage(x)).to_numpy()
    np.testing.assert_allclose(fc.project(model, storage(x[[5]])), scores[[5]], atol=1e-10)
    for row, found in zip(x, scores, strict=True):
        seen = ~np.isnan(row)

        def cost(z, row=row, seen=seen):
            return model.losses["data"].divergence(row[seen], (loadings @ z + b)[seen]).sum()

        bounds = [(1e-12 if bounded else None, None)] * 4
        best = optimize.minimize(cost, np.full(4, 0.5), bounds=bounds, tol=1e-14)
        assert cost(found) <= best.fun + 1e-8
        # Some of these losses have several minima, so the place is checked by a search from the answer.
        np.testing.assert_allclose(
            found, optimize.minimize(cost, found, bounds=bounds, tol=1e-14).x, atol=1e-5
        )


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_kl_in_any_units_with_empty_rows_and_unknown_features(unit):
    model = fc.Model([1.0, 2], [1.0, 3, 0], loss="kl")
    scores = fc.project(model, unit * np.array([[2, 6, 5], [0, 2, 0], [0, 0, 0]]))
    np.testing.assert_allclose(scores / unit, [[2], [0.5], [0]], atol=1e-10)
    assert topics(scores) == ["unseen", *["far"] * (unit > 1), "projection"]


def test_kl_with_fewer_counts_than_factors():
    rng = np.random.default_rng(4)
    loadings = rng.gamma(0.2, size=(200, 10)) * (rng.random((200, 10)) < 0.6)
    x = rng.poisson(0.02, (200, 200)) * loadings.any(axis=1)
    scores = fc.project(fc.Model(np.eye(10), loadings, loss="kl", nonnegative=True), x).to_numpy()
    slope = (1 - np.divide(x, scores @ loadings.T, out=np.zeros(x.shape), where=x > 0)) @ loadings
    assert slope.min() > -1e-5
    assert np.abs(slope * scores).max() < 1e-6


def test_kl_with_signed_factors():
    model = fc.Model([-1.0, 1], [1.0, -1, 0.5], intercepts=[5, 5, 5], loss="kl")
    np.testing.assert_allclose(fc.project(model, np.array([[3, 7, 4]])), [[-2]])


@pytest.mark.parametrize(
    ("loss", "link", "row"), [("bernoulli", None, [1, 1, 0, 1]), ("poisson", "log", [0, 0, 2, 2])]
)
def test_a_score_that_runs_to_infinity_is_nan(loss, link, row):
    model = fc.Model(np.eye(2), [[1.0, 0], [2, 0], [0, 1], [0, 1]], loss=loss, link=link)
    scores = fc.project(model, np.array([row]))
    np.testing.assert_allclose(scores, [[nan, np.log(2) if link else 0]], atol=1e-8)
    assert topics(scores) == ["unbounded"]


def test_weights_penalties_and_outliers_of_a_fit():
    rng = np.random.default_rng(5)
    loadings, weights = rng.random((50, 3)), rng.uniform(0.5, 2, 50)
    x = rng.random((8, 3)) @ loadings.T + 0.1 * rng.normal(size=(8, 50)) + 30 * (rng.random((8, 50)) < 0.1)
    objective = Objective(l1=[0.1, 0.2, 0], l2=[1, 0, 2], outlier_thresholds={"data": [0.2] * 50})
    model = fc.Model(np.eye(3), loadings, nonnegative=True).with_details(
        weights={"data": pd.Series(weights)}, objective=objective
    )
    for row, found in zip(x, fc.project(model, x).to_numpy(), strict=True):

        def cost(z, row=row):
            size = np.abs(row - loadings @ z)
            huber = np.where(size < 0.2, size**2 / 2, 0.2 * size - 0.02)
            return weights @ huber + z @ objective.l1 + z**2 @ objective.l2 / 2

        best = optimize.minimize(cost, np.ones(3), bounds=[(0, None)] * 3, tol=1e-14)
        np.testing.assert_allclose(found, best.x, atol=1e-4)


def test_views_with_different_losses_are_solved_together():
    model = fc.Model([1.0, 2], {"a": [2.0], "b": [1.0]}, loss={"b": "bernoulli"})
    found = fc.project(model, {"a": [[1.0]], "b": [[1]]}).iloc[0, 0]
    assert 2 * (1 - 2 * found) + 1 - 1 / (1 + np.exp(-found)) == pytest.approx(0, abs=1e-10)


def test_kl_with_outliers_agrees_with_visiting_the_zeros():
    rng = np.random.default_rng(6)
    loadings = rng.gamma(1, size=(60, 3))
    x = rng.poisson(rng.uniform(0.3, 0.6, (10, 3)) @ loadings.T) + 40.0 * (rng.random((10, 60)) < 0.05)
    predictor = Predictor.of(KULLBACK_LEIBLER, np.empty((10, 0)), loadings)
    term = LossTerm(InMemory(x), np.arange(10), predictor, rng.uniform(1, 2, 60), np.full(60, 2.0))
    scores = rng.uniform(0.3, 0.6, (10, 3))
    fast, slow = term.derivatives(scores, True), term.derivatives(scores, False)
    for name in slow:
        np.testing.assert_allclose(fast[name], slow[name], rtol=1e-5)


def test_a_factor_that_has_shrunk_to_nothing_scores_zero():
    x = np.array([[1.0, 2, 2]])
    dead = fc.Model(np.eye(2) * [1, 1e-57], W * [1, 1e-58])
    np.testing.assert_allclose(fc.project(dead, x), [[1.5, 0]])
    rescaled = fc.Model(np.eye(2) * [1, 1e20], W * [1, 1e-20])
    np.testing.assert_allclose(fc.project(rescaled, x), [[1, 1e20]])
