"""muon, scanpy, cNMF, R's packages, plain tables and scikit-learn."""

import pickle
import shutil

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import decomposition

import factorcheck as fc
from factorcheck.cli.inputs import DataOptions, ModelOptions


@pytest.fixture
def models(shared_data):
    return shared_data / "models"


def r2(model, data=None):
    result = fc.decompose(model, data)
    assert "warning" not in set(result.notes["level"])
    return result.views["r2"].to_dict()


def uncentred_r2(model, data=None):
    return 100 * (1 - fc.inspect_residuals(model, data).views["relative_error"].item() ** 2)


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


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"solution": 4}, 28.6300),
        ({"solution": "k_5.dt_0_1"}, 30.5827),
        ({"solution": 4, "pairing": "counts"}, 32.9215),
        ({"solution": 5, "pairing": "counts"}, 34.7181),
    ],
)
def test_cnmf(models, monkeypatch, options, expected):
    for name in ("load", "loads"):
        monkeypatch.setattr(pickle, name, lambda *_, **__: pytest.fail("something was unpickled"))
    model = fc.read_model(models / "cnmf/pbmc", **options)
    monkeypatch.undo()  # numba's own cache is pickled.
    for data in (None, models / "cnmf/counts.h5ad"):
        assert uncentred_r2(model, data) == pytest.approx(expected, abs=1e-3)
        r2(model, data)


def test_cnmf_lists_its_solutions(models):
    with pytest.raises(fc.InputError, match=r"'k_4.dt_2_0', 'k_5.dt_0_1'"):
        fc.read_model(models / "cnmf")
    assert len(fc.read_model(models / "cnmf/pbmc/pbmc.usages.k_5.dt_0_1.consensus.txt").factors) == 5


def test_cnmf_projects_raw_counts_onto_the_saved_usages(models):
    model = fc.read_model(models / "cnmf/pbmc", solution=4)
    scores = fc.project(model, anndata.read_h5ad(models / "cnmf/counts.h5ad")[:20].copy())
    np.testing.assert_allclose(scores, model.scores[:20], atol=0.01 * model.scores.max().max())


def test_cnmf_runs_without_refitting_or_working_files(models, tmp_path):
    folder = shutil.copytree(models / "cnmf/pbmc", tmp_path / "pbmc", copy_function=shutil.copyfile)
    for own in (folder, folder / "cnmf_tmp"):
        own.chmod(0o755)
    usages = fc.read_model(folder, solution=4, pairing="counts").scores.set_axis([1, 2, 3, 4], axis=1)
    usages.to_csv(folder / "pbmc.usages.k_4.dt_2_0.consensus.txt", sep="\t")
    assert uncentred_r2(fc.read_model(folder, solution=4)) == pytest.approx(32.9215, abs=1e-3)
    shutil.rmtree(folder / "cnmf_tmp")
    with pytest.raises(fc.InputError, match="raw counts"):
        fc.read_model(folder, solution=5)
    model = fc.read_model(folder, models / "cnmf/counts.h5ad", solution=5)
    assert uncentred_r2(model) == pytest.approx(30.5827, abs=1e-3)


def test_r_nmf(models):
    model = fc.read_model(models / "r_nmf", loss="kl")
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


ESTIMATORS = [
    (decomposition.PCA(3), "squared"),
    (decomposition.PCA(3, whiten=True), "squared"),
    (decomposition.TruncatedSVD(3, random_state=0), "squared"),
    (decomposition.FactorAnalysis(2), "squared"),
    (decomposition.NMF(3, max_iter=2000, random_state=0), "squared"),
    (decomposition.NMF(3, solver="mu", beta_loss="kullback-leibler", max_iter=2000, random_state=0), "kl"),
    (decomposition.MiniBatchNMF(3, beta_loss=1.5, max_iter=2000, random_state=0), 1.5),
]


@pytest.mark.parametrize(("estimator", "loss"), ESTIMATORS, ids=str)
def test_scikit_learn(adata, estimator, loss):
    frame = adata.to_df().astype(float)
    scores = estimator.fit(frame).transform(frame)
    is_factor_analysis = isinstance(estimator, decomposition.FactorAnalysis)
    fitted = (
        scores @ estimator.components_ + estimator.mean_
        if is_factor_analysis
        else estimator.inverse_transform(scores)
    )
    for data in (frame.iloc[:, ::-1], sparse.csr_array(frame.to_numpy()), adata):
        model = fc.read_model(estimator, data)
        np.testing.assert_allclose(model.fitted(), fitted, atol=1e-5)
        assert model.loss == {"data": loss}
        r2(model)


def test_scikit_learn_with_the_wrong_data(adata):
    pca = decomposition.PCA(2)
    for data, cause in ((adata.X, "not been fitted"), (None, "data="), (adata.X.T, "samples in rows")):
        with pytest.raises(fc.InputError, match=cause):
            fc.read_model(pca, data)
        pca.fit(adata.X)
    notes = fc.decompose(fc.read_model(pca, np.expm1(adata.X))).notes
    assert "warning" in set(notes.query("topic == 'stored_r2'")["level"])


def test_what_is_no_model(models, tmp_path):
    (tmp_path / "model.pkl").write_bytes(pickle.dumps({}))
    sources = {
        tmp_path / "model.pkl": "never opened",
        tmp_path / "absent": "does not exist",
        tmp_path: "no cNMF run",
        models / "cnmf/counts.h5ad": "No MOFA or PCA",
        3: "Cannot read a model",
    }
    for source, cause in sources.items():
        with pytest.raises(fc.InputError, match=cause):
            fc.read_model(source)
    with pytest.raises(fc.InputError, match="'loss'"):
        fc.read_model(models / "mofa2_r/model.hdf5", loss="kl")
