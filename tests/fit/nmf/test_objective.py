"""The fit against its objective, written out the slow way."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import factorcheck as fc
from factorcheck.core.vectors import padded, padded_width
from factorcheck.families.kullback_leibler import KULLBACK_LEIBLER
from factorcheck.fit.holdout import read_masks
from factorcheck.fit.nmf import NmfFitter
from factorcheck.matrix.stored import SparsityPattern


def objective(model, views):
    total = 0.0
    for name, x in views.items():
        fit = model.fitted(name).to_numpy()
        total += np.nansum(model.losses[name].divergence(x, fit) * model.weights[name].to_numpy())
        total += np.sum(pull_at_gaps(model, name, x)[0])
    return total


def pull_at_gaps(model, name, x):
    """The prior's loss at each entry, and its descent."""
    if name not in model.objective.gap_priors:
        return 0.0, 0.0
    prior = model.objective.gap_priors[name]
    misses = np.isnan(x) * (prior.means - model.scores.to_numpy() @ model.loadings[name].to_numpy().T)
    return prior.weights * misses**2 / 2, prior.weights * misses


@pytest.fixture
def gappy(random, counts):
    x = counts + 0.5
    x[random.random(x.shape) < 0.15] = np.nan
    return {"a": x[:, :25], "b": 100 * x[:, 25:]}


@pytest.mark.parametrize(
    "loss", ["squared", "kl", "is", 0.5, 1.5, 3, {"a": "kl", "b": "squared"}, {"a": "is", "b": "kl"}]
)
def test_the_fit_is_a_stationary_point_and_the_trace_is_its_loss(gappy, loss):
    model = fc.fit_nmf(gappy, 2, loss=loss, tolerance=1e-11)
    assert (np.diff(model.fit.trace) <= 0).all()
    assert model.fit.trace[-1] == pytest.approx(objective(model, gappy), rel=1e-6)
    scores = model.scores.to_numpy()
    for name, x in gappy.items():
        descent = np.nan_to_num(model.losses[name].descent(x, model.fitted(name).to_numpy()))
        descent += pull_at_gaps(model, name, x)[1] / model.weights[name].to_numpy()
        slope = descent.T @ scores / (np.abs(descent).T @ scores)
        loadings = model.loadings[name].to_numpy()
        assert slope.max() < 1e-3
        assert np.abs(slope * loadings / loadings.max()).max() < 1e-3


@pytest.mark.parametrize("loss", ["squared", "kl", "is"])
def test_equal_weights_divide_by_the_loss_of_the_means(gappy, loss):
    model = fc.fit_nmf(gappy, 2, loss=loss, view_weights={"b": 3})
    for name, weight in (("a", 1), ("b", 3)):
        null = np.nansum(model.losses[name].divergence(gappy[name], np.nanmean(gappy[name], axis=0)))
        assert_allclose(model.weights[name], weight / null)


@pytest.mark.parametrize("loss", ["squared", "kl", "is", {"a": "kl", "b": "squared"}])
def test_a_trial_fit_minimises_the_loss_plus_the_pull_at_its_gaps(gappy, loss):
    data = fc.read_data({name: np.nan_to_num(x) for name, x in gappy.items()})
    masks = read_masks({name: np.isnan(x) for name, x in gappy.items()}, data)
    model = NmfFitter(data, masks, loss=loss, tolerance=1e-11).fit(2, final=False)
    pull, scores, total = model.fit.settings["pull"], model.scores.to_numpy(), objective(model, gappy)
    for name, x in gappy.items():
        fit, means, own = model.fitted(name).to_numpy(), np.nanmean(x, axis=0), model.losses[name]
        descent = np.where(np.isnan(x), pull * (means - fit) / own.variance(means), own.descent(x, fit))
        assert (descent.T @ scores / (np.abs(descent).T @ scores)).max() < 1e-3
    assert 0 < pull < 0.2
    assert model.fit.trace[-1] == pytest.approx(total, rel=1e-6)


