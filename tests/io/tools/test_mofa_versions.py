"""MEFISTO, older releases, and what mofapy2 does to names, scores and stored figures."""

import shutil

import h5py
import numpy as np
import pytest

import factorcheck as fc
from tests.io.tools.fits import assert_fits, messages, r2, reloaded, table


def test_mefisto(models):
    folder = models / "mefisto"
    model = fc.read_model(folder / "model.hdf5")
    for view in model.views:
        assert_fits(model, table(folder / f"fitted_{view}.csv"), view)
    covariate = table(folder / "covariate.csv").iloc[:, 0]
    for own in (model, fc.read_model(model, {view: folder / f"{view}.csv" for view in model.views})):
        assert list(own.data.metadata) == ["ER-alpha"]
        np.testing.assert_allclose(own.data.metadata.loc[covariate.index, "ER-alpha"], covariate)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("v0.4", {"gene": 0.6088581, "lipid": 0.7288715}), ("v0.5.2", {"gene": 0.6082969, "lipid": 0.7289253})],
)
def test_r2_stored_as_a_fraction(models, name, expected):
    model = fc.read_model(models / f"older/mofapy2_{name}.hdf5")
    assert r2(model) == pytest.approx(expected)
    assert messages(fc.decompose(model)).count("reproduce it") == 2


def test_the_first_mofa(models):
    model = fc.read_model(path := models / "older/mofapy_v1.hdf5")
    found = r2(model)
    with h5py.File(path) as file:
        for view in ("gene", "lipid"):
            centred, fit = file[f"expectations/Y/{view}"][()], file[f"expectations/SW/{view}"][()].T
            fit = fit @ file["expectations/Z"][()]
            np.testing.assert_allclose(model.fitted(view), fit.T + file[f"intercept/{view}"], atol=1e-5)
            assert found[view] == pytest.approx(1 - np.sum((centred - fit) ** 2) / np.sum(centred**2), 1e-5)


def test_names_cut_to_50_characters(shared_data, tmp_path):
    path, data = (
        shared_data / "failing/mofa_long_names.hdf5",
        table(shared_data / "failing/mofa_long_names.csv"),
    )
    assert r2(fc.read_model(path), {"v": data})["v"] == pytest.approx(0.849859, abs=1e-6)
    assert fc.check(path, {"v": data}).variance.unmatched.empty
    model = reloaded(fc.read_model(path, {"v": data}), tmp_path)
    assert list(model.loadings["v"].index) == list(data.columns)
    np.testing.assert_allclose(fc.project(path, data), fc.project(model, data))
    data[data.columns[0] + ", again"] = 1.0
    assert "cut its names to 50 characters" in messages(fc.decompose(path, {"v": data}), "warning")


@pytest.mark.parametrize("has_data", [True, False])
def test_scores_that_impute_erased(models, tmp_path, has_data):
    whole = fc.read_model(models / "mofapy2_a_plain/model.hdf5")
    path = shutil.copyfile(models / "mofapy2_a_plain/model.hdf5", tmp_path / "model.hdf5")
    row = int(whole.scores.iloc[:, 1].abs().argmax())
    with h5py.File(path, "r+") as file:
        (group,) = file["samples"]
        file["expectations/Z"][group][1, row] = file["variance_explained/r2_total"][group][:] = np.nan
        if not has_data:
            del file["data"], file["intercepts"]
    model = fc.read_model(path)
    assert "`impute` set outlying scores of 1 sample" in messages(model)
    if has_data:
        np.testing.assert_allclose(model.scores, whole.scores, rtol=0.1)
        assert r2(model) == pytest.approx(r2(whole), abs=1e-3)
    else:
        assert list(model.samples) == list(whole.samples.delete(row))


def test_r2_filed_under_the_wrong_groups(models, tmp_path):
    path = shutil.copyfile(models / "mofapy2_b_groups_scaled_missing/model.hdf5", tmp_path / "model.hdf5")
    with h5py.File(path, "r+") as file:
        one, other = file["variance_explained/r2_total"].values()
        one[:], other[:] = other[:], one[:]
    result = fc.decompose(path)
    assert "under the wrong groups" in messages(result)
    assert not messages(result, "warning")
