import numpy as np
import pandas as pd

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
