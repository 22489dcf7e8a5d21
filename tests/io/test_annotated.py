import numpy as np
import pandas as pd
import pytest

import factorcheck as fc


def test_maps_in_obsm_come_with_the_data(adata, tmp_path):
    places = np.arange(2.0 * adata.n_obs).reshape(-1, 2)
    adata.obsm["X_umap"], adata.obsm["wide"] = places, np.ones((adata.n_obs, 5))
    adata.obsm["spatial"] = pd.DataFrame(places[:, [0, 1, 0]], adata.obs_names, list("xyz"))
    adata.write_h5ad(tmp_path / "a.h5ad")
    for source in (adata, tmp_path / "a.h5ad"):
        data = fc.read_data(source, layer="counts")
        assert set(data.embeddings) == {"X_umap", "spatial"}
        np.testing.assert_array_equal(data.embeddings["X_umap"].loc[adata.obs_names], places)
    model = fc.Model(places, np.ones((adata.n_vars, 2))).with_details(data=data)
    model.save(tmp_path / "model.h5")
    saved = fc.read_model(tmp_path / "model.h5").data
    pd.testing.assert_frame_equal(saved.embeddings["spatial"], data.embeddings["spatial"])


def test_maps_of_a_mudata_follow_the_ids(adata, mudata):
    part = adata[::-2].copy()
    part.var_names = "p" + part.var_names
    part.obsm["X_umap"] = np.arange(2.0 * part.n_obs).reshape(-1, 2)
    container = mudata.MuData({"few": part, "all": adata})
    container.obsm["X_umap"] = np.arange(2.0 * container.n_obs).reshape(-1, 2)
    maps = fc.read_data(container).embeddings
    np.testing.assert_array_equal(maps["X_umap"].loc[container.obs_names], container.obsm["X_umap"])
    np.testing.assert_array_equal(maps["few:X_umap"].dropna().loc[part.obs_names], part.obsm["X_umap"])


def test_an_h5ad_from_anndata_0_6(models):
    path = models / "older/anndata_0.6_pca.h5ad"
    data = fc.read_data(path, layer="raw")
    assert set(data.metadata["genotype"]) == {"ppar", "wt"}
    assert set(data.metadata["diet"]) == {"coc", "fish", "lin", "ref", "sun"}
    assert fc.decompose(path).views["r2"].item() == pytest.approx(0.864922, abs=1e-5)


@pytest.mark.parametrize(("axis", "on_disk"), [(0, False), (1, False), (1, True)])
def test_cohorts_are_one_view_with_groups(adata, mudata, tmp_path, axis, on_disk):
    north, south = adata[:12].copy(), adata[12:, :0:-1].copy()
    south.X = south.X + 5
    source = mudata.MuData({"north": north, "south": south}, axis=axis)
    if on_disk:
        source.write_h5mu(source := tmp_path / "cohorts.h5mu")
    data = fc.read_data(source, lazy=on_disk)
    stacked = pd.concat([north.to_df(), south.to_df()], join="inner")
    np.testing.assert_array_equal(data.to_frame()[stacked.columns].loc[stacked.index], stacked)
    assert list(data.metadata["kind"]) == list(adata.obs["kind"])
    model = fc.fit_factors(data, 2)
    assert list(model.groups) == ["north"] * 12 + ["south"] * 18
    assert fc.decompose(model, source).unmatched.empty
    assert fc.read_data(source, layer="counts").to_frame().sum().sum() == adata.layers["counts"][:, 1:].sum()


def test_cohorts_with_the_same_barcodes(adata, mudata):
    data = fc.read_data(mudata.MuData({"a": adata, "b": adata.copy()}, axis=1))
    assert list(data.samples[[0, 30]]) == ["c0-a", "c0-b"]
    assert fc.read_data(mudata.MuData({"a": adata, "b": adata.copy()})).views == ["a", "b"]


def test_cohorts_passed_as_views_are_told_to_stack(shared_data):
    tables = {name: shared_data / f"failing/cohort_{name}.csv" for name in ("north", "south")}
    with pytest.raises(fc.InputError, match=r"cohorts\. Stack them"):
        fc.fit_factors(tables)
