"""Counts, 0/1 data and covariates."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

import factorcheck as fc
from factorcheck.fit.factors import FactorFitter
from tests.fit.factors.planted import match, plant, plant_counts


def batches(planted):
    return pd.DataFrame({"batch": planted.batch.astype(str)})


def correlations(model, values):
    return np.abs(np.corrcoef(values, model.scores.T)[0, 1:])


def calls(scores, width, seed=0):
    rng = np.random.default_rng(seed)
    loadings = 2 * rng.normal(size=(scores.shape[1], width)) * (rng.random((scores.shape[1], width)) < 0.4)
    return (rng.random((len(scores), width)) < special.expit(scores @ loadings - 2)).astype(float)


def assert_projects_back(model, data, **known):
    projected = fc.project_model(model, data, **known)
    np.testing.assert_allclose(projected.scores, model.scores, atol=2e-3)
    for view, sizes in model.size_factors.items():
        np.testing.assert_allclose(projected.size_factors[view], sizes, rtol=2e-3)


@pytest.fixture(scope="module")
def planted():
    return plant_counts(200, 300, 4, batches=3, seed=11)


@pytest.fixture(scope="module")
def model(planted):
    return fc.fit_factors(planted.counts, covariates=batches(planted))


def test_planted_factors_under_batches_depth_and_overdispersion(planted, model):
    assert (model.loss, len(model.factors), model.fit.converged) == ({"data": "negative_binomial"}, 4, True)
    assert match(planted.scores, model.scores) > 0.97
    assert correlations(model, np.log(planted.counts.sum(axis=1))).max() < 0.25
    assert correlations(model, planted.batch == 1).max() < 0.05
    ratios = model.dispersion["data"] / planted.dispersion
    np.testing.assert_allclose(ratios.quantile([0.25, 0.5, 0.75]), [0.85, 1, 1.2], atol=0.1)
    assert_projects_back(model, planted.counts, covariates=batches(planted))


def test_strong_factors_move_the_totals_but_not_the_size_factors():
    planted = plant_counts(200, 300, 3, strength=1.2, seed=12)
    model = fc.fit_factors(planted.counts)
    assert len(model.factors) == 3
    assert np.log(planted.counts.sum(axis=1) / planted.depth).std() > 0.3
    assert np.log(model.size_factors["data"] / planted.depth).std() < 0.1


def test_given_size_factors_are_kept(planted):
    model = fc.fit_factors(planted.counts, size_factors=planted.depth, groups=planted.batch)
    np.testing.assert_allclose(model.size_factors["data"], planted.depth)
    assert len(model.factors) == 4
    assert_projects_back(model, planted.counts, size_factors=planted.depth, groups=planted.batch)


def test_factors_are_ordered_by_share_beyond_depth(planted):
    model = fc.fit_factors(planted.counts)
    assert fc.decompose(model, planted.counts).factors["share_beyond_depth"].is_monotonic_decreasing


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ((200, 300), {}),
        ((500, 300), {"mean": 0.02}),
        ((12, 2000), {"mean": 200, "dispersion": 0.05}),
        ((150, 80), {"mean": 50, "dispersion": 4}),
        ((100, 200), {"dispersion": 0}),
    ],
)
def test_count_noise_gives_no_factor(shape, settings):
    planted = plant_counts(*shape, 0, **settings)
    model = fc.fit_factors(planted.counts, loss="negative_binomial")
    assert not model.scores.any(axis=None)
    assert model.fit.converged
    assert model.fitted().to_numpy().sum() == pytest.approx(planted.counts.sum(), rel=0.1)


def test_few_samples_do_not_bias_the_dispersions():
    planted = plant_counts(12, 1500, 2, mean=300, dispersion=0.05, seed=3)
    ratios = fc.fit_factors(planted.counts).dispersion["data"] / planted.dispersion
    assert ratios.median() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(("loss", "mean"), [("poisson", 1e4), ("negative_binomial", 1e7)])
def test_huge_counts(loss, mean):
    planted = plant_counts(80, 100, 3, mean=mean, dispersion=0, seed=1)
    model = fc.fit_factors(planted.counts, loss=loss)
    assert (len(model.factors), model.fit.converged) == (3, True)
    assert np.median(np.abs(model.fitted() - planted.counts) / np.sqrt(planted.counts)) < 1


def test_views_of_every_kind_share_factors():
    counts = plant_counts(200, 150, 3, seed=2)
    rng = np.random.default_rng(0)
    views = {
        "counts": counts.counts,
        "calls": calls(counts.scores, 60),
        "levels": counts.scores @ rng.normal(size=(3, 40)) + 2 * rng.normal(size=(200, 40)),
    }
    views["calls"][:50] = views["counts"][150:] = np.nan
    model = fc.fit_factors(views)
    assert list(model.loss.values()) == ["negative_binomial", "bernoulli", "squared"]
    assert len(model.factors) == 3
    assert match(counts.scores, model.scores) > 0.93
    assert_projects_back(model, views)


def test_rare_calls_stay_finite_and_noise_gives_no_factor():
    rng = np.random.default_rng(4)
    scores = rng.normal(size=(150, 2))
    separated = np.column_stack(
        [scores[:, 0] > 2, scores[:, 0] == scores[:, 0].max(), np.zeros(150), np.ones(150)]
    )
    model = fc.fit_factors(np.hstack([separated, calls(scores, 80)]))
    assert (len(model.factors), model.fit.converged) == (2, True)
    assert model.loadings["data"].abs().max(axis=None) < 8
    np.testing.assert_allclose(model.fitted()[[2, 3]].mean(), [0, 1], atol=0.01)
    assert not fc.fit_factors(rng.random((150, 100)) < rng.beta(0.3, 3, 100)).scores.any(axis=None)


@pytest.mark.parametrize("seed", range(3))
def test_empty_and_rare_features_and_samples(planted, seed):
    counts = planted.counts.copy()
    counts[:, :6], counts[:, 6] = 0, np.nan
    counts[3, 1], counts[4, 2], counts[planted.batch == 0, 3] = 1, 50_000, 5
    counts[7], counts[8] = 0, np.nan
    counts[7, 6] = np.nan
    model = fc.fit_factors(counts, groups=planted.batch, seed=seed)
    assert (len(model.factors), model.fit.converged) == (4, True)
    assert not model.loadings["data"].loc[[0, 6]].any(axis=None)
    assert np.isfinite(model.intercepts["data"]).all(axis=None)
    assert model.scores.loc[[7, 8]].abs().max(axis=None) < 0.2
    assert {"constant", "unobserved"} <= set(model.notes["topic"])


@pytest.mark.parametrize("missing", [0, 0.2])
def test_storage_blocks_and_threads_do_not_matter(planted, missing):
    counts = np.where(np.random.default_rng(0).random(planted.counts.shape) < missing, np.nan, planted.counts)
    known = {"groups": planted.batch, "covariates": pd.DataFrame({"age": np.arange(200.0) % 37})}
    fits = []
    for threads in (1, 3):
        with fc.options(threads=threads, block_rows=45):
            fits.append(fc.fit_factors(sparse.csr_array(counts), **known))
    np.testing.assert_array_equal(fits[0].scores, fits[1].scores)
    np.testing.assert_allclose(fits[0].scores, fc.fit_factors(counts, **known).scores, atol=5e-3)
    assert_projects_back(fits[0], counts, **known)


def test_disk_and_dask_give_the_same_model(planted, model, tmp_path):
    array, anndata = pytest.importorskip("dask.array"), pytest.importorskip("anndata")
    anndata.AnnData(sparse.csr_matrix(planted.counts)).write_h5ad(tmp_path / "counts.h5ad")
    covariates = batches(planted)
    on_disk = fc.read_data(tmp_path / "counts.h5ad", lazy=True)
    fits = (
        fc.fit_factors(array.from_array(planted.counts, (70, -1)), covariates=covariates),
        fc.fit_factors(on_disk, covariates=covariates.set_axis(on_disk.samples)),
    )
    for other in fits:
        np.testing.assert_allclose(other.scores, model.scores, atol=5e-3)


def test_hidden_counts_do_not_affect_the_fit(planted):
    hidden = np.random.default_rng(0).random(planted.counts.shape) < 0.3
    one, other = (fc.fit_factors(np.where(hidden, own, planted.counts), holdout=hidden) for own in (0, 999))
    np.testing.assert_array_equal(one.scores, other.scores)


def test_a_warm_start_goes_on(planted, model):
    fitter = FactorFitter(fc.read_data(planted.counts), {}, covariates=batches(planted))
    assert match(model.scores.to_numpy(), fitter.fit(8, warm=fitter.fit(2)).scores) > 0.995


@pytest.mark.parametrize("missing", [0, 0.01, 0.3])
def test_a_gaussian_covariate_does_what_groups_do(missing):
    x, labels = plant(90, (100,), 2, missing=missing).views["view0"], np.array(["b", "a", "c"] * 30)
    x += 20 * np.outer(labels == "a", np.sin(np.arange(100)))
    covariates = pd.DataFrame({"site": labels})
    model = fc.fit_factors(x, covariates=covariates)
    np.testing.assert_allclose(model.fitted(), fc.fit_factors(x, groups=labels).fitted(), atol=0.05)
    assert_projects_back(model, x, covariates=covariates)


def test_without_factors_gaussian_coefficients_are_least_squares():
    rng = np.random.default_rng(0)
    covariates = pd.DataFrame({"year": rng.normal(2020, 2, 80), "dose": rng.gamma(1, 1e-6, 80)})
    x = (covariates - covariates.mean()).div(covariates.std()).to_numpy() @ rng.normal(size=(2, 30))
    x += rng.normal(size=x.shape)
    x[:10, 0] = np.nan
    model = fc.fit_factors(x, covariates=covariates)
    assert not model.scores.any(axis=None)
    for feature, first in ((0, 10), (1, 0)):
        design = np.column_stack([(covariates - covariates.mean())[first:], np.ones(80 - first)])
        slopes = np.linalg.lstsq(design, x[first:, feature])[0]
        np.testing.assert_allclose(model.coefficients["data"].loc[feature], slopes[:2], rtol=1e-3)
        np.testing.assert_allclose(model.fitted()[feature][first:], design @ slopes, atol=1e-4)


def test_a_view_that_lacks_a_batch():
    planted, labels = plant(120, (80, 60), 3, seed=5), np.arange(120) % 3
    views = {
        name: x + 3 * np.outer(labels == 1, np.cos(np.arange(x.shape[1])))
        for name, x in planted.views.items()
    }
    views["view1"][labels == 0] = np.nan
    model = fc.fit_factors(views, covariates=pd.DataFrame({"site": labels.astype(str)}))
    assert len(model.factors) == 3
    assert model.coefficients["view1"].abs().max(axis=None) < 5


@pytest.mark.parametrize(
    ("values", "loss", "message"),
    [
        (-1.0, "poisson", "negative"),
        (2.0, "bernoulli", "0 and 1"),
        (1.0, "kl", "fit_nmf"),
        (1e20, "nb", "cannot be counts"),
    ],
)
def test_data_or_losses_that_do_not_fit(values, loss, message):
    with pytest.raises(fc.InputError, match=message):
        fc.fit_factors(values * np.eye(20), loss=loss)


def test_real_calls_and_microbes(shared_data):
    folder = shared_data / "real" / "kostic"
    data = fc.read_data({"genera": folder / "genera.counts.tsv.gz", "mtb": folder / "mtb.tsv.gz"})
    model = fc.fit_factors(data)
    assert (model.loss["genera"], model.fit.converged) == ("negative_binomial", True)
    assert correlations(model, np.log(model.size_factors["genera"])).max() < 0.5
    assert_projects_back(model, data)


def test_cell_types_from_raw_counts(shared_data):
    anndata, neighbours = pytest.importorskip("anndata"), pytest.importorskip("sklearn.neighbors")
    cells = anndata.read_h5ad(shared_data / "real" / "kang" / "counts.h5ad")
    model = fc.fit_factors(cells, 10, covariates=["sample"])
    assert correlations(model, cells.obs["condition"] == cells.obs["condition"].iloc[0]).max() < 0.05
    scores, labels = model.scores.to_numpy(), cells.obs["celltype"].to_numpy(str)
    vote = neighbours.KNeighborsClassifier(15).fit(scores[::2], labels[::2])
    assert vote.score(scores[1::2], labels[1::2]) > 0.88


def test_one_feature_that_makes_up_a_huge_total_does_not_cost_the_factors():
    planted = plant_counts(80, 120, 3, mean=5, dispersion=0.5, strength=1.3, seed=10)
    model = fc.fit_factors(planted.counts)
    assert len(model.factors) == 3
    assert match(planted.scores, model.scores) > 0.93
