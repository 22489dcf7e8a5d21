import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA

import factorcheck as fc


def test_results_are_matched_by_id_and_can_be_saved(adata, tmp_path):
    frame = adata.to_df().astype(float).iloc[:0:-1, :1:-1]
    model = fc.read_model(PCA(2).fit(frame), frame)
    residuals = frame - model.fitted()
    for result in (model, fc.check(model)):
        fc.write_back(result, adata)
        np.testing.assert_allclose(
            adata.obs["factorcheck_rmse"], np.sqrt((residuals**2).mean(axis=1)).reindex(adata.obs_names)
        )
        np.testing.assert_allclose(
            adata.var["factorcheck_residual_ss"], (residuals**2).sum().reindex(adata.var_names)
        )
        np.testing.assert_array_equal(adata.obsm["X_factorcheck"], model.scores.reindex(adata.obs_names))
        np.testing.assert_array_equal(
            adata.varm["factorcheck_loadings"], model.loadings["data"].reindex(adata.var_names)
        )
    adata.write_h5ad(tmp_path / "cells.h5ad")
    saved = anndata.read_h5ad(tmp_path / "cells.h5ad").uns["factorcheck"]
    assert saved["views"]["r2"].item() == pytest.approx(fc.decompose(model).views["r2"].item())
    again = fc.read_model(tmp_path / "cells.h5ad", obsm="X_factorcheck", varm="factorcheck_loadings")
    pd.testing.assert_frame_equal(again.fitted().loc[frame.index, frame.columns], model.fitted(), atol=1e-6)


def test_mudata(shared_data, mudata, tmp_path):
    container = mudata.read_h5mu(shared_data / "models/muon_mofa/mofa.h5mu")
    result = fc.inspect_residuals(fc.read_model(container))
    fc.write_back(result, container, key="qc")
    container.write_h5mu(tmp_path / "cells.h5mu")
    saved = mudata.read_h5mu(tmp_path / "cells.h5mu")
    np.testing.assert_array_equal(saved.obsm["X_qc"], saved.obsm["X_mofa"])
    np.testing.assert_array_equal(np.nan_to_num(saved.varm["qc_loadings"]), saved.varm["LFs"])
    np.testing.assert_array_equal(saved.obs["qc_adt_rmse"], result.samples.loc["adt", "rmse"])
    assert saved["rna"].var["qc_r2"].notna().sum() == 300
    fc.write_back(result, alone := container["adt"].copy(), key="alone")
    np.testing.assert_array_equal(alone.obs["alone_rmse"], saved["adt"].obs["qc_rmse"])


def test_a_refusal_leaves_the_object_as_it_was(adata):
    frame = adata.to_df().astype(float)
    for data, cause in (
        (frame.add_prefix("other"), "no feature ids in common"),
        (frame.to_numpy(), "no sample ids"),
    ):
        with pytest.raises(fc.InputError, match=cause):
            fc.write_back(fc.read_model(PCA(2).fit(data), data), adata)
    assert (list(adata.obs), list(adata.obsm), list(adata.uns)) == (["kind"], [], [])


def test_factors_are_columns_that_plots_find_by_name(adata):
    counts = adata.to_df("counts").astype(float)
    for rank in (3, 2):
        fc.write_back(fc.check(model := fc.fit_nmf(counts.iloc[:0:-1], rank, loss="kl"), counts), adata)
    assert not adata.obs.columns.str.contains("Factor3").any()
    scores = adata.obs[["factorcheck_Factor1", "factorcheck_Factor2"]]
    np.testing.assert_array_equal(scores, model.scores.reindex(adata.obs_names))
    np.testing.assert_array_equal(adata.obs.filter(like="_usage_"), model.usages.reindex(adata.obs_names))


def test_roles_are_those_of_a_check_whatever_is_written():
    rng = np.random.default_rng(0)
    scores, loadings = rng.normal(size=(1500, 2)), rng.normal(size=(600, 2)) * [1, 0.1]
    cells = anndata.AnnData(scores @ loadings.T + rng.normal(size=(1500, 600)))
    model = fc.Model(scores, loadings)
    fc.write_back(model, cells)
    factors = fc.decompose(model, cells).factors
    assert factors["active"].all() and factors["headline_share"].min() < 0.01
    assert list(cells.uns["factorcheck"]["shares"]["role"]) == list(factors["role"])


@pytest.mark.parametrize("by_view", [False, True])
def test_a_model_without_ids_is_written_under_those_of_the_data(by_view, tmp_path):
    rng = np.random.default_rng(0)
    scores, loadings = rng.gamma(1, 2, (30, 2)), rng.gamma(1, 2, (20, 2))
    frame = pd.DataFrame(rng.poisson(scores @ loadings.T) * 1.0).add_prefix("g").rename(index="c{}".format)
    model = fc.Model({"rna": scores} if by_view else scores, {"rna": loadings}, loss="kl")
    result, cells = fc.check(model, frame), anndata.AnnData(frame)
    fc.write_back(result, cells)
    totals = scores * loadings.sum(axis=0)
    np.testing.assert_allclose(cells.obs["factorcheck_usage_Factor1"], totals[:, 0] / totals.sum(axis=1))
    tables = result.save(tmp_path) / "tables"
    assert list(pd.read_csv(tables / "scores.csv")["sample"]) == list(frame.index)
    assert list(pd.read_csv(tables / "loadings.csv")["feature"]) == list(frame.columns)


@pytest.mark.parametrize("is_multimodal", [False, True])
def test_written_results_are_not_read_back_as_annotation(adata, mudata, tmp_path, is_multimodal):
    adata.obs["mine_batch"] = np.arange(adata.n_obs) % 2
    target = mudata.MuData({"rna": adata}) if is_multimodal else adata
    before = list(fc.read_data(target).metadata)
    fc.write_back(fc.fit_nmf(target, 2, layer="counts"), target, key="mine")
    target.write(path := tmp_path / ("cells.h5mu" if is_multimodal else "cells.h5ad"))
    for source in (target, path):
        assert list(fc.read_data(source).metadata) == before
    assert "mine_Factor1" in fc.read_data(target, metadata=target.obs).metadata
