import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import factorcheck as fc

IDS = pd.Index([f"s{i}" for i in range(240)])
BATCH = pd.Series(np.repeat(["a", "b", "new"], 80), IDS, name="batch")
IS_NEW = (BATCH == "new").to_numpy()


def study(kind, width=150, seed=0):
    """Means and data of three batches with their own baselines, from scores that all views share."""
    scores, rng = np.random.default_rng(0).gamma(1, size=(240, 3)), np.random.default_rng(seed + 1)
    shifts = np.repeat(rng.normal(0, 0.5, (3, width)), 80, axis=0)
    if kind == "gaussian":
        mean = scores @ rng.normal(size=(3, width)) + 2 * shifts
        values = mean + rng.normal(0, 0.5, mean.shape)
    else:
        linear = scores @ rng.gamma(0.7, 5, (3, width))
        mean = (linear if kind == "parts" else np.exp(1.5 + linear / 25)) * np.exp(shifts)
        values = rng.poisson(mean).astype(float)
    return (pd.DataFrame(own, IDS).add_prefix("g") for own in (mean, values))


CASES = [
    ("gaussian", fc.fit_factors, "squared"),
    ("logs", fc.fit_factors, "negative_binomial"),
    ("parts", fc.fit_nmf, "kl"),
    ("parts", fc.fit_nmf, "negative_binomial"),
    ("parts", fc.fit_nmf, "squared"),
]


@pytest.mark.parametrize(("kind", "fitter", "loss"), CASES)
def test_a_new_batch_is_fitted_about_as_well_as_a_known_one(kind, fitter, loss, tmp_path):
    mean, values = study(kind)
    model = fitter(values[~IS_NEW], 3, loss=loss, groups=BATCH[~IS_NEW])
    new = values[IS_NEW].mask(np.random.default_rng(0).random((80, 150)) < 0.1)

    def error(fit):
        return np.abs(fit - mean.loc[fit.index]).mean(axis=None) / mean.loc[fit.index].abs().mean(axis=None)

    projected = fc.project_model(model, new, groups=BATCH[IS_NEW])
    assert error(projected.fitted()) < 1.3 * error(model.fitted())
    assert error(projected.fitted()) < error(fc.project_model(model, new, groups=["a"] * 80).fitted()) / 3
    assert "'new' is new to the model" in " ".join(projected.notes["message"])
    filled = fc.impute(model, new, groups=BATCH[IS_NEW])["data"]
    np.testing.assert_allclose(filled, new.fillna(projected.fitted()))
    projected.save(tmp_path / "model.h5")
    pd.testing.assert_frame_equal(fc.read_model(tmp_path / "model.h5").fitted(), projected.fitted())
    result = fc.check_new(model, new, groups=BATCH[IS_NEW])
    assert result.residuals.samples["novelty"].isna().all()
    assert set(result.checks.query("kind == 'novel_samples'")["status"]) == {"low power"}
    kinds = {own.kind for own in result.findings}
    assert not kinds & {"novel_samples", "feature_bias", "missing_intercept", "view_error"}


def test_samples_of_known_groups_are_not_affected_and_storage_does_not_matter():
    _, values = study("parts")
    model = fc.fit_nmf(values[~IS_NEW].to_numpy(), 3, loss="kl", groups=BATCH[~IS_NEW].tolist())
    together = fc.project(model, values.to_numpy(), groups=BATCH.tolist()).to_numpy()
    for rows in (IS_NEW, ~IS_NEW):
        apart = fc.project(model, sparse.csr_array(values[rows]), groups=BATCH[rows].tolist())
        np.testing.assert_allclose(apart, together[rows], rtol=1e-3, atol=1e-4)


def test_a_batch_of_one_type_stays_where_that_type_is():
    _, values = study("gaussian", 600)
    model = fc.fit_factors(values[~IS_NEW], 3, groups=BATCH[~IS_NEW])
    among_all = fc.project(model, values[IS_NEW], groups=BATCH[IS_NEW])
    high = among_all.nlargest(15, "Factor1").index
    alone = fc.project(model, values.loc[high], groups=BATCH[high])
    assert among_all.loc[high, "Factor1"].mean() > 1
    np.testing.assert_allclose(alone, among_all.loc[high], atol=0.05)


@pytest.mark.parametrize("gives_view", [False, True])
def test_a_view_that_the_group_lacks_has_the_average_baseline(gives_view):
    views = {name: list(study("gaussian", 40, seed))[1] for seed, name in enumerate("xy")}
    model = fc.fit_factors({name: own[~IS_NEW] for name, own in views.items()}, 3, groups=BATCH[~IS_NEW])
    new = {"x": views["x"][70:]} | ({"y": views["y"][70:160]} if gives_view else {})
    scores = fc.project(model, new, groups=BATCH[70:])
    expected = scores @ model.loadings["y"].T + model.intercepts["y"].mean()
    np.testing.assert_allclose(fc.impute(model, new, groups=BATCH[70:])["y"][-80:], expected[-80:])


def test_a_reference_of_one_group_takes_a_new_one():
    mean, values = study("parts")
    model = fc.fit_nmf(values[:80], 3, loss="kl", groups=BATCH[:80])
    fit = fc.project_model(model, values[IS_NEW], groups=BATCH[IS_NEW]).fitted()
    np.testing.assert_allclose(fit.sum(), mean[IS_NEW].sum(), rtol=0.25)


def test_a_new_group_of_too_few_samples_is_refused():
    _, values = study("gaussian")
    model = fc.fit_factors(values[~IS_NEW], 3, groups=BATCH[~IS_NEW])
    new = values[-6:].copy()
    new.iloc[:2] = np.nan
    with pytest.raises(fc.InputError, match=r"'new' is new.*has 4 samples with data.*needs 5.*'a', 'b'"):
        fc.project(model, new, groups=BATCH[-6:])


def numbered(batches, seed):
    """Cells under AnnData's default names."""
    rng = np.random.default_rng(seed)
    cells = anndata.AnnData(rng.poisson(rng.gamma(2, 3, (len(batches), 30))).astype(float))
    cells.obs["batch"] = batches
    return cells


@pytest.mark.parametrize("fit", [fc.fit_nmf, fc.fit_factors])
def test_new_samples_get_their_groups_from_the_fits_column_not_from_row_numbers(fit, tmp_path):
    old, new = numbered(["a"] * 30 + ["b"] * 30, 0), numbered(["b"] * 20, 1)
    fit(old, 2, groups="batch").save(tmp_path / "model.h5")
    assert set(fc.project_model(tmp_path / "model.h5", new).groups) == {"b"}
    del new.obs["batch"]
    with pytest.raises(fc.InputError, match="each new sample needs a group"):
        fc.project(tmp_path / "model.h5", new)


def test_known_samples_keep_their_groups_whatever_the_column_now_says():
    cells = numbered(["a"] * 30 + ["b"] * 30, 0)
    cells.obs_names = [f"cell{number}" for number in range(60)]
    model = fc.fit_nmf(cells, 2, groups="batch")
    cells.obs["batch"] = "other"
    assert fc.project_model(model, cells).groups.equals(model.groups)
