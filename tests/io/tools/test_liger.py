from types import SimpleNamespace

import anndata
import numpy as np
import pytest

import factorcheck as fc
from tests.io.tools.fits import assert_fits, messages, r2, reloaded, table

R2 = {"a": 0.3854976, "b": 0.4319422}


def test_the_tools_own_fit(models, tmp_path):
    folder = models / "pyliger"
    sets = {name: anndata.read_h5ad(folder / f"{name}.h5ad") for name in R2}
    for source in (
        folder,
        [folder / "a.h5ad", folder / "b.h5ad"],
        SimpleNamespace(adata_list=[*sets.values()]),
    ):
        model = reloaded(fc.read_model(source), tmp_path)
        for name in R2:
            assert_fits(model, table(folder / f"fitted_scaled_{name}.csv"), name)
    counts = {name: table(folder / f"counts_{name}.csv") for name in R2}
    for data in (None, sets, counts):
        assert r2(model, data) == pytest.approx(R2)


def test_one_data_set_projects_raw_counts(models):
    model = fc.read_model(models / "pyliger/b.h5ad")
    assert r2(model) == pytest.approx({"b": R2["b"]})
    scores = fc.project(model, table(models / "pyliger/counts_b.csv")[:10])
    np.testing.assert_allclose(scores, fc.project(model, model.data)[:10], atol=1e-6)


def test_counts_with_other_totals_are_noticed(models):
    model = fc.read_model(models / "pyliger/a.h5ad")
    counts = table(models / "pyliger/counts_a.csv").assign(another_gene=np.arange(80) * 10)
    assert "all genes" in messages(fc.decompose(model, counts), "warning")


def test_sets_of_two_runs_are_refused(models):
    sets = [anndata.read_h5ad(models / f"pyliger/{name}.h5ad") for name in R2]
    sets[1].varm["W"] = 2 * sets[1].varm["W"]
    with pytest.raises(fc.InputError, match="one LIGER run"):
        fc.read_model(sets)
