import anndata
import numpy as np
import pytest
from sklearn import decomposition

import factorcheck as fc
from tests.io.tools.fits import r2


def test_muon_file(models):
    model = fc.read_model(models / "muon_mofa/mofa.h5mu")
    assert r2(model) == pytest.approx({"rna": 0.331458, "adt": 0.622985}, abs=1e-6)
    assert len(model.loadings["rna"]) == 300
    assert fc.decompose(model).unmatched.empty


def test_muon_object(models, mudata):
    container = mudata.read_h5mu(models / "muon_mofa/mofa.h5mu")
    assert r2(fc.read_model(container), container) == pytest.approx(
        {"rna": 0.331458, "adt": 0.622985}, abs=1e-6
    )
    container["adt"].X = container["adt"].X[::-1].copy()
    notes = fc.decompose(fc.read_model(container)).notes
    assert list(notes.query("topic == 'stored_r2' and level == 'warning'")["view"]) == ["adt"]


@pytest.mark.parametrize("scale", ["scale_views", "scale_groups"])
def test_muon_with_groups_scaling_and_a_layer(adata, scale):
    counts, kinds = adata.to_df("counts").astype(float), adata.obs["kind"].to_numpy()
    values = (counts - counts.groupby(kinds, observed=True).transform("mean")).to_numpy().copy()
    for rows in [kinds == kinds] if scale == "scale_views" else [kinds == "x", kinds == "y"]:
        values[rows] /= values[rows].std()
    left, sizes, right = np.linalg.svd(values, full_matrices=False)
    adata.obsm["X_mofa"], adata.varm["LFs"] = left[:, :1], right[:1].T * sizes[0]
    left_over = values - adata.obsm["X_mofa"] @ adata.varm["LFs"].T
    stored = {
        own: [100 - 100 * np.sum(left_over[kinds == own] ** 2) / np.sum(values[kinds == own] ** 2)]
        for own in "yx"
    }
    settings = {"scale_views": False, "scale_groups": False, "center_groups": True, scale: True}
    settings |= {"groups_label": "kind", "use_layer": "counts"}
    adata.uns["mofa"] = {"params": {"data": settings}, "variance": {"data": stored}}
    model = fc.read_model(adata)
    for data in (None, adata):
        assert r2(model, data)["data"] == pytest.approx(sizes[0] ** 2 / np.sum(sizes**2))
    assert "reproduce" in " ".join(fc.decompose(model).notes["message"])
    means = fc.replicate(model, adata).to_frame().mean().mean()
    assert means == pytest.approx(counts.mean().mean(), rel=0.2)


def test_scanpy(models):
    path = models / "scanpy_pca/pca.h5ad"
    adata = anndata.read_h5ad(path)
    for source in (path, adata):
        assert r2(fc.read_model(source))["data"] == pytest.approx(0.426387, abs=1e-6)
    adata.obsm["X_pca"] = adata.obsm["X_pca"][:, :3]
    assert r2(fc.read_model(adata))["data"] == pytest.approx(
        adata.uns["pca"]["variance_ratio"][:3].sum(), 1e-5
    )
    notes = fc.decompose(fc.read_model(adata, layer="counts")).notes
    assert "not the data" in notes.query("topic == 'stored_r2' and level == 'warning'")["message"].item()


def test_any_pair_of_keys(adata):
    values = adata.X.astype(float)
    pca, nmf = decomposition.PCA(2).fit(values[:, :6]), decomposition.NMF(2, max_iter=2000).fit(values)
    adata.obsm["signed"] = pca.transform(values[:, :6])
    adata.varm["signed"] = np.vstack([pca.components_.T, np.zeros((2, 2))])
    adata.obsm["usage"], adata.varm["spectra"] = nmf.transform(values), nmf.components_.T
    signed = fc.read_model(adata, obsm="signed", varm="signed")
    assert r2(signed)["data"] == pytest.approx(pca.explained_variance_ratio_.sum())
    positive = fc.read_model(adata, obsm="usage", varm="spectra", loss="kl")
    assert (positive.nonnegative, positive.loss) == (True, {"data": "kl"})
    np.testing.assert_allclose(positive.fitted(), adata.obsm["usage"] @ nmf.components_)
    for options, cause in (
        ({}, "'signed', 'usage'"),
        ({"obsm": "usage"}, "both"),
        ({"obsm": "x", "varm": "y"}, "no 'x'"),
    ):
        with pytest.raises(fc.InputError, match=cause):
            fc.read_model(adata, **options)