def test_no_weights_is_one_fit_to_the_views_side_by_side(counts):
    views = {"a": counts[:, :25] + 0.5, "b": 100 * counts[:, 25:]}
    joint = fc.fit_nmf(views, 2, loss="squared", view_weights="none", tolerance=1e-10)
    whole = fc.fit_nmf(np.hstack([*views.values()]), 2, loss="squared", view_weights="none", tolerance=1e-10)
    assert joint.fit.trace[-1] == pytest.approx(whole.fit.trace[-1], rel=1e-6)
    assert_allclose(joint.weights["a"], 1)


@pytest.mark.parametrize("loss", ["squared", "kl"])
@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_penalties_are_at_their_optimum(counts, loss, penalty):
    model = fc.fit_nmf(counts, 3, loss=loss, tolerance=1e-11, **{penalty: 0.02})
    plain = fc.fit_nmf(counts, 3, loss=loss)
    fitted, scores = model.fitted().to_numpy(), model.scores.to_numpy()
    cost = np.sum(scores * model.objective.l1 + scores**2 * model.objective.l2 / 2)
    # At the optimum, scores and loadings bear equal parts of the penalty.
    assert model.fit.trace[-1] == pytest.approx(objective(model, {"data": counts}) + 2 * cost, rel=1e-4)
    assert np.linalg.norm(fitted) < np.linalg.norm(plain.fitted())


@pytest.mark.parametrize("loss", ["squared", "kl"])
def test_the_l1_penalty_makes_loadings_sparser(planted, loss):
    plain, sparser = (fc.fit_nmf(planted[1]["a"], 5, loss=loss, l1=l1).loadings["data"] for l1 in (0, 0.2))
    assert (sparser < 1e-6).sum().sum() > (plain < 1e-6).sum().sum()


@pytest.mark.parametrize("loss", ["squared", "kl"])
def test_a_penalty_that_empties_factors_says_so(counts, loss):
    model = fc.fit_nmf(counts, 8, loss=loss, l1=1)
    assert "came out empty" in model.notes["message"].item()
    assert not model.scores.iloc[:, -1].any()


@pytest.mark.parametrize("loss", ["squared", "kl", "is", {"a": "kl", "b": "squared"}])
@pytest.mark.parametrize("keywords", [{}, {"l1": 0.01, "l2": 0.01}, {"outliers": True, "specific_rank": 1}])
def test_units_do_not_matter(gappy, loss, keywords):
    model = fc.fit_nmf(gappy, 2, loss=loss, max_iterations=30, **keywords)
    scaled = {"a": 1e-12 * gappy["a"], "b": 1e12 * gappy["b"]}
    other = fc.fit_nmf(scaled, 2, loss=loss, max_iterations=30, **keywords)
    assert_allclose(other.scores, model.scores, atol=1e-5)
    assert_allclose(other.loadings["a"] * 1e12, model.loadings["a"], atol=1e-5)


@pytest.mark.parametrize("loss", ["squared", "kl", 1.5])
@pytest.mark.parametrize("outliers", [False, True])
def test_storage_does_not_matter(random, counts, loss, outliers):
    counts[random.random(counts.shape) < 0.05] = np.nan
    keywords = {"loss": loss, "outliers": outliers, "max_iterations": 30}
    model = fc.fit_nmf(counts, 3, **keywords)
    with fc.options(block_rows=23):
        other = fc.fit_nmf(sparse.csc_array(counts), 3, **keywords)
    assert_allclose(other.fitted(), model.fitted(), atol=1e-6)


@pytest.fixture
def large(random):
    """Enough entries for float32 and for several blocks."""
    return random.poisson(random.gamma(0.5, 1, (500, 5)) @ random.gamma(0.5, 1, (5, 400))).astype("f")


