"""Projection under size factors, covariates, scales and transforms; and onto other tools' models."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import minimize, nnls
from scipy.special import expit, xlogy

import factorcheck as fc
from factorcheck.linalg import single_precision
from factorcheck.model.objective import Objective

N, WIDTH = 8, 30
INVERSES = {
    "log": np.exp,
    "identity": lambda eta: eta,
    "softplus": lambda eta: np.logaddexp(0, eta),
    "logit": expit,
}
FAMILIES = [
    ("squared", "identity"),
    ("kl", "identity"),
    ("poisson", "log"),
    ("poisson", "softplus"),
    ("negative_binomial", "log"),
    ("negative_binomial", "identity"),
    ("bernoulli", "logit"),
]


def slow_loss(loss, x, mean, dispersion):
    if loss == "squared":
        return (x - mean) ** 2 / 2
    if loss == "bernoulli":
        return -xlogy(x, mean) - xlogy(1 - x, 1 - mean)
    if loss == "negative_binomial":
        return (x + 1 / dispersion) * np.log1p(dispersion * mean) - xlogy(x, mean)
    return mean - xlogy(x, mean)


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("loss", "link"), FAMILIES)
def test_scores_minimise_the_loss_with_every_term(loss, link, storage, is_large, monkeypatch):
    monkeypatch.setattr(single_precision, "LARGE", 0 if is_large else np.inf)
    rng = np.random.default_rng(0)
    nonnegative, has_multipliers = link == "identity", loss != "bernoulli"
    draw = (
        (lambda *shape: rng.gamma(2, 0.4, shape)) if nonnegative else lambda *shape: rng.normal(0, 0.6, shape)
    )
    scores, loadings, covariates, coefficients = draw(N, 2), draw(WIDTH, 2), draw(N, 1), draw(WIDTH, 1)
    groups, intercepts, dispersion = np.arange(N) % 2, draw(2, WIDTH), rng.gamma(2, 0.2, WIDTH)
    dispersion[::3] = 1e-9
    sizes, scales = (rng.lognormal(0, has_multipliers, shape) for shape in (N, (2, WIDTH)))
    weights = rng.uniform(0.5, 2, WIDTH)

    def mean(row, own):
        eta = loadings @ own + coefficients @ covariates[row] + intercepts[groups[row]]
        return sizes[row] * scales[groups[row]] * INVERSES[link](eta)

    means = np.array([mean(row, own) for row, own in enumerate(scores)])
    x = rng.poisson(means) if has_multipliers else rng.random(means.shape) < means
    x = np.where(rng.random(x.shape) < 0.2, np.nan, x)
    known = {"groups": groups, "covariates": covariates, "size_factors": sizes if has_multipliers else None}
    model = fc.Model(
        scores,
        loadings,
        loss=loss,
        link=link,
        intercepts=intercepts,
        coefficients=coefficients,
        nonnegative=nonnegative,
        scales=scales if has_multipliers else None,
        dispersion=np.where(dispersion > 1e-9, dispersion, 0) if loss == "negative_binomial" else None,
        **known,
    ).with_details(weights={"data": pd.Series(weights)}, objective=Objective(l2=[0.5, 0.5]))

    def cost(own, row):
        return np.nansum(weights * slow_loss(loss, x[row], mean(row, own), dispersion)) + own @ own / 4

    bounds = [(0 if nonnegative else None, None)] * 2
    slow = [minimize(cost, scores[row], (row,), bounds=bounds, tol=1e-13).x for row in range(N)]
    np.testing.assert_allclose(fc.project(model, storage(x), **known), slow, atol=1e-4)
    fitted = [mean(row, own) for row, own in enumerate(slow)]
    np.testing.assert_allclose(
        fc.impute(model, storage(x), **known)["data"], np.where(x >= 0, x, fitted), 1e-3
    )
    np.testing.assert_allclose(fc.project_model(model, storage(x), **known).fitted(), fitted, 1e-3)


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(1)
    ids, genes = [f"s{i}" for i in range(120)], [f"g{j}" for j in range(50)]
    metadata = pd.DataFrame({"site": np.resize(list("abc"), 120), "age": rng.normal(50, 9, 120)}, ids)
    design = np.column_stack([rng.normal(size=(120, 2)), metadata["site"] == "b", metadata["age"] / 20 - 2.5])
    means = rng.lognormal(0, 0.5, (120, 1)) * np.exp(3 + design @ rng.normal(0, 0.4, (4, 50)))
    return pd.DataFrame(rng.poisson(means), ids, genes, float), metadata, means


def renamed(table):
    return table.rename(index=lambda name: f"new {name}")


@pytest.mark.parametrize("top_features", [None, 30])
@pytest.mark.parametrize(
    "keywords", [{"loss": "negative_binomial"}, {"transform": "lognorm"}, {"transform": "clr"}]
)
def test_new_samples_are_treated_as_the_fitted_ones_were(study, keywords, top_features):
    counts, metadata, means = study
    data = fc.read_data(counts, metadata=metadata)
    model = fc.fit_factors(data, 2, covariates=["site", "age"], top_features=top_features, **keywords)
    new, known = renamed(counts.iloc[1::3, ::-1]), renamed(metadata)  # All are from one site.
    for given in ({"metadata": known}, {"covariates": known}):
        np.testing.assert_allclose(fc.project(model, new, **given), model.scores[1::3], atol=2e-3)
    np.testing.assert_allclose(fc.project(model, counts[:4]), model.scores[:4], atol=2e-3)
    assert fc.check_new(model, new, metadata=known).variance.views["deviance_explained"].item() > 0.7

    gappy = counts.mask(np.random.default_rng(2).random(counts.shape) < 0.2)
    filled = fc.impute(model, gappy)["data"]
    pd.testing.assert_frame_equal(filled.where(gappy.notna()), gappy)
    is_filled = (gappy.isna() & filled.notna()).to_numpy()
    assert is_filled.sum() == gappy[model.loadings["data"].index].isna().sum().sum()
    by_depth = np.outer(counts.sum(axis=1), counts.sum()) / counts.sum().sum()
    error, plain = (np.abs(np.log((np.asarray(own) / means)[is_filled])).mean() for own in (filled, by_depth))
    assert error < plain / 2


def test_an_absent_view_is_imputed_in_its_own_units(study):
    counts = study[0]
    model = fc.fit_factors({"a": counts.iloc[:, :25], "b": 1e5 * counts.iloc[:, 25:]}, transform="log")
    filled = fc.impute(model, {"a": counts.iloc[:, :25]})["b"]
    assert np.median(filled / (1e5 * study[2][:, 25:])) == pytest.approx(1, abs=0.1)


def test_what_new_samples_lack_is_named(study):
    counts, metadata, _ = study
    new, known = renamed(counts), renamed(metadata)
    data = fc.read_data(counts, metadata=metadata)
    model = fc.fit_factors(data, 2, loss="poisson", covariates=["site", "age"])
    for given, message in [
        (None, "has the covariates 'site', 'age'"),
        (known.assign(site="d"), "levels 'd', whose effects"),
        (known.assign(age=np.nan), "'age' is missing"),
        (known.assign(age="old"), "'age' is a number"),
    ]:
        with pytest.raises(fc.InputError, match=message):
            fc.project(model, new, metadata=given)
    in_decades = fc.fit_factors(data, 2, loss="squared", covariates=metadata[["age"]] / 10)
    with pytest.raises(fc.InputError, match="as a table"):
        fc.project(in_decades, new, metadata=known)


def test_given_size_factors_are_only_replaced_by_totals_that_they_follow(study):
    counts, totals = study[0], study[0].sum(axis=1)
    model = fc.fit_factors(counts, 4, loss="poisson", size_factors=totals)
    found = fc.project_model(model, renamed(counts)).size_factors["data"]
    np.testing.assert_allclose(found, totals, rtol=0.01)
    other = fc.fit_factors(counts, 4, loss="poisson", size_factors=np.ones(120))
    with pytest.raises(fc.InputError, match="size_factors"):
        fc.project(other, renamed(counts))


def test_a_feature_that_a_group_never_measured_is_neither_imputed_nor_used(shared_data):
    x, groups = (
        pd.read_csv(shared_data / "failing/group_never_measured.csv", index_col=0),
        [*"A" * 20, *"B" * 20],
    )
    model = fc.fit_factors(x, groups=groups)
    assert "unmeasured" in set(model.notes["topic"])
    for table in (fc.impute(model, x)["data"], model.fitted()):
        pd.testing.assert_frame_equal(table.isna(), x.isna(), check_names=False)
    pd.testing.assert_frame_equal(fc.project(model, x.fillna(15.5)), fc.project(model, x))
    pd.testing.assert_frame_equal(fc.impute(model, x.fillna(15.5))["data"], x.fillna(15.5), check_names=False)


@pytest.mark.parametrize("loss", ["kl", "auto"])
def test_a_gene_that_the_reference_lacks_makes_novel_cells_stand_out(study, loss):
    reference, new = study[0][:80].assign(g0=0.0), study[0][80:].assign(g0=[60.0] * 3 + [0] * 37)
    result = fc.check_new(fc.fit_nmf(reference, 4, loss=loss), new)
    assert result.variance.views["deviance_explained"].notna().all()
    assert result.residuals.samples["divergence"].notna().all()
    (message,) = result.notes.query("topic == 'unseen'")["message"]
    assert all(repr(name) in message for name in ("g0", *new.index[:3]))
    # Three carriers among the new samples alone may be chance, but not twelve.
    many = fc.check_new(fc.fit_nmf(reference, 4, loss=loss), new.assign(g0=[60.0] * 12 + [0] * 28))
    assert many.notes.query("topic == 'unseen'")["level"].item() == "warning"


def test_reference_signatures(shared_data, tmp_path):
    paths = [shared_data / f"failing/sig_{name}.tsv" for name in ("signatures", "catalogue")]
    signatures, catalogue = (pd.read_csv(path, sep="\t", index_col=0) for path in paths)
    catalogue["odd"] = np.maximum(1e3 * (signatures.iloc[:, 0] - signatures.iloc[:, 1] / 5), 0)
    slow = [nnls(signatures, catalogue[name])[0] for name in catalogue]
    fc.read_model(paths[0]).save(tmp_path / "model.h5")
    for model in (paths[0], tmp_path / "model.h5", signatures, fc.Model(None, signatures)):
        np.testing.assert_allclose(fc.project(model, catalogue.T), slow, atol=1e-6)
    np.testing.assert_allclose(fc.project(*paths).loc["T0"], [1217.833, 745.959, 333.899], atol=1e-3)
    assert fc.check_new(*paths).variance.views["r2"].item() > 0.95
    model = fc.Model(None, signatures)
    calls = (
        fc.check,
        fc.decompose,
        fc.stability,
        fc.replicate,
        lambda own, _: own.fitted(),
        lambda own, _: own.usages,
    )
    for call in calls:
        with pytest.raises(fc.InputError, match="no scores"):
            call(model, catalogue.T)


def test_usages_divide_the_fitted_total():
    rng = np.random.default_rng(3)
    scores, loadings = rng.random((4, 2)), {"a": rng.random((5, 2)), "b": rng.random((3, 2))}
    scales = {"a": rng.random((2, 5))}
    terms = {"loss": "kl", "groups": [0, 0, 1, 1], "scales": scales, "size_factors": {"b": rng.random(4)}}
    alone = [fc.Model(scores * kept, loadings, **terms) for kept in np.eye(2)]
    totals = np.transpose([sum(own.fitted(view).sum(axis=1) for view in loadings) for own in alone])
    np.testing.assert_allclose(
        fc.Model(scores, loadings, **terms).usages, totals / totals.sum(axis=1)[:, None]
    )
    with pytest.raises(fc.InputError, match="non-negative"):
        _ = fc.Model(scores - 0.5, loadings).usages


@pytest.mark.parametrize(
    "source", ["mofapy2_a_plain/model.hdf5", "mofapy2_c_bernoulli/model.hdf5", "muon_mofa/mofa.h5mu"]
)
def test_mofa_gives_its_samples_their_scores_back(shared_data, source):
    model = fc.read_model(shared_data / "models" / source)
    projected = fc.project_model(model, model.data)
    assert np.linalg.norm(projected.scores - model.scores) < 0.06 * np.linalg.norm(model.scores)
    pd.testing.assert_frame_equal(fc.project(projected, model.data), projected.scores)


def test_mofa_imputes_viabilities_and_warns_of_a_fit_that_stopped_short(shared_data):
    model = fc.read_model(shared_data / "models/mofapy2_c_bernoulli/model.hdf5")
    viabilities = fc.impute(model, model.data)["drugs"].to_numpy()
    assert -0.1 < viabilities.min() < viabilities.max() < 1.2
    model = fc.read_model(shared_data / "models/mofapy2_c_poisson/model.hdf5")
    assert any("converged" in note.message for note in fc.project(model, model.data).attrs["notes"])


def test_a_covariate_without_a_coding_is_never_guessed_from_the_metadata():
    rng, ids = np.random.default_rng(0), [f"s{i}" for i in range(30)]
    raw = pd.DataFrame({"age": rng.normal(60, 9, 30)}, ids)
    scores, loadings = pd.DataFrame(rng.normal(size=(30, 2)), ids), rng.normal(size=(12, 2))
    model = fc.Model(scores, loadings, covariates=(raw - 60) / 9, coefficients=rng.normal(size=(12, 1)))
    np.testing.assert_allclose(fc.project(model, model.fitted(), metadata=raw), scores, atol=1e-9)
    new, about = (own.add_prefix("new_", axis=0) for own in (model.fitted(), raw))
    with pytest.raises(fc.InputError, match="on the model's scale"):
        fc.project(model, new, metadata=about)
    for table, count in ((about, 1), ((about - 60) / 9, 0)):
        notes = fc.project(model, new, metadata=table, covariates=["age"]).attrs["notes"]
        assert sum("far outside" in note.message and note.level == "warning" for note in notes) == count


@pytest.mark.parametrize("labels", [["a", "b", "c"], ["z", "b", "a"], [0, 0, 1e-8]])
@pytest.mark.parametrize("is_whole_view", [False, True])
def test_a_level_that_never_had_a_feature_gets_no_other_levels_value(labels, is_whole_view, tmp_path):
    rng, ids = np.random.default_rng(0), [f"s{number}" for number in range(90)]
    batch, scores = pd.DataFrame({"batch": np.repeat(labels, 30)}, ids), rng.normal(size=(90, 2))
    whole = {
        view: pd.DataFrame(scores @ rng.normal(size=(2, 20)) + rng.normal(size=(90, 20)), ids).add_prefix(
            view
        )
        for view in "xy"
    }
    lacking = np.outer(np.arange(90) >= 60, np.arange(20) < (20 if is_whole_view else 3))
    data = whole | {"y": whole["y"].mask(lacking).dropna(how="all")}
    fc.fit_factors(data, 2, covariates=batch).save(tmp_path / "model.h5")
    model = fc.read_model(tmp_path / "model.h5")
    assert "Some levels of 'batch' have no entry" in " ".join(model.notes["message"])
    assert (fc.impute(model, data)["y"].isna() == lacking).all(axis=None)
    assert (model.fitted("y").isna() == lacking).all(axis=None)
    wild = whole | {"y": whole["y"].mask(lacking, 1e3).iloc[::-1, ::-1]}
    np.testing.assert_allclose(fc.project(model, wild).loc[ids], model.scores, atol=1e-3)


def test_no_count_is_imputed_far_above_its_samples_total(shared_data):
    counts = pd.read_csv(shared_data / "real/infant_gut/genera.csv.gz", index_col=0)
    given = counts.mask(np.random.default_rng(0).random(counts.shape) < 0.1)
    imputed = fc.impute(fc.fit_factors(given, loss="poisson"), given)["data"]
    assert imputed.max(axis=None) < 1000 * counts.max(axis=None)  # Unbounded, it is 1e16.
    assert 0 < imputed.isna().to_numpy().sum() < 0.01 * given.isna().to_numpy().sum()


@pytest.mark.parametrize("transform", ["lognorm", "clr"])
def test_normalising_over_the_fitted_features_alone_is_warned_of(transform):
    counts = fc.simulate(80, 200, 2, types="counts").data.to_frame()
    model = fc.fit_factors(counts, 2, top_features=20, transform=transform)
    assert not fc.project(model, counts).attrs["notes"]
    (note,) = fc.project(model, counts[model.loadings["data"].index]).attrs["notes"]
    assert (note.level, note.message[:27]) == ("warning", "The data lack 180 features,")


def test_an_abundant_feature_is_imputed_above_the_total_of_the_others():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(120, 1))
    counts = rng.poisson(np.exp(scores @ rng.normal(0, 0.3, (1, 200)) + 2.5)).astype(float)
    counts[:, 0] = rng.poisson(np.exp(7 + 1.5 * scores[:, 0]))
    imputed = fc.impute(fc.fit_factors(counts, 1), np.where(np.arange(200) == 0, np.nan, counts))["data"]
    assert imputed[0].notna().all()
    assert imputed[0].max() == pytest.approx(counts[:, 0].max(), rel=0.5)
