"""Objects as scanpy and muon leave them, and as users then change them."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import decomposition

import factorcheck as fc
from tests.io.tools.fits import messages, r2, reloaded


@pytest.fixture
def cells():
    random = np.random.default_rng(0)
    values = random.gamma(2, size=(90, 4)) @ random.gamma(1, size=(4, 30)) + random.gamma(4, size=(90, 30))
    ids = [f"c{number}" for number in random.permutation(90)]
    return anndata.AnnData(pd.DataFrame(values, ids).add_prefix("g"))


def with_pca(cells, estimator, **params):
    estimator.fit(cells.X)
    cells.obsm["X_pca"], cells.varm["PCs"] = estimator.transform(cells.X), estimator.components_.T
    figures = {
        "variance": estimator.explained_variance_,
        "variance_ratio": estimator.explained_variance_ratio_,
    }
    cells.uns["pca"] = {"params": params, **figures}
    return estimator.inverse_transform(cells.obsm["X_pca"])


@pytest.mark.parametrize(
    ("estimator", "params"),
    [
        (decomposition.IncrementalPCA(2, batch_size=5), {"zero_center": False}),
        (decomposition.IncrementalPCA(2, batch_size=5), {"zero_center": True}),
        (decomposition.TruncatedSVD(2), {"zero_center": None}),
        (decomposition.TruncatedSVD(2), {}),
        (decomposition.PCA(2), {}),
    ],
)
def test_centring_is_what_scanpy_did(cells, estimator, params):
    fitted = with_pca(cells, estimator, **params)
    model = fc.read_model(cells)
    np.testing.assert_allclose(model.fitted(), fitted)
    assert r2(model)["data"] > 0


def test_genes_flagged_anew(models):
    cells = anndata.read_h5ad(models / "scanpy_pca/pca.h5ad")
    cells.var["highly_variable"] = True
    assert r2(fc.read_model(cells))["data"] == pytest.approx(0.426387, abs=1e-6)


def test_cells_dropped_after_the_pca(shared_data):
    result = fc.check(shared_data / "failing/pca_subset.h5ad").variance
    assert result.views["r2"].item() == pytest.approx(0.8611, abs=1e-4)
    assert "a subset" in messages(result)
    assert "%" not in messages(result)
    assert not messages(result, "warning")


def test_other_changes_after_the_pca(cells):
    with_pca(cells, decomposition.PCA(3), zero_center=True)
    fewer_genes = fc.decompose(cells[:, :20].copy())
    assert "Features were dropped" in messages(fewer_genes)
    assert not messages(fewer_genes, "warning")
    logged = cells[:40].copy()
    logged.X = np.log(logged.X)
    assert "check the normalisation" in messages(fc.decompose(logged), "warning")
    cells.obsm["X_pca"][:45] += cells.obsm["X_pca"].std(axis=0)
    warning = messages(fc.decompose(cells), "warning")
    assert "scores were overwritten" in warning
    assert "%" not in warning


def with_mofa(container, ids, **settings):
    """One factor of the first modality's X, fitted and written in the order of `ids`."""
    values = container["rna"].to_df().loc[ids].to_numpy()
    left, sizes, right = np.linalg.svd(values - values.mean(axis=0), full_matrices=False)
    container.obsm["X_mofa"] = np.full((container.n_obs, 1), np.nan)
    container.obsm["X_mofa"][container.obs_names.isin(ids)] = left[:, :1]
    container.varm["LFs"] = np.vstack([right[:1].T * sizes[0], np.zeros((container["adt"].n_vars, 1))])
    explained = sizes[0] ** 2 / np.sum(sizes**2)
    container.uns["mofa"] = {"params": {"data": settings}, "variance": {"rna": [100 * explained]}}
    return pd.Series(left[:, 0], ids), explained


@pytest.fixture
def modalities(cells, mudata):
    return mudata.MuData({"rna": cells[:, :25].copy(), "adt": cells[10:, 25:].copy()})


@pytest.mark.parametrize("is_misplaced", [True, False])
def test_muons_intersection(modalities, is_misplaced):
    ids = modalities["adt"].obs_names
    scores, explained = with_mofa(
        modalities, ids.sort_values() if is_misplaced else ids, use_obs="intersection"
    )
    model = fc.read_model(modalities)
    np.testing.assert_allclose(model.scores.loc[scores.index, "Factor1"], scores)
    result = fc.decompose(model)
    assert result.views["r2"].item() == pytest.approx(explained)
    assert "reproduce it" in messages(result)
    assert ("wrong samples" in messages(result, "warning")) == is_misplaced


def test_muons_union_fits_x_whatever_the_layer(modalities):
    for part in modalities.mod.values():
        part.layers["logged"] = np.log(part.X)
    _, explained = with_mofa(modalities, modalities.obs_names, use_obs="union", use_layer="logged")
    for data in (None, modalities):
        assert r2(fc.read_model(modalities), data)["rna"] == pytest.approx(explained)


@pytest.mark.parametrize("is_standardised", [True, False])
def test_lsi(cells, tmp_path, is_standardised):
    left, sizes, right = np.linalg.svd(cells.X, full_matrices=False)
    left, sizes, right = left[:, :3], sizes[:3], right[:3].T
    fitted, cells.X = left * sizes @ right.T, sparse.csr_matrix(cells.X)
    cells.obsm["X_lsi"] = (left - left.mean(axis=0)) / left.std(axis=0) if is_standardised else left
    cells.varm["LSI"], cells.uns["lsi"] = right, {"stdev": sizes / np.sqrt(89)}
    model = reloaded(fc.read_model(cells), tmp_path)
    np.testing.assert_allclose(model.fitted(), fitted)
    np.testing.assert_allclose(fc.project(model, cells), left * sizes, atol=1e-8)
    assert "reproduce it" in messages(fc.decompose(model))
    np.testing.assert_allclose(fc.read_model(cells[:30].copy()).fitted(), fitted[:30])
    assert r2(fc.read_model(cells[:30].copy()))["data"] > 0

    cells.obsm["X_lsi"] = cells.obsm["X_lsi"][:, 1:]
    with pytest.raises(fc.InputError, match="Drop the same"):
        fc.read_model(cells)
    cells.varm["LSI"] = right[:, 1:]
    model = fc.read_model(cells)
    assert model.factors == ["LSI2", "LSI3"]
    total = cells.X.toarray().var(axis=0).sum()
    assert r2(model)["data"] == pytest.approx((left * sizes)[:, 1:].var(axis=0).sum() / total)