@pytest.mark.parametrize("loss", ["squared", "kl"])
def test_threads_do_not_matter_and_float32_gives_the_loss(large, loss):
    large[::7, ::5] = np.nan
    models = []
    for threads in (1, 3):
        with fc.options(threads=threads):
            models.append(fc.fit_nmf(large, 5, loss=loss, n_starts=2, seed=3))
    assert models[0].scores.equals(models[1].scores)
    assert models[0].loadings["data"].equals(models[1].loadings["data"])
    assert models[0].fit.trace[-1] == pytest.approx(objective(models[0], {"data": large}), rel=1e-3)


def test_a_fit_too_close_for_float32_goes_on_in_float64(random):
    x = np.outer(random.gamma(2, 1, 500), random.gamma(2, 1, 400)) * random.normal(1, 1e-5, (500, 400))
    model = fc.fit_nmf(x, 1)
    assert model.fit.trace[-1] == pytest.approx(objective(model, {"data": x}), rel=1e-3)


def test_a_huge_sparse_matrix_is_never_expanded():
    rows = np.arange(100_000)
    x = sparse.csr_array((np.full(len(rows), 2.0), (rows, rows % 50_000)))
    hidden = sparse.csr_array(([True], ([0], [1])), x.shape)
    assert fc.fit_nmf(x, 1, loss="kl", holdout=hidden).fit.converged


def test_under_kl_no_count_is_fitted_as_zero(random):
    x = random.poisson(0.05, (80, 60))
    assert (fc.fit_nmf(x, 6, loss="kl").fitted().to_numpy()[x > 0] > 0).all()


@pytest.mark.parametrize("loss", ["squared", "kl"])
def test_factors_come_in_order_of_share(planted, loss):
    model = fc.fit_nmf(planted[1], 3, specific_rank=2, loss=loss)
    shares = fc.decompose(model, planted[1]).pooled_factors.loc["equal", "headline_share"]
    assert shares.is_monotonic_decreasing
    assert_allclose(np.square(model.scores).mean(), 1)


def test_more_starts_are_no_worse(counts):
    one, many = (fc.fit_nmf(counts, 8, n_starts=number).fit.trace[-1] for number in (1, 6))
    assert many < one


@pytest.mark.parametrize(("rank", "dtype"), [(3, np.float64), (20, np.float32), (70, np.float32)])
def test_products_over_stored_entries(random, rank, dtype):
    x = sparse.random_array((30, 20), density=0.2, format="csr", dtype=dtype, rng=random)
    scores, loadings = (padded(random.random((size, rank)), dtype) for size in x.shape)
    assert scores.shape[1] == padded_width(rank) >= rank
    places = SparsityPattern.of(x.indices, x.indptr)
    assert_allclose(places.fits(scores, loadings), (scores @ loadings.T)[x.nonzero()], rtol=1e-5)
    assert_allclose(places.gather(x.data, loadings, np.ones_like(scores)), 1 + x @ loadings, rtol=1e-5)
    assert_allclose(places.scatter(x.data, scores, np.ones_like(loadings)), 1 + x.T @ scores, rtol=1e-5)


def test_the_vectorised_logarithm(random):
    for fit in np.exp(random.uniform(-80, 80, 200)).astype("f"), random.uniform(0.5, 2, 200).astype("f"):
        for entry in range(len(fit)):
            values, ratios = np.eye(1, len(fit), entry, "f")[0], fit.copy()
            ratios, _, loss = KULLBACK_LEIBLER.count_parts(values, ratios, np.arange(len(fit)))
            assert -loss == pytest.approx(np.log(float(fit[entry])), rel=1e-6)
            assert_allclose(ratios, values / fit, rtol=1e-6)


def test_an_empty_row_is_a_sample_absent_from_that_view(planted):
    views = planted[1]
    blank = views["b"].copy()
    blank.iloc[:10] = np.nan
    one, other = (fc.fit_nmf({"a": views["a"], "b": b}, 4) for b in (blank, views["b"].iloc[10:]))
    pd.testing.assert_frame_equal(one.scores, other.scores, atol=1e-6)
