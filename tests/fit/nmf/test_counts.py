"""The negative binomial, batches, and the prediction of missing counts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import factorcheck as fc
from factorcheck.families import Family, resolve_family
from factorcheck.families.negative_binomial import NegativeBinomial
from factorcheck.fit.blend import blended
from factorcheck.fit.nmf import problem
from factorcheck.fit.nmf import scores as scores_module
from factorcheck.linalg.matching import cosines


def draw(seed, shape=(200, 100), rank=4, dispersion=0.5, n_groups=1):
    """Counts of unequal depth, their means, the loadings, and each sample's group and each group's scales."""
    rng = np.random.default_rng(seed)
    scores = rng.gamma(0.5, 1, (shape[0], rank)) * rng.lognormal(0, 0.5, (shape[0], 1))
    loadings = rng.gamma(0.5, 2, (shape[1], rank)) * rng.lognormal(0, 1, (shape[1], 1))
    groups = rng.integers(n_groups, size=shape[0])
    scales = rng.lognormal(0, 0.7 if n_groups > 1 else 0, (n_groups, shape[1]))
    mean = scores @ loadings.T * scales[groups]
    rate = mean * rng.gamma(1 / dispersion, dispersion, shape) if np.any(dispersion) else mean
    return rng.poisson(rate).astype(float), mean, loadings, groups, scales


def with_gaps(x, part=0.1):
    return np.where(np.random.default_rng(99).random(x.shape) < part, np.nan, x)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("dispersion", "loss"), [(0, "kl"), (0.1, "negative_binomial")])
def test_auto_chooses_by_the_dispersion_around_the_fit(seed, dispersion, loss):
    model = fc.fit_nmf(draw(seed, dispersion=dispersion)[0], 4)
    assert model.losses["data"].spec == loss
    (note,) = model.notes.query("topic == 'loss'")["message"]
    assert model.losses["data"].label in note


def test_a_named_negative_binomial_stays_one():
    model = fc.fit_nmf(draw(0, dispersion=0)[0], 4, loss="negative_binomial")
    assert not model.dispersion["data"].any()


def test_each_features_dispersion_is_found():
    truth = np.random.default_rng(5).lognormal(-1, 0.8, 150)
    x, mean, *_ = draw(1, (500, 150), dispersion=truth)
    loud = mean.mean(axis=0) > 3
    logs = np.log(fc.fit_nmf(x, 4).dispersion["data"].to_numpy()[loud] / truth[loud])
    assert abs(np.median(logs)) < 0.1
    assert logs.std() < 0.25


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("dispersion", [None, [0, 1e-9, 0.3, 40]])
def test_the_fused_parts_are_the_general_ones(random, dtype, dispersion):
    family = resolve_family("kl", None, "v")
    if dispersion:
        family = NegativeBinomial(dispersion=np.array(dispersion))
    x, fit = random.poisson(4, (50, 4)).astype(dtype), random.lognormal(0, 2, (50, 4)).astype(dtype)
    flat = x.ravel(), fit.ravel(), np.tile(np.arange(4, dtype=np.uint32), 50)
    general = [*Family.count_parts(family, *flat), *Family.zero_parts(family, fit, True)]
    fused = [*family.count_parts(flat[0], flat[1].copy(), flat[2]), *family.zero_parts(fit.copy(), True)]
    for one, other in zip(fused, general, strict=True):
        assert_allclose(one, other, rtol=1e-4)
    assert_allclose(general[0].reshape(x.shape) - general[3], family.descent(x, fit), rtol=1e-3, atol=1e-6)
    at_one = family.fit_dependent_loss(x, np.ones_like(fit)) - family.divergence(x, np.ones_like(fit))
    assert general[2] + general[4] == pytest.approx(np.sum(family.divergence(x, fit) + at_one), rel=1e-4)


@pytest.mark.parametrize("loss", ["negative_binomial", "kl", "squared", 1.5])
@pytest.mark.parametrize("n_groups", [1, 3])
def test_the_fit_is_stationary_and_projection_agrees(loss, n_groups):
    x, _, _, groups, _ = draw(2, (90, 40), 2, n_groups=n_groups)
    x, groups = with_gaps(x), groups if n_groups > 1 else None
    model = fc.fit_nmf(sparse.csr_array(x), 2, loss=loss, groups=groups, tolerance=1e-11)
    scores, loadings = model.scores.to_numpy(), model.loadings["data"].to_numpy()
    fit, prior, weights = model.fitted().to_numpy(), model.objective.gap_priors["data"], model.weights["data"]
    descent = np.nan_to_num(model.losses["data"].descent(x, fit)) * weights.to_numpy()
    if n_groups > 1:
        scales = model.scales["data"].sort_index().to_numpy()
        # The prior's pull on each scale has one strength.
        pulls = np.array([(descent * fit)[groups == group].sum(axis=0) for group in range(n_groups)])
        assert np.corrcoef(pulls.ravel(), scales.ravel() - 1)[0, 1] > 0.999
        descent *= scales[groups]
    descent += np.isnan(x) * (prior.means - scores @ loadings.T) * prior.weights
    slope = descent.T @ scores / (np.abs(descent).T @ scores)
    assert np.abs(slope * loadings / loadings.max()).max() < 1e-3
    assert slope.max() < 1e-3
    assert_allclose(fc.project(model, x, groups=groups), scores, atol=1e-4)
    imputed, blend = fc.impute(model, x, groups=groups)["data"].to_numpy(), model.objective.blends.get("data")
    assert_allclose(imputed[np.isnan(x)], (blended(blend, fit, x) if blend else fit)[np.isnan(x)], atol=1e-2)


@pytest.mark.parametrize("loss", ["negative_binomial", "kl"])
def test_batches_become_scales_and_not_factors(loss):
    x, _, loadings, groups, scales = draw(3, (600, 150), dispersion=0.1, n_groups=3)
    names = np.array(["z", "b", "m"])
    model = fc.fit_nmf(x, 4, loss=loss, groups=names[groups])
    found = model.scales["data"].loc[names].to_numpy()
    assert np.corrcoef(found.ravel(), (scales / scales.mean(axis=0)).ravel())[0, 1] > 0.95
    common = loadings * scales.mean(axis=0)[:, None]
    assert cosines(common, model.loadings["data"].to_numpy()).max(axis=1).min() > 0.98
    plain = fc.fit_nmf(x, 4, loss=loss).loadings["data"].to_numpy()
    assert cosines(common, plain).max(axis=1).min() < 0.95


def test_a_batch_that_lacks_a_view_has_scales_of_one():
    x, _, _, groups, _ = draw(4, n_groups=3)
    table = pd.DataFrame(x).rename(index="s{}".format)
    data = {"a": table.iloc[:, :60], "b": table.iloc[groups > 0, 60:]}
    model = fc.fit_nmf(data, 3, groups=pd.Series(groups, table.index), specific_rank=1, outliers={"b": True})
    assert_allclose(model.scales["b"].loc["0"], 1, atol=1e-3)
    assert model.fit.converged


def test_threads_do_not_matter_and_large_scores_are_those_of_a_projection():
    x, _, _, groups, _ = draw(5, (700, 400), n_groups=2)
    x, models = with_gaps(x, 0.02), []
    for threads in (1, 3):
        with fc.options(threads=threads):
            models.append(fc.fit_nmf(x, 4, groups=groups))
    assert models[0].scores.equals(models[1].scores)
    assert models[0].scales["data"].equals(models[1].scales["data"])
    assert_allclose(fc.project(models[0], x, groups=groups), models[0].scores, rtol=2e-3, atol=2e-3)


def test_outliers_among_overdispersed_counts_are_set_aside():
    x, mean, *_ = draw(6, dispersion=0.1)
    rows, columns = [3, 50, 120], [5, 9, 70]
    x[rows, columns] = 20_000
    model = fc.fit_nmf(x, 4, loss="negative_binomial", outliers=True)
    assert (model.outliers["data"].to_numpy()[rows, columns] > 1000).all()
    assert np.linalg.norm(model.fitted() - mean) < 0.25 * np.linalg.norm(mean)


@pytest.mark.parametrize("seed", range(10, 14))
@pytest.mark.parametrize(("loss", "bound"), [("auto", 0.6), ("kl", 1), ("squared", 1)])
def test_missing_counts_are_predicted_better_than_by_the_means(seed, loss, bound):
    x, mean, *_ = draw(seed)
    gaps = np.isnan(x := with_gaps(x))
    imputed = fc.impute(fc.fit_nmf(x, 4, loss=loss), x)["data"].to_numpy()
    assert np.linalg.norm((imputed - mean)[gaps]) < bound * np.linalg.norm(
        (np.nanmean(x, axis=0) - mean)[gaps]
    )


def test_the_model_is_saved_whole(tmp_path):
    x, _, _, groups, _ = draw(7, n_groups=2)
    model = fc.fit_nmf(with_gaps(x), 3, groups=groups, consensus=2)
    model.save(tmp_path / "model.h5")
    again = fc.read_model(tmp_path / "model.h5")
    assert again.objective == model.objective
    assert_allclose(again.fitted(), model.fitted())
    assert_allclose(again.support, model.support)


@pytest.mark.parametrize("loss", ["kl", "negative_binomial"])
def test_multiplicative_updates_reach_the_same_fit(monkeypatch, loss):
    x, _, _, groups, _ = draw(8, rank=2, n_groups=2)
    keywords = {"loss": loss, "groups": groups, "tolerance": 1e-8}
    newton = fc.fit_nmf(with_gaps(x), 2, **keywords).fitted()
    monkeypatch.setattr(problem, "NEWTON_RANK", 0)
    assert np.linalg.norm(fc.fit_nmf(with_gaps(x), 2, **keywords).fitted() - newton) < 0.02 * np.linalg.norm(
        newton
    )


@pytest.mark.parametrize("loss", ["squared", "kl", "negative_binomial"])
@pytest.mark.parametrize("is_joint", [False, True])
def test_a_start_from_a_subsample_ends_as_well(monkeypatch, loss, is_joint):
    x, mean, _, groups, _ = draw(9, (2400, 80), 3, 0.1, 2 if is_joint else 1)
    x[:, 0] = mean[:, 0] = np.eye(1, len(x), 7)[0]
    table = pd.DataFrame(x).rename(index="s{}".format)
    data = {"a": table.iloc[:, :60], "b": table.iloc[::2, 60:]} if is_joint else {"a": table}
    keywords = {"loss": loss, "groups": pd.Series(groups, table.index) if is_joint else None}
    whole = fc.fit_nmf(data, 3, **keywords)
    for name, value in {"SUBSAMPLE_ENTRIES": 50_000, "SUBSAMPLE_ROWS": 400}.items():
        monkeypatch.setattr(problem, name, value)
    model = fc.fit_nmf(data, 3, **keywords)
    assert not model.scores.equals(whole.scores)
    assert model.fitted("a").iloc[7, 0] > 1e-5
    errors = [np.linalg.norm(own.fitted("a") - mean[:, : data["a"].shape[1]]) for own in (model, whole)]
    assert errors[0] < 1.05 * errors[1]


def test_counts_too_erratic_for_the_negative_binomial_get_kl(shared_data):
    x = pd.read_csv(shared_data / "real/infant_gut/genera.csv.gz", index_col=0)
    model = fc.fit_nmf(x, 6)
    assert model.losses["data"].spec == "kl"
    assert_allclose(model.fitted().sum(axis=1), x.sum(axis=1), rtol=1e-3)
    assert "too erratic" in fc.fit_nmf(x, 6, loss="nb").notes.query("level == 'warning'")["message"].item()


def test_erratic_counts_in_many_groups_get_kl_although_their_total_is_right(shared_data):
    x = pd.read_csv(shared_data / "real/kostic/genera.counts.tsv.gz", sep="\t", index_col=0)
    infants = pd.read_csv(shared_data / "real/kostic/metadata.tsv.gz", sep="\t", index_col="Sample")[
        "Subject"
    ]
    headline = fc.decompose(fc.fit_nmf(x, 3, groups=infants), x).headline.iloc[0]
    assert headline["explained"] > 0.2
    assert abs(headline["offset"]) < 0.1


@pytest.mark.parametrize(("loss", "l2"), [("kl", 0), ("kl", 0.02), (1.5, 0), ("negative_binomial", 0)])
def test_the_fits_own_last_steps_give_the_scores_of_a_projection(monkeypatch, loss, l2):
    monkeypatch.setattr(scores_module, "PROJECTED_ENTRIES", 0)
    x = with_gaps(draw(11, (500, 300), dispersion=0.1)[0], 0.02)
    model = fc.fit_nmf(x, 4, loss=loss, l2=l2, max_iterations=3)
    assert_allclose(fc.project(model, x), model.scores, rtol=2e-3, atol=2e-3)


def test_a_bursty_feature_is_not_fitted_far_above_its_counts(shared_data):
    import anndata

    x = anndata.read_h5ad(shared_data / "real/kang/counts.h5ad").X[::2]
    model = fc.fit_nmf(x, 10)
    assert model.losses["data"].spec == "negative_binomial"
    assert (model.fitted().sum().to_numpy() < 2.5 * np.asarray(x.sum(axis=0)).ravel() + 1).all()


def test_factors_of_a_few_cells_are_cell_types_that_their_antibodies_confirm(shared_data):
    rna, adt = (
        pd.read_csv(shared_data / f"real/citeseq/{view}.csv.gz", index_col=0) for view in ("rna", "adt")
    )
    model, logs = fc.fit_nmf(rna, 10), np.log1p(adt)
    logs = logs.sub(logs.mean(axis=1), axis=0)
    surface, loadings = (logs - logs.mean()) / logs.std(), model.loadings["data"]
    # Dendritic cells, non-classical monocytes, progenitors and plasmablasts.
    antibodies = {"CD1C": "CD11c", "CDKN1C": "CD11c", "SPINK2": "C-kit (CD117)", "MZB1": "CD19"}
    marked = {
        (loadings.loc[f"hg19_{gene}"] / loadings.sum()).idxmax(): own for gene, own in antibodies.items()
    }
    energies = np.square(model.scores) / np.square(model.scores).sum()
    narrow = [factor for factor in energies if energies[factor].nlargest(3).sum() > 0.6]
    assert narrow
    for factor in narrow:
        cells = energies[factor].nlargest(3).index
        assert surface.loc[cells, marked[factor]].mean() > 2
        assert energies[factor].max() < 0.8, "under KL, single plasmablasts take a factor each"


def test_a_feature_that_is_left_out_projects_as_one_that_is_missing():
    rng = np.random.default_rng(0)
    mean = rng.gamma(0.5, 2, (80, 3)) @ rng.gamma(0.5, 2, (3, 40))
    x = pd.DataFrame(rng.poisson(rng.gamma(1, mean))).add_prefix("g")
    model = fc.fit_nmf(x[:60], 3)
    assert model.objective.gap_priors
    left_out = x.iloc[60:, ::2]
    missing = left_out.reindex(columns=x.columns)
    assert_allclose(fc.project(model, left_out), fc.project(model, missing), atol=1e-5)


def test_usages_leave_out_a_view_that_a_batch_never_had():
    rng = np.random.default_rng(0)
    scores, batches = rng.gamma(1, 1, (80, 2)), np.repeat(["one", "two"], 40)
    a, b = (pd.DataFrame(rng.poisson(scores @ rng.gamma(1, [[3], [k]], (2, 30)))) for k in (3, 60))
    a, b = (own.rename(index="s{}".format) for own in (a, b))
    model = fc.fit_nmf({"a": a, "b": b[:40]}, 2, groups=batches, loss="kl")
    parts = model.scores[40:] * (model.scales["a"].loc["two"] @ model.loadings["a"])
    assert_allclose(model.usages[40:], parts.div(parts.sum(axis=1), axis=0))
