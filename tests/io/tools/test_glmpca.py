import json
from types import SimpleNamespace

import numpy as np
import pytest

import factorcheck as fc
from tests.io.tools.fits import assert_fits, reloaded, table


@pytest.mark.parametrize("family", ["poi", "nb"])
def test_the_tools_own_fit_and_deviance(models, tmp_path, family):
    folder, counts = models / "glmpca" / family, table(models / "glmpca/counts.csv")
    known = json.loads((folder / "fit.json").read_text())
    dispersion = known["nb_theta"] and 1 / known["nb_theta"]
    model = fc.read_model(folder, counts.iloc[::-1, ::-1], dispersion=dispersion)
    assert_fits(reloaded(model, tmp_path), table(folder / "fitted.csv"), tolerance=1e-6)
    loss = model.losses["data"].divergence(counts.to_numpy(float), np.log(model.fitted().to_numpy()))
    assert 2 * loss.sum() == pytest.approx(known["tool_final_deviance"])

    result = {part: table(folder / f"{part}.csv").to_numpy() for part in ("factors", "loadings", "coefX")}
    result |= {"coefZ": None, "glmpca_family": SimpleNamespace(glmpca_fam=family, nb_theta=known["nb_theta"])}
    of_result = fc.read_model(result, counts)
    assert of_result.loss == model.loss
    np.testing.assert_allclose(of_result.fitted(), model.fitted())


def test_size_factors_need_the_counts(models):
    model, counts = fc.read_model(models / "glmpca/poi"), table(models / "glmpca/counts.csv")
    with pytest.raises(fc.InputError, match="fitted-to"):
        fc.project(model, counts)
    with pytest.raises(fc.InputError, match="size factor from all the fitted features"):
        fc.decompose(model, counts.iloc[:, 1:])
    part = fc.inspect_residuals(model, counts.iloc[50:]).matrix("data")
    expected = (counts - table(models / "glmpca/poi/fitted.csv")).iloc[50:]
    np.testing.assert_allclose(part, expected, atol=0.05)
    assert fc.decompose(model, counts).views["explained_beyond_depth"].item() == pytest.approx(
        0.845832, abs=1e-6
    )


def test_projection_takes_the_size_factors_of_new_samples(models):
    counts = table(models / "glmpca/counts.csv")
    model = fc.read_model(models / "glmpca/poi", counts)
    scores = fc.project(model, counts.iloc[:20])
    # Deeper samples are shrunk a little less by the penalty.
    assert np.linalg.norm(fc.project(model, 3 * counts.iloc[:20]) - scores) < 0.02 * np.linalg.norm(scores)


@pytest.mark.parametrize("family", ["poi", "nb"])
def test_training_samples_get_their_scores_back_under_the_unsaved_penalty(models, family):
    folder, counts = models / "glmpca" / family, table(models / "glmpca/counts.csv")
    theta = json.loads((folder / "fit.json").read_text())["nb_theta"]
    model = fc.read_model(folder, counts, dispersion=theta and 1 / theta)
    assert np.linalg.norm(fc.project(model, counts) - model.scores) < 0.02 * np.linalg.norm(model.scores)


def test_offsets_as_size_factors(shared_data):
    fit = np.load(shared_data / "failing/glmpca_offsets.npz")
    terms = {"intercepts": fit["b"], "size_factors": np.exp(fit["offset"])}
    built = fc.Model(fit["Z"], fit["W"], loss="poisson", link="log", **terms)
    read = fc.read_model(
        {"factors": fit["Z"], "loadings": fit["W"], "coefX": fit["b"], "offsets": fit["offset"]}
    )
    for model in (built, read):
        explained = fc.decompose(model, fit["X"]).views["deviance_explained"].item()
        assert explained == pytest.approx(0.656133, abs=1e-6)
