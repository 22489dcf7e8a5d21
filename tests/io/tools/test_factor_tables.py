import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn import decomposition

import factorcheck as fc
from factorcheck.cli.inputs import DataOptions, ModelOptions
from tests.io.tools.fits import messages, r2, reloaded


def test_r_nmf(models):
    model = fc.read_model(models / "r_nmf")
    np.testing.assert_allclose(
        fc.project(model, model.data), model.scores, atol=0.005 * model.scores.max(axis=None)
    )
    assert model.factors == ["Factor1", "Factor2", "Factor3"]
    for data in (None, models / "r_nmf/data.csv"):
        totals = fc.inspect_residuals(model, data).views.iloc[0]
        assert (totals["residual_ss"], totals["divergence"]) == pytest.approx((53338116785.8, 7291729.516))


def test_rcppml(models, tmp_path):
    for name in "wh":
        shutil.copyfile(models / f"rcppml/{name}.csv", tmp_path / f"{name}.csv")
    with pytest.raises(fc.InputError, match="no d"):
        fc.read_model(tmp_path)
    shutil.copyfile(models / "rcppml/d.csv", tmp_path / "d.csv")
    model = fc.read_model(tmp_path)
    assert r2(model, models / "rcppml/data.csv")["data"] == pytest.approx(0.414713, abs=1e-6)
    assert fc.inspect_residuals(model, models / "rcppml/data.csv").samples.index[0] == ("data", "PAUVGD_Dx")


@pytest.mark.parametrize("turned", [False, True])
def test_tables_named_on_the_command_line(adata, tmp_path, turned):
    frame = adata.to_df().astype(float)
    pca, names = decomposition.PCA(2).fit(frame), ["PC1", "PC2"]
    tables = {
        "scores": pd.DataFrame(pca.transform(frame), frame.index, names)[::-1],
        "w": pd.DataFrame(pca.components_.T, frame.columns, names).iloc[:, ::-1],
        "means": frame.mean().to_frame("value"),
        "x=y": frame,
    }
    for name, table in tables.items():
        (table.T if turned else table).to_csv(tmp_path / f"{name}.csv")
    for intercepts in ((), (str(tmp_path / "means.csv"),)):
        options = ModelOptions(loadings=(f"rna={tmp_path / 'w.csv'}",), intercepts=intercepts)
        model = options.read(tmp_path / "scores.csv")
        data = DataOptions().read([str(tmp_path / "x=y.csv")], model)
        assert r2(model, data) == pytest.approx({"rna": pca.explained_variance_ratio_.sum()})
    assert {path.stem for path in options.paths(tmp_path / "scores.csv")} == {"scores", "w", "means"}


def test_row_numbers_that_the_data_reorder_are_not_paired_by_position(tmp_path):
    (tmp_path / "z.csv").write_text('"","V1"\n"1",1\n"2",2\n"3",4\n')
    (tmp_path / "w.csv").write_text('"","V1"\n"g",1\n"h",3\n')
    model = fc.read_model(tmp_path / "z.csv", loadings=tmp_path / "w.csv")
    frame = pd.DataFrame({"g": [1, 2, 4], "h": [3, 6, 12]}, ["1", "2", "3"])
    assert r2(model, frame) == {"data": 1}
    with pytest.raises(fc.InputError, match="another order"):
        fc.decompose(model, frame[::-1])


def test_activities_with_a_larger_reference(shared_data):
    folder = shared_data / "failing"
    model = fc.read_model(folder / "sig_activities.tsv", loadings=folder / "sig_reference5.tsv")
    assert model.factors == ["SBS96A", "SBS96B", "SBS96C"]
    assert "'SBS1', 'SBS2' have no scores" in messages(model)
    assert r2(model, folder / "sig_catalogue.tsv")["data"] == pytest.approx(0.959072, abs=1e-6)


def test_signatures_that_do_not_pair_are_named(shared_data, tmp_path):
    paths = [shared_data / "failing" / f"sig_{name}.tsv" for name in ("activities", "reference5")]
    activities, reference = (pd.read_csv(path, sep="\t", index_col=0) for path in paths)
    with pytest.raises(fc.InputError, match="'SBS1', 'SBS2' have loadings but no scores"):
        fc.Model(activities, reference)
    activities.rename(columns={"SBS96C": "SBS40"}).to_csv(tmp_path / "activities.csv")
    with pytest.raises(fc.InputError, match="'SBS40' have scores, but are not among"):
        fc.read_model(tmp_path / "activities.csv", loadings=paths[1])


def test_prcomp_with_scaling(shared_data, tmp_path):
    folder = shared_data / "failing"
    model = fc.read_model(folder / "prcomp_x.csv", loadings=folder / "prcomp_rotation.csv")
    data = pd.read_csv(folder / "prcomp_data.csv", index_col=0)
    assert r2(reloaded(model, tmp_path), data)["data"] == pytest.approx(0.855046, abs=1e-6)
    assert "scale_mismatch" not in {finding.kind for finding in fc.check(model, data).findings}
    trained = reloaded(fc.read_model(model, data), tmp_path)
    assert "explains 81.55%" in messages(trained)
    np.testing.assert_allclose(fc.project(trained, data), model.scores, atol=1e-8)
    assert "unit variance" not in messages(fc.decompose(model, np.exp(data / 3)))
