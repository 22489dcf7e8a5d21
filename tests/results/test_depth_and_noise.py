import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA

import factorcheck as fc
from factorcheck.results.residuals.panel import Panel
from tests.results.twin import WITH_KNOWN, random_study, stored


@pytest.mark.parametrize("seed", range(len(WITH_KNOWN)))
def test_identities_with_known_terms(seed):
    loss, link, known = WITH_KNOWN[seed]
    model, frames, _ = random_study(
        seed, loss, link, missing=seed % 3 / 5, grouped=seed % 2 == 0, known=known
    )
    variance = fc.decompose(model, stored(frames, "sparse" if seed % 5 < 2 else "dense"))
    for table in (variance.views, variance.pooled, variance.groups):
        parts = table[["known_share", "shared_share", "specific_share", "deviance_offset"]]
        assert_allclose(parts.to_numpy(float).sum(axis=1), table["deviance_explained"].to_numpy(float))
    for table in (variance.headline, variance.pooled_headline):
        assert_allclose(
            table[["known", "shared", "specific", "offset"]].to_numpy().sum(axis=1), table["explained"]
        )
    for name, view in variance.views.iterrows():
        factors, terms = variance.factors.loc[name], variance.known.query("view == @name")
        assert_allclose(terms["share"].sum(), view["known_share"], atol=1e-12)
        headline = variance.headline.loc[name]
        assert_allclose(terms["headline_share"].sum(), headline["known"], atol=1e-12)
        assert_allclose(factors["headline_share"].sum(), headline["shared"] + headline["specific"])
        if headline["of"].endswith("beyond depth"):
            beyond = factors["share_beyond_depth"].sum() + terms["share_beyond_depth"].sum()
            assert_allclose(beyond + view["offset_beyond_depth"], view["explained_beyond_depth"])
            left = (1 - view["depth_explained"]) * (1 - view["explained_beyond_depth"])
            assert_allclose(1 - left, view["deviance_explained"])
    assert "Factor shares" in str(variance)
    assert "Variation explained" in variance._repr_html_()


def test_a_link_without_size_factors_keeps_depth_in_its_headline_and_says_so():
    model, frames, _ = random_study(0, "poisson", "log")
    variance = fc.decompose(model, frames)
    assert variance.factors["share_beyond_depth"].isna().all()
    assert variance.views["explained_beyond_depth"].notna().all()
    assert list(variance.headline["of"]) == ["deviance"] * 2
    assert variance.notes["message"].str.contains("log link and no size factors").any()


def test_the_columns_of_one_covariate_have_one_share():
    rng = np.random.default_rng(0)
    site = pd.DataFrame(
        {"site": rng.choice(list("abc"), 90), "age": rng.normal(size=90)}, [f"s{i}" for i in range(90)]
    )
    x = pd.get_dummies(site["site"]).astype(float) @ rng.normal(size=(3, 40)) + rng.normal(size=(90, 40))
    known = fc.decompose(fc.fit_factors(x, 2, covariates=site), x).known.loc["data", "share"]
    assert list(known.index) == ["site", "age"]
    assert known["site"] > 0.3 > 0.03 > known["age"]


def test_most_of_what_nmf_explains_in_blood_cells_is_depth(shared_data):
    cells = anndata.read_h5ad(shared_data / "real" / "pbmc_facs" / "counts.h5ad")
    cells = cells[:, np.asarray((cells.X > 0).sum(axis=0)).ravel() >= 20].copy()
    variance = fc.decompose(fc.fit_nmf(cells, 10, loss="kl"), cells)
    columns = ["deviance_explained", "depth_explained", "explained_beyond_depth"]
    assert_allclose(variance.views[columns], [[0.317, 0.193, 0.153]], atol=0.004)
    assert variance.factors["active"].all()


@pytest.mark.parametrize(("n", "p"), [(100, 50), (60, 2000), (1500, 600)])
@pytest.mark.parametrize("uneven", [0, 0.2])
def test_components_are_inactive_exactly_where_they_are_noise(n, p, uneven):
    rng = np.random.default_rng(n)
    signal = rng.normal(size=(n, 4)) * [6, 4, 2, 1.5] @ rng.normal(size=(4, p)) * (n**-0.5 + p**-0.5)
    x = signal + rng.normal(size=(n, p)) * rng.lognormal(0, uneven, p)
    pca = PCA(12, random_state=0).fit(x)
    assert list(fc.decompose(pca, x).factors["role"]) == ["specific"] * 4 + ["inactive"] * 8
    fixed = fc.decompose(pca, x, active_share=0.01).factors
    assert list(fixed["active"]) == list(fixed["share"] > 0.01)


def test_a_factor_that_stands_out_only_in_views_side_by_side_is_shared():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(200, 1))
    data = {view: z @ rng.choice([-0.3, 0.3], (1, 15)) + rng.normal(size=(200, 15)) for view in "abcd"}
    data = {view: x - x.mean(axis=0) for view, x in data.items()}
    pca = PCA(1).fit(whole := np.hstack(list(data.values())))
    model = fc.Model(pca.transform(whole), dict(zip(data, np.split(pca.components_.T, 4), strict=True)))
    variance = fc.decompose(model, data)
    assert (variance.factors["share"].to_numpy() < variance.views["noise_share"]).all()
    assert set(variance.factors["role"]) == {"shared"}


def test_a_true_factor_of_a_narrow_view_is_active_though_noise_could_give_its_share():
    rng = np.random.default_rng(0)
    z, w = rng.normal(size=(1000, 1)), rng.choice([-0.15, 0.15], (30, 1))
    variance = fc.decompose(fc.Model(z, w), z @ w.T + rng.normal(size=(1000, 30)))
    assert variance.factors["share"].item() < variance.views["noise_share"].item()
    assert variance.factors["role"].item() == "specific"


def test_a_factor_that_the_elbo_kept_is_not_inactive(shared_data):
    import anndata

    spots = anndata.read_h5ad(shared_data / "real/olfactory_bulb/counts.h5ad")
    model = fc.fit_factors(spots, 6)
    assert "inactive" in set(fc.decompose(model.with_details(fit=None), spots).factors["role"])
    assert "inactive" not in set(fc.decompose(model, spots).factors["role"])


def test_features_without_counts_in_a_subsample_make_no_pattern():
    rng = np.random.default_rng(0)
    scores, loadings = rng.gamma(1, size=(400, 2)), rng.gamma(1, size=(60, 2))
    loadings[:30] *= 1e-4
    counts = rng.poisson(scores @ loadings.T)
    counts[:200, :30], counts[300, :30] = 0, 1
    source = fc.inspect_residuals(fc.Model(scores, loadings, loss="kl"), counts).source
    view = source.study.view("data")
    panel = Panel.of(source.take(view, np.arange(200)), source.rmse(view))
    assert panel.values.any(axis=0).tolist() == [False] * 30 + [True] * 30
