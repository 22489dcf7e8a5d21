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


def test_scores_that_do_not_come_back_get_a_warning(models):
    _, data = opened(folder := models / "mofaflex/normal_nb_nonnegative")
    notes = fc.project(fc.read_model(folder / "model.h5", data), data).attrs["notes"]
    assert any(level == "warning" and "come back 30%" in message for _, _, message, level in notes)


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
