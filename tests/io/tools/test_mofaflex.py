import shutil

import h5py
import numpy as np
import pytest

import factorcheck as fc
from tests.io.tools.fits import assert_fits, messages, reloaded, table

FITS = [
    "normal_compat",
    "nonnegative_compat",
    "groups_sns_missing",
    "normal_nb",
    "normal_nb_nonnegative",
    "v0.2rc1_groups_sns_missing",
    "v0.2rc1_normal_nb",
]


def opened(folder):
    model = fc.read_model(folder / "model.h5")
    return model, {view: table(folder / f"{view}.csv") for view in model.views}


@pytest.mark.parametrize("name", FITS)
def test_the_tools_own_fit_and_r2(models, tmp_path, name):
    folder = models / "mofaflex" / name
    model, data = opened(folder)
    for own in (model, reloaded(model, tmp_path)):
        for view in data:
            assert_fits(own, table(folder / f"fitted_{view}.csv"), view)
        notes = fc.decompose(own, data).notes.query("topic == 'stored_r2'").set_index("view")["message"]
        for view in data:
            assert ("not recomputed" if view == "adt" else "reproduce it") in notes[view]


def test_other_data_do_not_reproduce_its_r2(models):
    model, data = opened(models / "mofaflex/groups_sns_missing")
    data["gene"] = data["gene"].set_axis(data["gene"].index[::-1])
    assert "not the data" in messages(fc.decompose(model, data), "warning")


@pytest.mark.parametrize("name", ["normal_compat", "groups_sns_missing", "v0.2rc1_groups_sns_missing"])
def test_training_samples_get_about_their_scores(models, name):
    model, data = opened(models / "mofaflex" / name)
    with pytest.raises(fc.InputError, match="fitted-to"):
        fc.project(model, data)
    model = fc.read_model(models / "mofaflex" / name / "model.h5", data)
    complete = data["lipid"].dropna().index
    scores, own = fc.project(model, data).loc[complete], model.scores.loc[complete]
    assert np.linalg.norm(scores - own) < 0.1 * np.linalg.norm(own)


@pytest.mark.parametrize(
    ("name", "level"),
    [("normal_compat", "note"), ("nonnegative_compat", "warning"), ("normal_nb_nonnegative", "warning")],
)
def test_how_far_the_scores_come_back_is_said(models, name, level):
    _, data = opened(folder := models / "mofaflex" / name)
    model = fc.read_model(folder / "model.h5", data)
    scores = fc.project(model, data)
    miss = np.linalg.norm(scores.loc[model.samples] - model.scores) / np.linalg.norm(model.scores)
    (note,) = (note for note in scores.attrs["notes"] if f"come back {miss:.0%}" in note.message)
    assert note.level == level


def test_counts_that_are_fitted_as_zero_get_their_best_background(models):
    model, data = opened(models / "mofaflex/normal_nb_nonnegative")
    result = fc.decompose(model, data)
    assert result.views["deviance_explained"].between(0, 1).all()
    assert "background" in messages(result, "note")
    before, after = model.fitted("adt"), result.study.model.fitted("adt")
    counts, dispersion = data["adt"].loc[before.index, before.columns], model.dispersion["adt"]
    is_raised = ((before == 0) & (counts > 0)).any()
    np.testing.assert_allclose(after.loc[:, ~is_raised], before.loc[:, ~is_raised])
    slopes = ((counts - after) / (after + dispersion * after**2)).mul(model.size_factors["adt"], axis=0)
    np.testing.assert_allclose(slopes.loc[:, is_raised].sum(), 0, atol=1e-2)


def test_a_rectified_view_is_not_projected(models):
    model, data = opened(models / "mofaflex/normal_nb")
    with pytest.raises(fc.InputError, match=r"rectified link.*with_terms\(\['rna'\]\)"):
        fc.project(model, data)
    model = fc.read_model(models / "mofaflex/normal_nb/model.h5", data)
    assert fc.project(model.with_terms(["rna"]), data["rna"]).notna().all().all()


def test_the_pickle_is_not_needed_and_later_versions_are_refused(models, tmp_path):
    path = shutil.copyfile(models / "mofaflex/normal_compat/model.h5", tmp_path / "model.h5")
    with h5py.File(path, "r+") as file:
        del file["mofaflex/pickle"]
    assert fc.read_model(path).origin.tool == "MOFA-FLEX"
    with h5py.File(path, "r+") as file:
        file["mofaflex"].attrs["version"] = "0.3.0"
    with pytest.raises(fc.InputError, match=r"only 0\.1 and 0\.2"):
        fc.read_model(path)
